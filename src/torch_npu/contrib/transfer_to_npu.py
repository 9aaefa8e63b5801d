"""Runs a CUDA script unchanged: importing this module makes "cuda" mean "npu" in the process.

It does so by patching torch, and is imported only on request.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.jit._builtins
import torch.utils._device
from torch.distributed import device_mesh

from torch_npu import _C
from torch_npu._core.import_hooks import when_imported
from torch_npu.distributed.distributed_c10d import ProcessGroupHCCL, is_hccl_available

# The whole namespace that torch_npu registered, since its names replace those of torch.cuda.
npu = torch.get_device_module("npu")

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_DEVICE_KEYWORDS = ("device", "device_type", "type")

# The functions that take a device but are not in torch's own list of factory functions.
_FUNCTIONS = """
    empty_like full_like ones_like rand_like randint_like randn_like zeros_like normal from_file
    is_autocast_enabled set_autocast_enabled get_autocast_dtype set_autocast_dtype get_device_module
""".split()  # noqa: SIM905
_TENSOR_METHODS = """
    to type new new_empty new_empty_strided new_full new_ones new_tensor new_zeros
""".split()  # noqa: SIM905
# PyTorch documents these for users, although their names start with an underscore.
_UNDERSCORED_MEMORY_FUNCTIONS = (
    "_dump_snapshot",
    "_record_memory_history",
    "_set_allocator_settings",
    "_snapshot",
)


def _to_npu(value: Any) -> Any:
    if isinstance(value, str):
        if value == "cuda" or value.startswith("cuda:"):
            return "npu" + value.removeprefix("cuda")
        return value.replace("torch.cuda.", "torch.npu.")
    if isinstance(value, torch.device) and value.type == "cuda":  # It predates this import.
        return torch.device("npu", value.index)
    return value


def _rewrite(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Arguments:
    devices = {key: _to_npu(kwargs[key]) for key in _DEVICE_KEYWORDS if key in kwargs}
    return tuple(map(_to_npu, args)), kwargs | devices


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _rewrite(args, kwargs)
        return function(*args, **kwargs)

    # TorchScript recognizes torch's functions by identity, so the wrapper must be registered too.
    if operator := torch.jit._builtins._find_builtin(function):
        torch.jit._builtins._register_builtin(redirected, operator)
    return redirected


def _redirect(owner: object, *names: str) -> None:
    for name in names:
        function = getattr(owner, name)
        if not _C.rewrite_arguments(function, _rewrite):
            setattr(owner, name, _redirected(function))


def _redirect_devices() -> None:
    # Torch caches this set, so compute it while it still holds the original functions.
    factories = torch.utils._device._device_constructors()
    for module in (torch, torch.fft, torch.nested):
        _redirect(
            module,
            *(
                name
                for name, value in list(vars(module).items())
                if callable(value) and value in factories
            ),
        )
    _redirect(torch, *_FUNCTIONS)
    _redirect(torch.Tensor, *_TENSOR_METHODS)
    _redirect(torch.nn.Module, "to")
    for built_in in (torch.device, torch.Generator, torch.Stream, torch.Event):
        _C.rewrite_constructor(built_in, _rewrite)

    def cuda(self: Any, device: Any = None, *args: Any, **kwargs: Any) -> Any:
        target = torch.device("npu", npu._get_device_index(device))
        return self.to(target, None, *args, **kwargs)

    torch.Tensor.cuda = cuda  # type: ignore[method-assign]
    torch.Tensor.is_cuda = torch.Tensor.is_npu  # type: ignore[attr-defined]


def _redirect_cuda_module() -> None:
    names = [name for name in vars(npu) if not name.startswith("_") and name in vars(torch.cuda)]
    for name in names:
        value = getattr(npu, name)
        if callable(value) and value not in (Any, Callable):
            setattr(torch.cuda, name, value)
            for module in (
                torch.cuda.graphs,
                torch.cuda.memory,
                torch.cuda.random,
                torch.cuda.streams,
            ):
                if name in vars(module):
                    setattr(module, name, value)
    for name in _UNDERSCORED_MEMORY_FUNCTIONS:
        setattr(torch.cuda.memory, name, getattr(npu.memory, name))
    # Megatron sets the generator's state through _lazy_call. CUDA's version would wait for CUDA to
    # be initialized, which never happens.
    vars(torch.cuda).update(_lazy_call=npu._lazy_call, _is_in_bad_fork=npu._is_in_bad_fork)
    for module in (torch.cuda, torch.cuda.graphs):
        vars(module).update(CUDAGraph=npu.NPUGraph)
    torch.cuda.default_generators = npu.default_generators
    npu.Stream.cuda_stream = npu.Stream.npu_stream
    # Scripts test for a capability of at least 8 to detect bfloat16 and flash attention.
    has_bfloat16 = npu.is_available() and npu.is_bf16_supported()
    os.environ.setdefault("TORCH_NPU_DEVICE_CAPABILITY", "8.0" if has_bfloat16 else "7.0")


def _redirect_mixed_precision() -> None:
    _redirect(torch.autocast, "__init__")
    _redirect(torch.amp, "custom_fwd", "custom_bwd")
    torch.cuda.amp.custom_fwd = npu.amp.custom_fwd
    torch.cuda.amp.custom_bwd = npu.amp.custom_bwd
    torch.get_autocast_gpu_dtype = npu.get_autocast_dtype
    is_enabled, set_enabled = torch.is_autocast_enabled, torch.set_autocast_enabled
    make_scaler = torch.amp.grad_scaler.GradScaler.__init__

    # Torch's versions of these three default to CUDA when no device is given.
    def is_autocast_enabled(device_type: str = "npu") -> bool:
        return is_enabled(device_type)

    def set_autocast_enabled(*args: Any, **kwargs: Any) -> None:
        set_enabled(*(("npu",) if len(args) + len(kwargs) == 1 else ()), *args, **kwargs)

    def scaler_init(self: Any, device: str = "npu", *args: Any, **kwargs: Any) -> None:
        make_scaler(self, _to_npu(device), *args, **kwargs)

    torch.jit._builtins._register_builtin(is_autocast_enabled, "aten::is_autocast_enabled")
    torch.is_autocast_enabled = is_autocast_enabled
    torch.set_autocast_enabled = set_autocast_enabled
    torch.amp.grad_scaler.GradScaler.__init__ = scaler_init  # type: ignore[method-assign]


def _redirect_distributed() -> None:
    def to_hccl(value: Any) -> Any:
        if isinstance(value, str) and "nccl" in value.lower():
            return value.lower().replace("nccl", "hccl").replace("cuda:", "npu:")
        return value

    def with_hccl(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def redirected(*args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            for name, convert in (("backend", to_hccl), ("device_id", _to_npu)):
                if name in call.arguments:
                    call.arguments[name] = convert(call.arguments[name])
            return function(*call.args, **call.kwargs)

        return redirected

    for module in (dist, dist.distributed_c10d):
        for name in ("init_process_group", "new_group"):
            setattr(module, name, with_hccl(getattr(module, name)))
    vars(dist).update(
        is_nccl_available=is_hccl_available,
        ProcessGroupNCCL=ProcessGroupHCCL,
    )
    _redirect(device_mesh, "init_device_mesh")
    _redirect(device_mesh.DeviceMesh, "__init__")
    _redirect(dist, "init_device_mesh")


def _redirect_profiler() -> None:
    """Convert the profiler's arguments.

    `ProfilerActivity.CUDA` itself must stay as it is, since torch compares activities with it.
    """
    kinds = torch.profiler.ProfilerActivity

    def to_npu(activity: Any) -> Any:
        if isinstance(activity, dict):  # It maps each activity to its kinds of events.
            return {to_npu(key): value for key, value in activity.items()}
        return kinds.PrivateUse1 if activity == kinds.CUDA else activity

    profile: Any = torch.profiler.profile
    make, toggle = profile.__init__, profile.toggle_collection_dynamic

    @functools.wraps(make)
    def __init__(self: Any, *, activities: Any = None, **options: Any) -> None:
        if activities is not None:
            activities = list(map(to_npu, activities))
        make(self, activities=activities, **options)

    @functools.wraps(toggle)
    def toggle_collection_dynamic(self: Any, enable: bool, activities: Any) -> None:
        toggle(self, enable, list(map(to_npu, activities)))

    profile.__init__, profile.toggle_collection_dynamic = __init__, toggle_collection_dynamic


def _redirect_dynamo() -> None:
    """Patch Dynamo, which evaluates `Tensor.is_cuda` without calling the property."""
    from torch._dynamo.variables.constant import ConstantVariable
    from torch._dynamo.variables.tensor import TensorVariable

    def is_cuda(self: Any, tx: Any) -> Any:
        return self.device and ConstantVariable.create(self.device.type == "npu")

    TensorVariable.method_attr_is_cuda = is_cuda  # type: ignore[method-assign]


def _redirect_lightning(module: str) -> None:
    """Patch Lightning's CUDA accelerator, which rejects a device whose type is not "cuda"."""
    sys.modules[module].CUDAAccelerator.setup_device = lambda self, device: npu.set_device(device)


def _load_cuda_storages_on_npu() -> None:
    def restore(storage: Any, location: str) -> Any:
        if location.startswith("cuda"):
            return torch.serialization.default_restore_location(storage, _to_npu(location))
        return None

    priority_before_cuda = 19
    torch.serialization.register_package(priority_before_cuda, lambda storage: None, restore)


_redirect_devices()
_redirect_cuda_module()
_redirect_mixed_precision()
_redirect_distributed()
_redirect_profiler()
_load_cuda_storages_on_npu()
when_imported("torch._dynamo.variables", _redirect_dynamo)
for _package in ("lightning.fabric", "lightning.pytorch", "lightning_fabric", "pytorch_lightning"):
    _module = f"{_package}.accelerators.cuda"
    when_imported(_module, functools.partial(_redirect_lightning, _module))
