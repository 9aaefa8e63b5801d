"""Replaces the names in torch.cuda that have a counterpart on the NPU."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from torch_npu._core import settings
from torch_npu._core.import_hooks import when_imported
from torch_npu._core.transfer_calls import announce
from torch_npu.contrib._transfer.replacements import (
    constant_functions,
    eager,
    refusal,
    replace,
    unsupported,
)
from torch_npu.npu import graphs, memory, streams, utils
from torch_npu.npu._tensor_types import _storage_type
from torch_npu.npu._utils import DeviceLike

# PyTorch documents these for users, although their names start with an underscore.
_UNDERSCORED_MEMORY_FUNCTIONS = ("_dump_snapshot", "_record_memory_history", "_snapshot")


def _copy_names(npu: Any) -> None:
    """Replace each name that torch.npu has too, also in the submodule that defines it."""
    for name, value in list(vars(npu).items()):
        is_shared = not name.startswith("_") and name in vars(torch.cuda)
        if not is_shared or not callable(value) or value in (Any, Callable):
            continue
        setattr(torch.cuda, name, value)
        for module in (torch.cuda.graphs, torch.cuda.memory, torch.cuda.random, torch.cuda.streams):
            if name not in vars(module):
                continue
            # The vendor's transfer leaves these two modules alone, so their calls are announced.
            if inspect.isfunction(value) and module in (torch.cuda.graphs, torch.cuda.memory):
                replace(module, **{name: value})
            else:
                setattr(module, name, value)
    for name in _UNDERSCORED_MEMORY_FUNCTIONS:
        setattr(torch.cuda.memory, name, getattr(memory, name))
    replace(torch.cuda.memory, _set_allocator_settings=memory._set_allocator_settings)
    # Megatron sets the generator's state through _lazy_call. CUDA's version would wait for CUDA to
    # be initialized, which never happens.
    vars(torch.cuda).update(_lazy_call=npu._lazy_call, _is_in_bad_fork=npu._is_in_bad_fork)

    # Making the generators starts CANN, which fixes the visible devices.
    def __getattr__(name: str) -> Any:
        if name == "default_generators":
            return npu.default_generators
        raise AttributeError(f"module 'torch.cuda' has no attribute {name!r}")

    del torch.cuda.default_generators
    vars(torch.cuda).update(__getattr__=__getattr__)


class CUDAGraph(graphs.NPUGraph):
    """An `NPUGraph` with the further methods of `torch.cuda.CUDAGraph`."""

    def __init__(self, keep_graph: bool = False) -> None:
        super().__init__()  # CANN always keeps what it has captured.

    def instantiate(self) -> None:
        """Do nothing more, since the end of the capture makes the graph ready to replay."""
        announce("torch.cuda.CUDAGraph.instantiate")

    def enable_debug_mode(self) -> None:
        """Do nothing more, since `debug_dump` always works."""
        announce("torch.cuda.CUDAGraph.enable_debug_mode")

    raw_cuda_graph = raw_cuda_graph_exec = get_graph_data = refusal(
        "A CUDAGraph's raw graph", "Use debug_dump to see its tasks."
    )


class graph(graphs.graph):
    """`torch.npu.graph`, with the parameters of `torch.cuda.graph`."""

    def __init__(
        self,
        cuda_graph: graphs.NPUGraph,
        pool: Any = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        **options: bool,
    ) -> None:
        for name in ("enable_annotations", "check_input_liveness"):
            if options.pop(name, False):
                raise unsupported(f"torch.cuda.graph's {name}", "Leave it out.")
        super().__init__(cuda_graph, pool, stream, capture_error_mode=capture_error_mode, **options)


class CUDAPluggableAllocator(memory.NPUPluggableAllocator):
    """`NPUPluggableAllocator` under CUDA's name. The library's functions must call CANN."""

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        announce("torch.cuda.CUDAPluggableAllocator")
        super().__init__(path_to_so_file, alloc_fn_name, free_fn_name)


def _add_classes() -> None:
    for module in (torch.cuda, torch.cuda.graphs):
        vars(module).update(CUDAGraph=CUDAGraph, graph=graph)
    for module in (torch.cuda, torch.cuda.memory):
        vars(module).update(CUDAPluggableAllocator=CUDAPluggableAllocator)
    vars(torch.cuda).update(
        ComplexFloatStorage=_storage_type("ComplexFloat", torch.complex64),
        ComplexDoubleStorage=_storage_type("ComplexDouble", torch.complex128),
    )

    def cuda_stream(self: streams.Stream) -> int:
        announce("torch.cuda.Stream.cuda_stream")
        return self.npu_stream

    def priority_range() -> tuple[int, int]:
        return 0, -1

    stream_class: Any = streams.Stream
    stream_class.cuda_stream = property(cuda_stream)
    stream_class.priority_range = staticmethod(
        eager("torch.cuda.Stream.priority_range", priority_range)
    )


def _add_device_queries() -> None:
    """Add the queries that torch.npu lacks, or whose parameters it names differently."""

    def get_device_capability(device: DeviceLike = None) -> tuple[int, int] | None:
        if not settings.text("TORCH_NPU_DEVICE_CAPABILITY"):
            announce("torch.cuda.get_device_capability")
        return utils.get_device_capability(device)

    def get_device_name(device_name: DeviceLike = None, *, device: DeviceLike = None) -> str:
        if device is not None:
            announce("torch.cuda.get_device_name(device=)")
        return utils.get_device_name(device_name if device is None else device)

    def get_device_properties(device_name: DeviceLike = None, *, device: DeviceLike = None) -> Any:
        if device is not None:
            announce("torch.cuda.get_device_properties(device=)")
        return utils.get_device_properties(device_name if device is None else device)

    def can_device_access_peer(device: DeviceLike, peer_device: DeviceLike) -> bool:
        return utils.can_device_access_peer(device, peer_device)

    def is_tf32_supported() -> bool:
        announce("torch.cuda.is_tf32_supported")
        return utils.is_bf16_supported()  # The chips with bfloat16 are those with HF32.

    queries: list[Callable[..., Any]] = [get_device_capability, get_device_name]
    queries += [get_device_properties, can_device_access_peer, is_tf32_supported]
    vars(torch.cuda).update({query.__name__: query for query in queries})
    constant_functions.extend(queries)

    def device_memory_used(device: DeviceLike = None) -> int:
        free, total = memory.mem_get_info(device)
        return total - free

    def get_stream_from_external(data_ptr: int, device: DeviceLike = None) -> streams.Stream:
        stream: streams.Stream = streams.ExternalStream(data_ptr, device)
        return stream

    replace(
        torch.cuda,
        device_memory_used=device_memory_used,
        get_stream_from_external=get_stream_from_external,
    )

    properties: Any = utils._NPUDeviceProperties
    read_major = properties.major.fget

    def major(self: Any) -> Any:
        announce("torch.cuda.get_device_properties().major")
        return read_major(self)

    properties.major = property(major)
    utils._has_default_capability = True


def _redirect_sanitizer() -> None:
    def enable() -> None:
        # Our sanitizer imports CUDA's, so it may be only partly imported when this hook runs.
        from torch_npu.npu._sanitizer import enable_npu_sanitizer

        enable_npu_sanitizer()

    replace(sys.modules["torch.cuda._sanitizer"], enable_cuda_sanitizer=enable)


def install() -> None:
    _copy_names(torch.get_device_module("npu"))
    _add_classes()
    _add_device_queries()
    when_imported("torch.cuda._sanitizer", _redirect_sanitizer)
