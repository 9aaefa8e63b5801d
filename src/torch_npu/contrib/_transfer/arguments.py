"""Rewrites "cuda" to "npu" in the arguments of torch's functions."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.jit._builtins

from torch_npu import _C
from torch_npu._core.transfer_calls import announce

_DEVICE_KEYWORDS = ("device", "device_type", "type")


def to_npu(value: Any) -> Any:
    """Return the NPU's version of a CUDA device or tensor type name. Other values are kept."""
    if isinstance(value, str):
        if value == "cuda" or value.startswith("cuda:"):
            return "npu" + value.removeprefix("cuda")
        if value.startswith("torch.cuda."):
            announce("Tensor.type('torch.cuda.*')")
            return "torch.npu." + value.removeprefix("torch.cuda.")
    if isinstance(value, torch.device) and value.type == "cuda":  # It predates the transfer.
        return torch.device("npu", value.index)
    return value


def rewrite(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Apply `to_npu` to those arguments of a call that may name a device."""
    devices = {key: to_npu(kwargs[key]) for key in _DEVICE_KEYWORDS if key in kwargs}
    return tuple(map(to_npu, args)), kwargs | devices


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = rewrite(args, kwargs)
        return function(*args, **kwargs)

    # TorchScript recognizes torch's functions by identity, so the wrapper must be registered too.
    if operator := torch.jit._builtins._find_builtin(function):
        torch.jit._builtins._register_builtin(redirected, operator)
    return redirected


def redirect(owner: object, *names: str) -> None:
    """Make the named functions of a module or class rewrite their arguments."""
    for name in names:
        function = getattr(owner, name)
        if not _C.rewrite_arguments(function, rewrite):
            setattr(owner, name, _redirected(function))
