from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, by_rows, rule

by_rows("npu_rms_norm_quant", "x")
by_rows("npu_add_rms_norm_dynamic_quant", "x1 x2", results=5)


@rule("npu_rms_norm", "npu_gemma_rms_norm")
def _rms_norm(a: Any) -> Iterator[Way]:
    return (along("self", dim, dim, dim) for dim in range(a.self.ndim - a.gamma.ndim))


@rule("npu_rms_norm_backward")
def _rms_norm_backward(a: Any) -> Iterator[Way]:
    return (along("dy self rstd", dim, dim, SUM) for dim in range(a.self.ndim - a.gamma.ndim))


@rule("npu_add_rms_norm", "npu_add_rms_norm_quant")
def _add_rms_norm(a: Any) -> Iterator[Way]:
    return (along("x1 x2", dim, dim, dim, dim) for dim in range(a.x1.ndim - a.gamma.ndim))


@rule("npu_group_norm_silu", "npu_group_norm_swish")
def _group_norm(a: Any) -> Iterator[Way]:
    yield along("input", 0, 0, 0, 0)


@rule("npu_group_norm_swish_grad")
def _group_norm_grad(a: Any) -> Iterator[Way]:
    yield along("grad input mean rstd", 0, 0, SUM, SUM)
