"""The table of formulas, each of which says a fused operator in ATen operators that torch exports.

Both exporters trace the same formulas. A size is a SymInt under one and a 0-d tensor under the
other, so a formula branches only on ranks, on arguments, and on what `fixed` returns.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._ops import OpOverload

from torch_npu._core.dtypes import DTYPES

_F = TypeVar("_F", bound=Callable[..., Any])
FORMULAS: dict[OpOverload, Callable[..., Any]] = {}
# These are composed of ATen operators already, in a way that does not depend on their sizes.
COMPOSITES = (
    "fast_gelu",
    "npu_fast_gelu",
    "npu_gelu",
    "npu_silu",
    "npu_mish",
    "npu_linear",
    "npu_transpose",
    "npu_confusion_transpose",
    "npu_broadcast",
)
# An argument of type int holds a dtype as PyTorch's code for it, or as one of `DTYPES`.
_DTYPES = {0: torch.uint8, 1: torch.int8, 2: torch.int16, 3: torch.int32, 4: torch.int64}
_DTYPES |= {5: torch.float16, 6: torch.float32, 11: torch.bool, 15: torch.bfloat16}
_DTYPES |= {DTYPES[str(dtype).removeprefix("torch.")]: dtype for dtype in _DTYPES.values()}
_DTYPES |= {12: torch.int8, 13: torch.uint8, 14: torch.int32}  # torch.qint8 and its relatives


class UnsupportedError(Exception):
    """A formula cannot express the call. The message names the argument."""


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


def fixed(size: Any) -> int | None:
    """Return a size unless the exporter knows that it is dynamic."""
    return None if isinstance(size, torch.SymInt) else int(size)


def positions(count: Any, like: Tensor) -> Tensor:
    """Return `arange(count)` on the tensor's device, avoiding two faults of TorchScript's exporter.

    It folds a constant range on the device and others on the CPU, and then cannot combine them. It
    also gives the sizes of all ranges one name, which misleads a runtime.
    """
    if not torch.jit.is_tracing():
        return torch.arange(count, device=like.device)
    traced = like.size(0) * 0 + count
    return torch.arange(traced, device=like.device).reshape(traced)


def named_dtype(argument: str, code: int | None, default: torch.dtype) -> torch.dtype:
    if code is None:
        return default
    require(code in _DTYPES, f"this {argument}")
    return _DTYPES[code]


def _is_default(value: Any, argument: torch.Argument) -> bool:
    if value is None or (isinstance(value, list | tuple) and not value):
        return True
    return not isinstance(value, Tensor) and bool(value == argument.default_value)


def formula(name: str, ignores: tuple[str, ...] = (), **renamed: str) -> Callable[[_F], _F]:
    """Register a function as the formula of an operator, whose arguments it takes by name.

    An argument that it neither takes nor `ignores` must have its default value. `renamed` maps the
    operator's names for arguments to the function's.
    """
    operator = getattr(torch.ops.npu, name).default
    renamed = {"self": "x"} | renamed

    def register(function: _F) -> _F:
        parameters = inspect.signature(function).parameters

        def run(*args: Any, **kwargs: Any) -> Any:
            taken = {}
            try:
                for index, argument in enumerate(operator._schema.arguments):
                    given = kwargs.get(argument.name, argument.default_value)
                    value = args[index] if index < len(args) else given
                    parameter = renamed.get(argument.name, argument.name)
                    if parameter in parameters:
                        taken[parameter] = value
                    elif argument.name not in ignores:
                        require(_is_default(value, argument), f"the argument {argument.name}")
                return function(**taken)
            except UnsupportedError as error:
                message = f"torch_npu.{name} cannot be exported to ONNX with {error}"
                raise NotImplementedError(message) from None

        FORMULAS[operator] = run
        return function

    return register
