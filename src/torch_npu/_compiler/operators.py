"""Makes operators of the functions in `fused`, which AOTAutograd can trace and differentiate.

Every output is contiguous. An operator saves an input only if its formula does, since the program
is free to modify the others. The namespace's other operators, `attention` and `dropout_mask`, are
defined in C++.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_npu._compiler import fused

_library = torch.library.Library("npu_compiler", "FRAGMENT")
_ours = torch.ops.npu_compiler
FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # Maps an operator to its function.


def _define(schema: str, fake: Callable[..., Any]) -> None:
    name = schema.partition("(")[0]
    _library.define(schema)
    function = FUNCTIONS[getattr(_ours, name).default] = getattr(fused, name)
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"npu_compiler::{name}", fake, lib=_library)


def _differentiate(name: str, save: Callable[..., None], backward: Callable[..., Any]) -> None:
    torch.library.register_autograd(
        f"npu_compiler::{name}", backward, setup_context=save, lib=_library
    )


def _like(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


_define(
    "rms_norm(Tensor x, Tensor? gamma, float epsilon) -> (Tensor, Tensor)",
    lambda x, *_: (_like(x), x.new_empty((*x.shape[:-1], 1), dtype=torch.float32)),
)
_define(
    "rms_norm_backward(Tensor grad, Tensor x, Tensor? gamma, Tensor rstd) -> (Tensor, Tensor)",
    lambda grad, x, *_: (_like(x), x.new_empty(x.shape[-1:], dtype=torch.float32)),
)


def _save_rms_norm(ctx: Any, inputs: Any, output: Any) -> None:
    x, gamma, _ = inputs
    ctx.save_for_backward(x, gamma if x.requires_grad else None, output[1])


def _rms_norm_backward(ctx: Any, grad: Tensor, _: Tensor) -> Any:
    grad_x, grad_gamma = _ours.rms_norm_backward(grad, *ctx.saved_tensors)
    wanted = ctx.needs_input_grad
    return grad_x if wanted[0] else None, grad_gamma if wanted[1] else None, None


_differentiate("rms_norm", _save_rms_norm, _rms_norm_backward)

_define(
    "swiglu(Tensor x, int dim) -> Tensor",
    lambda x, dim: x.new_empty([n // 2 if d == dim else n for d, n in enumerate(x.shape)]),
)
_define("swiglu_backward(Tensor grad, Tensor x, int dim) -> Tensor", lambda grad, x, dim: _like(x))


def _save_swiglu(ctx: Any, inputs: Any, output: Any) -> None:
    x, ctx.dim = inputs
    ctx.save_for_backward(x)


def _swiglu_backward(ctx: Any, grad: Tensor) -> Any:
    return _ours.swiglu_backward(grad, *ctx.saved_tensors, ctx.dim), None


_differentiate("swiglu", _save_swiglu, _swiglu_backward)

_define(
    "rotary(Tensor x, Tensor cos, Tensor sin, bool is_interleaved) -> Tensor",
    lambda x, cos, *_: cos.new_empty(x.shape),
)


def _save_rotary(ctx: Any, inputs: Any, output: Any) -> None:
    x, cos, sin, ctx.is_interleaved = inputs
    ctx.save_for_backward(
        x if cos.requires_grad else None,
        _swapped(x, ctx.is_interleaved, negates=True) if sin.requires_grad else None,
        *((cos, sin) if x.requires_grad else (None, None)),
    )


def _swapped(x: Tensor, is_interleaved: bool, negates: bool = False) -> Tensor:
    """Turn each pair (a, b) into (b, a), or into (-b, a)."""
    dim = -1 if is_interleaved else -2
    first, second = x.unflatten(-1, (-1, 2) if is_interleaved else (2, -1)).split(1, dim)
    return torch.cat([-second if negates else second, first], dim).flatten(-2)


def _rotary_backward(ctx: Any, grad: Tensor) -> Any:
    """x's gradient is the inverse rotation. CANN's backward entry would need x to be saved."""
    x, rotated, cos, sin = ctx.saved_tensors
    wanted, mode = ctx.needs_input_grad, ctx.is_interleaved
    # Autograd sums and casts each gradient to its input's shape and dtype.
    return (
        _ours.rotary(grad, cos, -_swapped(sin, mode), mode) if wanted[0] else None,
        grad * x if wanted[1] else None,
        grad * rotated if wanted[2] else None,
        None,
    )


_differentiate("rotary", _save_rotary, _rotary_backward)

_define(
    "masked_softmax(Tensor x, Tensor mask, float scale, float fill, ScalarType dtype) -> Tensor",
    lambda x, mask, scale, fill, dtype: x.new_empty(x.shape, dtype=dtype),
)
_define("masked_softmax_backward(Tensor grad, Tensor y, Tensor mask, float scale) -> Tensor", _like)


def _save_masked_softmax(ctx: Any, inputs: Any, output: Any) -> None:
    mask, ctx.scale = inputs[1:3]
    ctx.save_for_backward(output, mask)


def _masked_softmax_backward(ctx: Any, grad: Tensor) -> Any:
    return _ours.masked_softmax_backward(grad, *ctx.saved_tensors, ctx.scale), *[None] * 4


_differentiate("masked_softmax", _save_masked_softmax, _masked_softmax_backward)

_define(
    "cross_entropy(Tensor logits, Tensor target, str reduction, int ignored) -> (Tensor, Tensor)",
    lambda x, target, reduction, _: (x.new_empty(x.shape[: reduction == "none"]), _like(x)),
)
_define(
    "cross_entropy_backward(Tensor grad, Tensor log_probs, Tensor target, str reduction, "
    "int ignored) -> Tensor",
    lambda grad, log_probs, *_: _like(log_probs),
)


def _save_cross_entropy(ctx: Any, inputs: Any, output: Any) -> None:
    target, *ctx.options = inputs[1:]
    ctx.save_for_backward(output[1], target)


def _cross_entropy_backward(ctx: Any, grad: Tensor, _: Tensor) -> Any:
    log_probs, target = ctx.saved_tensors
    return _ours.cross_entropy_backward(grad, log_probs, target, *ctx.options), None, None, None


_differentiate("cross_entropy", _save_cross_entropy, _cross_entropy_backward)

_define("dropout(Tensor x, Tensor bits, float p) -> Tensor", _like)
