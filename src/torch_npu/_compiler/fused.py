"""The functions that rewritten graphs call. Each runs a fused operator, or else its formula."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_npu._core.refusals import is_refusal

_aten, _npu = torch.ops.aten, torch.ops.npu
_CANN_FILL = -10000
# The vendor documents this limit. CANN's tiling does not check that the rows' losses fit on chip.
_MAX_LOSS_ROWS = 200_000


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
                if not is_refusal(error):
                    raise
            return formula(*args)

        return run

    return decorate


def _scales(x: Tensor, gamma: Tensor | None) -> Tensor:
    return x.new_ones(x.shape[-1]) if gamma is None else gamma


@_fused_unless_refused(lambda x, gamma, eps: _npu.npu_rms_norm.default(x, _scales(x, gamma), eps))
def rms_norm(x: Tensor, gamma: Tensor | None, epsilon: float) -> tuple[Tensor, Tensor]:
    wide = x.contiguous().float()
    rstd = (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()
    return (wide * rstd * _scales(x, gamma)).to(x.dtype), rstd


@_fused_unless_refused(
    lambda grad, x, gamma, rstd: _npu.npu_rms_norm_backward.default(
        grad, x, _scales(x, gamma), rstd
    )
)
def rms_norm_backward(
    grad: Tensor, x: Tensor, gamma: Tensor | None, rstd: Tensor
) -> tuple[Tensor, Tensor]:
    normal, wide = x.contiguous() * rstd, grad.contiguous().float()
    scaled = wide * _scales(x, gamma)
    grad_x = (scaled - normal * (scaled * normal).mean(-1, keepdim=True)) * rstd
    return grad_x.to(x.dtype), (wide * normal).sum_to_size(x.shape[-1])


@_fused_unless_refused(_npu.npu_add_rms_norm.default)
def add_rms_norm(x: Tensor, y: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    total = x + y
    return *rms_norm(total, gamma, epsilon), total


@_fused_unless_refused(_npu.npu_swiglu.default)
def swiglu(x: Tensor, dim: int) -> Tensor:
    gate, linear = x.contiguous().chunk(2, dim)
    return F.silu(gate) * linear


@_fused_unless_refused(_npu.npu_swiglu_backward.default)
def swiglu_backward(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    gate, linear = x.chunk(2, dim)
    halves = [_aten.silu_backward(grad * linear, gate), grad * F.silu(gate)]
    return torch.cat(halves, dim).contiguous()


def joined_matmuls(calls: list[list[Tensor]], shape: list[int] | None) -> Tensor:
    """Run mm or addmm for each call, view the results in `shape`, and join them without a copy."""
    *_, left, right = calls[0]
    joined = left.new_empty(len(calls), left.shape[0], right.shape[1])
    for call, out in zip(calls, joined, strict=True):
        (_aten.mm.out if len(call) == 2 else _aten.addmm.out)(*call, out=out)
    rows, *others = joined[0].view(shape or joined.shape[1:]).shape
    return joined.view(len(calls) * rows, *others)


def rotary(x: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool) -> Any:
    """The result has the angles' dtype. The operator runs its formula itself if CANN refuses."""
    x = x.to(cos.dtype, memory_format=torch.contiguous_format).contiguous()
    return _npu.npu_rotary_mul.default(x, cos, sin, "interleave" if is_interleaved else "half")


