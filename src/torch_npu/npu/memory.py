"""Statistics and controls of the caching allocator."""

import sys
from collections import OrderedDict
from typing import Any

import torch

from torch_npu import _C
from torch_npu.npu._memory_history import _dump_snapshot as _dump_snapshot
from torch_npu.npu._memory_history import _record_memory_history as _record_memory_history
from torch_npu.npu._memory_history import _snapshot as _snapshot
from torch_npu.npu._memory_history import memory_snapshot as memory_snapshot
from torch_npu.npu._memory_pools import MemPool as MemPool
from torch_npu.npu._memory_pools import NPUPluggableAllocator as NPUPluggableAllocator
from torch_npu.npu._memory_pools import change_current_allocator as change_current_allocator
from torch_npu.npu._memory_pools import get_allocator_backend as get_allocator_backend
from torch_npu.npu._memory_pools import use_mem_pool as use_mem_pool
from torch_npu.npu._utils import DeviceLike, _checked_index, _get_device_index
from torch_npu.npu.streams import ExternalStream, StreamContext

_raw_blocks: dict[int, torch.UntypedStorage] = {}


def empty_cache() -> None:
    """Give the cached memory that no tensor uses back to the device."""
    if _C.is_initialized():
        torch._C._accelerator_emptyCache()


def empty_virt_addr_cache() -> None:
    """Unmap the unused pages of expandable segments, and keep them for the next mapping."""
    _C.unmap_cached_pages()


def host_empty_cache() -> None:
    """Give the pinned memory that no tensor uses back to the system."""
    _C.empty_host_cache()


def ipc_collect() -> None:
    """Take back the memory of tensors that other processes received and no longer hold."""
    _C.collect_loans()


def _set_allocator_settings(env: str) -> None:
    """Change keys of PYTORCH_NPU_ALLOC_CONF, for the allocations to come."""
    _C._npu_npuCachingAllocator_set_allocator_settings(env)


def caching_allocator_alloc(
    size: int, device: DeviceLike = None, stream: torch.Stream | int | None = None
) -> int:
    """Return the address of `size` bytes for another library, until `caching_allocator_delete`."""
    index = _checked_index(device)
    if isinstance(stream, int):
        stream = ExternalStream(stream, index)
    if stream is not None and stream.device.index != index:
        raise ValueError(f"The stream is on {stream.device}, but the memory is for npu:{index}")
    with StreamContext(stream):
        storage = torch.empty(size, dtype=torch.uint8, device=f"npu:{index}").untyped_storage()
    if size > 0:
        _raw_blocks[storage.data_ptr()] = storage
    return storage.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    if mem_ptr and _raw_blocks.pop(mem_ptr, None) is None:
        raise RuntimeError(f"{mem_ptr:#x} is not from caching_allocator_alloc, or was deleted")


def erase_stream(tensor: torch.Tensor, stream: torch.Stream) -> None:
    """Undo `record_stream`, once the tensor's own stream has waited for that one."""
    _C.erase_stream(tensor, stream)
    if sanitizer := sys.modules.get("torch_npu.npu._sanitizer"):
        sanitizer.npu_sanitizer.stream_was_erased(tensor, stream)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Return the device's free and total memory, in bytes."""
    return _C.memory_info(_checked_index(device))


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    index = _checked_index(device)
    if not _C.is_initialized():
        return {}
    rejections = {"num_oom_rejections": _C.oom_rejections(index)}
    return torch._C._accelerator_getDeviceStats(index) | rejections


def _flattened(nested: dict[str, Any], prefix: str = "") -> OrderedDict[str, Any]:
    flat: OrderedDict[str, Any] = OrderedDict()
    for name, value in sorted(nested.items()):
        is_nested = isinstance(value, dict)
        flat |= _flattened(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return flat


def memory_stats(device: DeviceLike = None) -> OrderedDict[str, Any]:
    """Return the allocator's statistics, under the keys of `torch.cuda.memory_stats`."""
    return _flattened(memory_stats_as_nested_dict(device))


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    return _C.host_memory_stats()


def host_memory_stats() -> OrderedDict[str, int]:
    """Return the pinned allocator's statistics, under the keys of torch.cuda's."""
    return _flattened(_C.host_memory_stats())


def reset_peak_host_memory_stats() -> None:
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    _C.reset_accumulated_host_memory_stats()


def _total(device: DeviceLike, statistic: str, value: str) -> int:
    statistics = memory_stats_as_nested_dict(device)
    return int(statistics[statistic]["all"][value]) if statistics else 0


def memory_allocated(device: DeviceLike = None) -> int:
    return _total(device, "allocated_bytes", "current")


def max_memory_allocated(device: DeviceLike = None) -> int:
    return _total(device, "allocated_bytes", "peak")


def memory_reserved(device: DeviceLike = None) -> int:
    return _total(device, "reserved_bytes", "current")


def max_memory_reserved(device: DeviceLike = None) -> int:
    return _total(device, "reserved_bytes", "peak")


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    torch._C._accelerator_resetPeakStats(_checked_index(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    torch._C._accelerator_resetAccumulatedStats(_checked_index(device))


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    return _C.memory_fraction(_get_device_index(device))


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Make allocations fail once the allocator would hold more than this share of the device."""
    _C.set_memory_fraction(fraction, _get_device_index(device))


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """Return the statistics as a table. Unless abbreviated, it has rows for each pool too."""
    statistics = memory_stats_as_nested_dict(device)
    columns = ("current", "peak", "allocated", "freed")
    lines = [
        f"NPU memory summary, device {_get_device_index(device)}",
        f"out-of-memory errors: {statistics.get('num_ooms', 0)}",
        f"allocations that needed a retry: {statistics.get('num_alloc_retries', 0)}",
        " " * 24 + "".join(f"{column:>16}" for column in columns),
    ]
    for name, pools in statistics.items():
        if not isinstance(pools, dict) or "all" not in pools:
            continue
        for pool in ("all",) if abbreviated else ("all", "large_pool", "small_pool"):
            label = name if pool == "all" else f"  {pool}"
            lines.append(f"{label:24}" + "".join(f"{pools[pool][c]:16,}" for c in columns))
    return "\n".join(lines)


# The older names.
memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_peak_memory_stats
reset_max_memory_cached = reset_peak_memory_stats
