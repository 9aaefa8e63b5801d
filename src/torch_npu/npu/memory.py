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
    """Release the cached device memory that no tensor uses. This waits for the device."""
    if _C.is_initialized():
        torch._C._accelerator_emptyCache()


def empty_virt_addr_cache() -> None:
    """Unmap the unused pages of expandable segments, and keep them for later mappings."""
    _C.unmap_cached_pages()


def host_empty_cache() -> None:
    """Release the cached pinned host memory that no tensor uses."""
    _C.empty_host_cache()


def ipc_collect() -> None:
    """Free the memory of tensors that were sent to other processes and are no longer used there."""
    _C.collect_loans()


def _set_allocator_settings(env: str) -> None:
    """Change the settings for later allocations. `env` has PYTORCH_NPU_ALLOC_CONF's syntax."""
    _C._npu_npuCachingAllocator_set_allocator_settings(env)


def caching_allocator_alloc(
    size: int, device: DeviceLike = None, stream: torch.Stream | int | None = None
) -> int:
    """Allocate device memory from the caching allocator, for use by another library.

    Args:
        size: The number of bytes.
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
        stream: The stream that will use the memory, or its CANN handle. By default, the current
            one.

    Returns:
        The address, which stays valid until `caching_allocator_delete`.
    """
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
    """Free memory that `caching_allocator_alloc` returned.

    Args:
        mem_ptr: The address. 0 is ignored.
    """
    if mem_ptr and _raw_blocks.pop(mem_ptr, None) is None:
        raise RuntimeError(f"{mem_ptr:#x} is not from caching_allocator_alloc, or was deleted")


def erase_stream(tensor: torch.Tensor, stream: torch.Stream) -> None:
    """Undo `tensor.record_stream(stream)`, so that the tensor's memory can be reused sooner.

    This is safe only after the tensor's own stream has waited for that stream.

    Args:
        tensor: An NPU tensor.
        stream: The stream that was recorded.
    """
    _C.erase_stream(tensor, stream)
    if sanitizer := sys.modules.get("torch_npu.npu._sanitizer"):
        sanitizer.npu_sanitizer.stream_was_erased(tensor, stream)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Return the device's free and total memory in bytes, as CANN reports them.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _C.memory_info(_checked_index(device))


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    """Return the statistics of `memory_stats` as nested dicts.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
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
    """Return the caching allocator's statistics, with the keys of `torch.cuda.memory_stats`.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.

    Returns:
        A dict with keys such as "allocated_bytes.all.peak", and also "num_oom_rejections". It is
        empty before the NPU is initialized.
    """
    return _flattened(memory_stats_as_nested_dict(device))


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """Return the statistics of `host_memory_stats` as nested dicts."""
    return _C.host_memory_stats()


def host_memory_stats() -> OrderedDict[str, int]:
    """Return the pinned allocator's statistics, with the keys of `torch.cuda.host_memory_stats`."""
    return _flattened(_C.host_memory_stats())


def reset_peak_host_memory_stats() -> None:
    """Reset the "peak" values of `host_memory_stats` to the current ones."""
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    """Reset the running totals of `host_memory_stats`, such as "allocated" and "freed", to zero."""
    _C.reset_accumulated_host_memory_stats()


def _total(device: DeviceLike, statistic: str, value: str) -> int:
    statistics = memory_stats_as_nested_dict(device)
    return int(statistics[statistic]["all"][value]) if statistics else 0


def memory_allocated(device: DeviceLike = None) -> int:
    """Return the bytes that tensors now occupy on a device, including the allocator's padding.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _total(device, "allocated_bytes", "current")


def max_memory_allocated(device: DeviceLike = None) -> int:
    """Return the peak of `memory_allocated` since the start, or since `reset_peak_memory_stats`.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _total(device, "allocated_bytes", "peak")


def memory_reserved(device: DeviceLike = None) -> int:
    """Return the bytes that the caching allocator now holds on a device, whether used or cached.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _total(device, "reserved_bytes", "current")


def max_memory_reserved(device: DeviceLike = None) -> int:
    """Return the peak of `memory_reserved` since the start, or since `reset_peak_memory_stats`.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _total(device, "reserved_bytes", "peak")


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Reset all "peak" values of `memory_stats` to the current ones.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    torch._C._accelerator_resetPeakStats(_checked_index(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Reset the running totals of `memory_stats`, such as "allocated" and "freed", to zero.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    torch._C._accelerator_resetAccumulatedStats(_checked_index(device))


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    """Return the fraction of a device's memory that the caching allocator may hold.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _C.memory_fraction(_get_device_index(device))


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Limit the caching allocator to a fraction of a device's memory.

    An allocation beyond the limit raises `torch.OutOfMemoryError`.

    Args:
        fraction: A value from 0 to 1.
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    _C.set_memory_fraction(fraction, _get_device_index(device))


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """Return the caching allocator's statistics as a table for printing.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
        abbreviated: Whether to leave out the rows for the large and the small pool.
    """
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


# These are older aliases, which torch.cuda has too.
memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_peak_memory_stats
reset_max_memory_cached = reset_peak_memory_stats
