from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import Way, along, by_rows, rule

by_rows("npu_gelu_mul", "input")
by_rows("npu_scaled_masked_softmax", "x mask")
by_rows("npu_scaled_masked_softmax_backward", "y_grad y mask")


@rule("npu_swiglu", "npu_swiglu_backward")
def _swiglu(a: Any) -> Iterator[Way]:
    others = (dim for dim in range(a.self.ndim) if dim != a.dim % a.self.ndim)
    return (along("self grad_output", dim, dim) for dim in others)


@rule("npu_clipped_swiglu")
def _clipped_swiglu(a: Any) -> Iterator[Way]:
    if a.group_index is None:
        yield from (along("x", dim, dim) for dim in range(a.dim % a.x.ndim))


@rule("npu_swiglu_quant", "npu_dequant_swiglu_quant")
def _swiglu_quant(a: Any) -> Iterator[Way]:
    if a.group_index is None and getattr(a, "activate_dim", None) in (None, -1) and a.x.ndim == 2:
        yield along("x activation_scale", 0, 0, 0)
