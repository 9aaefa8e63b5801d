"""The functions that rewritten graphs call. Each runs a fused operator, or else its formula."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_npu = torch.ops.npu
_REFUSAL_PHRASES = ("CANN refuses", "the installed CANN")


def _fused_unless_refused(
    fused: Callable[..., Any],
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a formula so that `fused` runs instead, unless CANN refuses the call."""

    def decorate(formula: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(formula)
        def run(*args: Any) -> Any:
            try:
                return fused(*args)
            except RuntimeError as error:
                if not any(phrase in str(error) for phrase in _REFUSAL_PHRASES):
                    raise
            return formula(*args)

        return run

    return decorate


@_fused_unless_refused(lambda *args: _npu.npu_rms_norm.default(*args)[0])
def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    wide = x.float()
    return gamma * (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()).to(x.dtype)


@_fused_unless_refused(lambda *args: _npu.npu_add_rms_norm.default(*args)[::2])
def add_rms_norm(x: Tensor, y: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    total = x + y
    return rms_norm(total, gamma, epsilon), total


@_fused_unless_refused(_npu.npu_swiglu.default)
def swiglu(x: Tensor, dim: int) -> Tensor:
    gate, linear = x.chunk(2, dim)
    return F.silu(gate) * linear


def _rotate_in_order(x: Tensor, cos: Tensor, sin: Tensor, order: list[int]) -> Any:
    """Run npu_rotary_mul with the dimensions in `order`, the output's memory order."""
    operands = [t[(None,) * (x.ndim - t.ndim)].permute(order) for t in (x, cos, sin)]
    return _npu.npu_rotary_mul.default(*operands).permute([order.index(d) for d in range(x.ndim)])


@_fused_unless_refused(_rotate_in_order)
def rotary(x: Tensor, cos: Tensor, sin: Tensor, order: list[int]) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def uploaded(scalar: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Put a CPU scalar on the device. Unlike a copy this does not wait, so it can be captured."""
    return torch.full((), scalar.to(dtype).item(), dtype=dtype, device=device)


def shifted_as_strided(x: Tensor, size: Any, stride: Any, offset: int, traced: int) -> Tensor:
    """Run as_strided with an `offset` that was computed for an `x` at storage offset `traced`."""
    start = offset + int(x.storage_offset()) - traced
    if start >= 0:
        return x.as_strided(size, stride, start)
    # A view starts before the storage only if it is the flat view of a storage that is about to be
    # copied.
    return F.pad(x.as_strided((size[0] + start,), stride, 0), (-start, 0))
