"""The device module `torch.npu`, which mirrors `torch.cuda`. Its submodules define the names."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

from torch.backends.cuda import (
    enable_flash_sdp,
    enable_math_sdp,
    enable_mem_efficient_sdp,
    flash_sdp_enabled,
    math_sdp_enabled,
    mem_efficient_sdp_enabled,
    sdp_kernel,
)

from torch_npu import _C
from torch_npu.npu import _memory_history, amp, memory, npu_config, random, streams, utils
from torch_npu.npu._autocast import (
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from torch_npu.npu._hardware import (
    check_uce_in_memory,
    finalize_dump,
    init_dump,
    obfuscation_calculate,
    obfuscation_finalize,
    obfuscation_initialize,
    set_aoe,
    set_dump,
    stress_detect,
)
from torch_npu.npu._initialization import _lazy_call, _lazy_init, init, is_initialized
from torch_npu.npu._limits import (
    get_device_limit,
    get_stream_limit,
    reset_stream_limit,
    set_device_limit,
    set_op_timeout_ms,
    set_stream_limit,
)
from torch_npu.npu._npugraph_handlers import NpuGraphOpHandler, register_npu_graph_handler
from torch_npu.npu._recovery import restart_device, stop_device
from torch_npu.npu._tensor_types import (
    BFloat16Storage,
    BFloat16Tensor,
    BoolStorage,
    BoolTensor,
    ByteStorage,
    ByteTensor,
    CharStorage,
    CharTensor,
    DoubleStorage,
    DoubleTensor,
    FloatStorage,
    FloatTensor,
    HalfStorage,
    HalfTensor,
    IntStorage,
    IntTensor,
    LongStorage,
    LongTensor,
    ShortStorage,
    ShortTensor,
)
from torch_npu.npu._utils import _get_device_index
from torch_npu.npu.deterministic import (
    _get_deterministic_level,
    disable_deterministic_with_backward,
    enable_deterministic_with_backward,
    set_deterministic_level,
)
from torch_npu.npu.graphs import (
    NPUGraph,
    graph,
    graph_pool_handle,
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
    make_graphed_callables,
)
from torch_npu.npu.memory import (
    MemPool,
    NPUPluggableAllocator,
    caching_allocator_alloc,
    caching_allocator_delete,
    change_current_allocator,
    empty_cache,
    empty_virt_addr_cache,
    get_allocator_backend,
    get_per_process_memory_fraction,
    host_empty_cache,
    host_memory_stats,
    host_memory_stats_as_nested_dict,
    ipc_collect,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_snapshot,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_host_memory_stats,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_host_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
    use_mem_pool,
)
from torch_npu.npu.mstx import mstx
from torch_npu.npu.npu_config import (
    CubeMathType,
    aclnn,
    are_compatible_impl_enabled,
    config,
    conv,
    get_mm_bmm_format_nd,
    is_jit_compile_false,
    matmul,
    set_compile_mode,
    set_mm_bmm_format_nd,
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
    ExternalEvent,
    ExternalStream,
    Stream,
    StreamContext,
    SyncLaunchStream,
    _launch_host_func,
    _subscribe_report,
    _unsubscribe_report,
    current_stream,
    default_stream,
    get_sync_debug_mode,
    is_current_stream_capturing,
    set_stream,
    set_sync_debug_mode,
    stream,
)
from torch_npu.npu.utils import (
    _exchange_device,
    can_device_access_peer,
    clear_npu_overflow_flag,
    current_blas_handle,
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
    npurt,
    set_device,
    synchronize,
    utilization,
)

_is_in_bad_fork = _C.is_in_bad_fork
_maybe_exchange_device = _exchange_device


def cpu_fallback_counts() -> dict[str, int]:
    """Return how often each operator has fallen back to the CPU in this process.

    Returns:
        A dict from operator names to counts. It is empty if every operator ran on the NPU.
    """
    return _C.fallback_counts()


def __getattr__(name: str) -> Any:
    # Activation checkpointing saves the generator's state only if this is true.
    if name == "_initialized":
        return is_initialized()
    if name in ("_memory_viz", "_sanitizer", "npugraph_ex"):
        return importlib.import_module(f"torch_npu.npu.{name}")
    if name == "default_generators":
        return tuple(map(_C.default_generator, range(device_count())))
    raise AttributeError(f"module 'torch_npu.npu' has no attribute {name!r}")
