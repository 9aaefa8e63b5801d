"""PyTorch's own decompositions, for operators that CANN lacks and for dtypes that it refuses.

Only the operators named here are decomposed, and each is tested against the CPU. Integer operands
are accepted only where CUDA accepts them too.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

_FOR_REALS = """
_log_softmax_backward_data _prelu_kernel _prelu_kernel_backward grid_sampler_2d
binary_cross_entropy
binary_cross_entropy_backward elu elu_backward gelu gelu_backward glu glu_backward hardshrink
hardsigmoid hardsigmoid_backward hardswish hardswish_backward huber_loss huber_loss_backward
logaddexp2 logit logit_backward mish mse_loss mse_loss_backward multi_margin_loss
multilabel_margin_loss_forward native_batch_norm native_batch_norm_backward native_group_norm
native_group_norm_backward native_layer_norm native_layer_norm_backward nll_loss2d_backward
nll_loss2d_forward nll_loss_backward nll_loss_forward smooth_l1_loss smooth_l1_loss_backward
softplus softshrink _softmax_backward_data softplus_backward
"""
_FOR_COMPLEX_TOO = """
addcdiv col2im embedding_dense_backward lerp linalg_vector_norm logaddexp renorm silu
silu_backward tanh_backward
"""
_FOR_ANY = """
addcmul hardtanh_backward heaviside im2col lcm sinc special_entr special_log_ndtr special_xlog1py
threshold threshold_backward tril_indices triu_indices xlogy
"""
_KINDS = {
    name: kinds
    for names, kinds in (
        (_FOR_REALS, {"real"}),
        (_FOR_COMPLEX_TOO, {"real", "complex"}),
        (_FOR_ANY, {"real", "complex", "integer", "none"}),
    )
    for name in names.split()
}

_library = torch.library.Library("npu_decomposed", "DEF")
_lock = threading.Lock()


def _addcmul(
    self: torch.Tensor, tensor1: torch.Tensor, tensor2: torch.Tensor, *, value: complex = 1
) -> Any:
    """Add real and imaginary parts separately, since `+` gives NaN if both parts are infinite."""
    operands = (self, tensor1, tensor2)
    wide, dtype = elementwise_dtypes(
        *operands, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    )
    if not dtype.is_complex:
        return decomposition_table[torch.ops.aten.addcmul.default](*operands, value=value)
    base, first, second = (operand.to(wide) for operand in operands)
    product = value * first * second
    return torch.complex(base.real + product.real, base.imag + product.imag).to(dtype)


@cache
def _register(name: str, overload: str) -> bool:
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")
    function: Callable[..., Any] | None = decomposition_table.get(operator)
    if operator is torch.ops.aten.addcmul.default:
        function = _addcmul
    if function is not None:
        _library.define(str(operator._schema).removeprefix("aten::"))
        _library.impl(operator.name().removeprefix("aten::"), function, "CompositeExplicitAutograd")
    return function is not None


def provide(operator: str, kind: str) -> bool:
    """Register the operator's decomposition for this kind of dtype, and return whether it has one.

    See DecompositionSource in csrc/dispatch/decompositions.h.
    """
    name, _, overload = operator.removeprefix("aten::").partition(".")
    with _lock:
        return kind in _KINDS.get(name, ()) and _register(name, overload)
