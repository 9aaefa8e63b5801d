"""Puts the tensors and storages that a script asks CUDA for on the NPU."""

from typing import Any

import torch
import torch.utils._device

from torch_npu import _C
from torch_npu._core.transfer_calls import announce
from torch_npu.contrib._transfer.arguments import redirect, rewrite, to_npu
from torch_npu.npu._tensor_types import TensorType
from torch_npu.npu._utils import _get_device_index

# The functions that take a device but are not in torch's own list of factory functions.
_FUNCTIONS = """
    empty_like full_like ones_like rand_like randint_like randn_like zeros_like normal from_file
    is_autocast_enabled set_autocast_enabled get_autocast_dtype set_autocast_dtype get_device_module
""".split()  # noqa: SIM905
_TENSOR_METHODS = """
    to type new new_empty new_empty_strided new_full new_ones new_tensor new_zeros
    is_pinned pin_memory
""".split()  # noqa: SIM905


def _redirect_tensors() -> None:
    # Torch caches this set, so compute it while it still holds the original functions.
    factories = torch.utils._device._device_constructors()
    for module in (torch, torch.fft, torch.nested):
        redirect(
            module,
            *(
                name
                for name, value in list(vars(module).items())
                if callable(value) and value in factories
            ),
        )
    redirect(torch, *_FUNCTIONS)
    redirect(torch.Tensor, *_TENSOR_METHODS)
    redirect(torch.nn.Module, "to")
    for built_in in (torch.device, torch.Generator, torch.Stream, torch.Event):
        _C.rewrite_constructor(built_in, rewrite)

    def cuda(self: Any, device: Any = None, *args: Any, **kwargs: Any) -> Any:
        target = torch.device("npu", _get_device_index(device))
        return self.to(target, None, *args, **kwargs)

    torch.Tensor.cuda = cuda  # type: ignore[method-assign]
    torch.Tensor.is_cuda = torch.Tensor.is_npu  # type: ignore[attr-defined]

    array_interface: Any = torch.Tensor.__cuda_array_interface__

    # CuPy and Numba would pass the NPU's address to CUDA.
    def __cuda_array_interface__(self: torch.Tensor) -> Any:
        if self.device.type == "npu":
            raise AttributeError("__cuda_array_interface__ has no counterpart on Ascend.")
        return array_interface.fget(self)

    torch.Tensor.__cuda_array_interface__ = property(__cuda_array_interface__)  # type: ignore[method-assign, assignment]


def _redirect_storages() -> None:
    _C.rewrite_constructor(torch.UntypedStorage, rewrite)
    storage: Any
    for storage in (torch.UntypedStorage, torch.TypedStorage):
        storage.is_cuda = storage.is_npu

    def restore(saved: Any, location: str) -> Any:
        if location.startswith("cuda"):
            return torch.serialization.default_restore_location(saved, to_npu(location))
        return None

    priority_before_cuda = 19
    torch.serialization.register_package(priority_before_cuda, lambda storage: None, restore)


def _new_tensor_on_npu(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """Stand in for `torch.Tensor(2, 3)`, which ignores the default device."""
    made: Any = torch._C.TensorBase.__new__(cls, *args, **kwargs)
    is_alias = any(torch.is_tensor(value) or torch.is_storage(value) for value in args)
    return made.to("npu") if cls is torch.Tensor and not is_alias and not kwargs else made


def _redirect_default_tensor_type() -> None:
    """Torch's default tensor type cannot be on the NPU, so set the default dtype and device."""
    set_type = torch._C._set_default_tensor_type
    tensor_class: Any = torch.Tensor

    def _set_default_tensor_type(kind: Any) -> None:
        if isinstance(kind, TensorType):
            announce("torch.set_default_tensor_type")
            torch.set_default_dtype(kind.dtype)
            torch.set_default_device("npu")
            tensor_class.__new__ = staticmethod(_new_tensor_on_npu)
            return
        set_type(kind)
        if "__new__" in vars(tensor_class):
            del tensor_class.__new__
            torch.set_default_device(None)

    vars(torch._C).update(_set_default_tensor_type=_set_default_tensor_type)
    TensorType.is_cuda = True  # type: ignore[attr-defined]


def install() -> None:
    _redirect_tensors()
    _redirect_storages()
    _redirect_default_tensor_type()