def _with_heads(scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Give both four dimensions. CANN broadcasts the mask only over the first two."""
    scores, mask = (t[(None,) * (4 - t.ndim)] for t in (scores, mask))
    return scores, mask.expand(-1, -1, *scores.shape[2:])


def _softmax_formula(x: Tensor, mask: Tensor, scale: float, fill: float, dtype: Any) -> Tensor:
    masked = x.masked_fill(mask, fill) if scale == 1 else (x * scale).masked_fill_(mask, fill)
    return masked.softmax(-1, dtype).contiguous()


def _fused_softmax(x: Tensor, mask: Tensor, scale: float, fill: float, dtype: Any) -> Any:
    # CANN sets excluded scores to -10000. In place of another value, that would give them weight in
    # a row whose scores are all excluded or all very low.
    if fill == -math.inf and 0 < scale != 1:
        x, mask = torch.where(mask, fill, x), mask.new_zeros(x.shape[-2:])
    elif fill != _CANN_FILL:
        return _softmax_formula(x, mask, scale, fill, dtype)
    scores, mask = _with_heads(x.to(dtype), mask)
    return _npu.npu_scaled_masked_softmax.default(scores, mask, scale).view(x.shape)


@_fused_unless_refused(_fused_softmax)
def masked_softmax(x: Tensor, mask: Tensor, scale: float, fill: float, dtype: Any) -> Tensor:
    return _softmax_formula(x, mask, scale, fill, dtype)


def _fused_softmax_backward(grad: Tensor, y: Tensor, mask: Tensor, scale: float) -> Any:
    weights, mask = _with_heads(y, mask)
    arguments = grad.view(weights.shape), weights, mask, scale, False
    return _npu.npu_scaled_masked_softmax_backward.default(*arguments).view(y.shape)


@_fused_unless_refused(_fused_softmax_backward)
def masked_softmax_backward(grad: Tensor, y: Tensor, mask: Tensor, scale: float) -> Any:
    scores = _aten._softmax_backward_data(grad, y, -1, y.dtype).contiguous().masked_fill_(mask, 0)
    return scores if scale == 1 else scores.mul_(scale)


def _fused_loss(logits: Tensor, target: Tensor, reduction: str, ignored: int) -> Any:
    torch._check(len(logits) <= _MAX_LOSS_ROWS, lambda: "CANN refuses so many rows")
    loss, log_probs, *_ = _npu.npu_cross_entropy_loss.default(
        logits, target, None, reduction, ignored
    )
    return loss if reduction == "none" else loss.view(()), log_probs


@_fused_unless_refused(_fused_loss)
def cross_entropy(
    logits: Tensor, target: Tensor, reduction: str, ignored: int
) -> tuple[Tensor, Tensor]:
    log_probs = logits.log_softmax(1).contiguous()
    return F.nll_loss(log_probs, target, ignore_index=ignored, reduction=reduction), log_probs


def _fused_loss_backward(
    grad: Tensor, log_probs: Tensor, target: Tensor, reduction: str, ignored: int
) -> Any:
    torch._check(len(target) <= _MAX_LOSS_ROWS, lambda: "CANN refuses so many rows")
    return _npu.npu_cross_entropy_loss_backward.default(
        grad, log_probs, target, reduction=reduction, ignore_index=ignored
    )


@_fused_unless_refused(_fused_loss_backward)
def cross_entropy_backward(
    grad: Tensor, log_probs: Tensor, target: Tensor, reduction: str, ignored: int
) -> Any:
    if reduction == "mean":
        grad = (grad / (target != ignored).sum(dtype=torch.float32).clamp(min=1)).to(grad.dtype)
    picked = _aten.nll_loss_backward(
        grad, log_probs, target, None, 0 if reduction == "none" else 2, ignored, grad.new_ones(())
    )
    return _aten._log_softmax_backward_data(picked, log_probs, 1, log_probs.dtype)


def _fused_dropout(x: Tensor, bits: Tensor, p: float) -> Any:
    if x.dtype != torch.float32 and (1 - p).as_integer_ratio()[0] >= 2**8:
        # CANN would round 1 - p to x's dtype, and so bias every value. It divides by 0.5 exactly.
        x, p = x * (0.5 / (1 - p)), 0.5
    return _npu.npu_dropout_backward.default(x, bits, p)


@_fused_unless_refused(_fused_dropout)
def dropout(x: Tensor, bits: Tensor, p: float) -> Tensor:
    """Apply a mask that has one bit for each element, in the forward or the backward pass."""
    kept = bits[:, None] & (1 << torch.arange(8, device=bits.device)).to(bits.dtype)
    return x.contiguous() * kept.view(-1)[: x.numel()].view(x.shape).bool() * (1 / (1 - p))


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
