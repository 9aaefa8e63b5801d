"""`torch.npu`: what `torch.cuda` is for CUDA."""

from collections.abc import Callable
from typing import Any

from torch_npu import _C, _patches
from torch_npu.npu import amp, memory, npu_config, random, streams, utils
from torch_npu.npu._autocast import (
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from torch_npu.npu._tensor_types import (
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
)
from torch_npu.npu._utils import _get_device_index
from torch_npu.npu.memory import (
    empty_cache,
    get_per_process_memory_fraction,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from torch_npu.npu.npu_config import (
    CubeMathType,
    are_compatible_impl_enabled,
    config,
    conv,
    is_jit_compile_false,
    matmul,
    set_compile_mode,
    set_option,
    use_compatible_impl,
)
from torch_npu.npu.random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from torch_npu.npu.streams import (
    Event,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    is_current_stream_capturing,
    set_stream,
    stream,
)
from torch_npu.npu.utils import (
    _exchange_device,
    can_device_access_peer,
    clear_npu_overflow_flag,
    current_device,
    device,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    get_npu_overflow_flag,
    get_soc_version,
    is_available,
    is_bf16_supported,
    is_emulated,
    set_device,
    synchronize,
)

_is_in_bad_fork = _C.is_in_bad_fork
_maybe_exchange_device = _exchange_device
_deferred_calls: list[Callable[[], object]] = []


def is_initialized() -> bool:
    return _C.is_initialized()


def _lazy_init() -> None:
    """Torch calls this before it first uses the device."""
    _C.initialize()
    _patches.apply()
    while _deferred_calls:
        _deferred_calls.pop(0)()


def _lazy_call(call: Callable[[], object]) -> None:
    """Run the function now if the device is in use, and otherwise when it first is."""
    _deferred_calls.append(call)
    if is_initialized():
        _lazy_init()


def init() -> None:
    """Make the current device's context now, and not on first use."""
    _lazy_init()
    _C.bind_context()


def cpu_fallback_counts() -> dict[str, int]:
    """Return how often each operator has fallen back to the CPU in this process."""
    return _C.fallback_counts()


def __getattr__(name: str) -> Any:
    if name == "_initialized":  # activation checkpointing saves the generator only if this is set
        return is_initialized()
    if name == "default_generators":
        return tuple(map(_C.default_generator, range(device_count())))
    raise AttributeError(f"module 'torch_npu.npu' has no attribute {name!r}")
