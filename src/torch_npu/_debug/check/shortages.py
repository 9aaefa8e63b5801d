"""Records each allocation for which the allocator finds no memory, even after emptying its cache.

The device has the chip's real capacity, so fragmentation and the allocator's settings have their
real effect. With kernels off, the script then continues beyond the capacity, unless it would catch
the error. torch_npu_tools/check/memory.py turns the records into findings.
"""

import os
from collections.abc import Callable
from typing import Any

from torch_npu import _C
from torch_npu._debug.check.findings import origin_fields
from torch_npu._debug.check.handlers import catches_out_of_memory
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site, finder
from torch_npu.npu._memory_history import observe_out_of_memory

_PAGE = 20 << 20  # The page size of an expandable segment.


def _recoverable(device: int) -> int:
    """Return how much cached memory expandable segments could have released, at the least."""
    return sum(
        max(0, block["size"] - 2 * _PAGE)  # A page at each end may be shared with a tensor.
        for segment in _C.memory_snapshot((0, 0), False)["segments"]
        if segment["device"] == device
        and not segment["is_expandable"]
        and segment["segment_pool_id"] == (0, 0)
        for block in segment["blocks"]
        if block["state"] == "inactive"
    )


def _describe(device: int, request: int) -> dict[str, Any]:
    allocated, _, reserved = _C.memory_use(device)
    free, capacity = _C.memory_info(device)
    limit = int(capacity * _C.memory_fraction(device))
    room = min(free, limit - reserved) + _recoverable(device)
    return {
        "device": device,
        "request": request,
        "allocated": allocated,
        "reserved": reserved,
        "limit": limit,
        "fits_if_expandable": request + _PAGE <= room,
    }


def watch(journal: Journal, operators_on: Callable[[int], int]) -> None:
    """Keep the journal's `shortages` up to date: one for each line, with the latest at the end."""
    shortages: dict[tuple[int, Site, bool], dict[str, Any]] = {}

    def note(device: int, request: int) -> None:
        origin, row = finder.find()[0], _describe(device, request)
        # Beyond even the raised limit, the error is raised after all.
        is_first = not any(key[0] == device and not key[2] for key in shortages)
        raised = not is_first or catches_out_of_memory() or not _C.overcommit(device)
        count = shortages.pop((device, origin.site, raised), {}).get("count", 0) + 1
        row |= {"raised": raised, "count": count, "at": origin_fields(origin)}
        shortages[device, origin.site, raised] = row | {"operators": operators_on(device)}
        journal.put("process", {"shortages": {"shortages": list(shortages.values())}})

    os.register_at_fork(after_in_child=shortages.clear)
    observe_out_of_memory(note)
