from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import Way, along, by_rows, rule

by_rows("_npu_narrow_cast", "self")


@rule("npu_dynamic_quant", "npu_dynamic_quant_asymmetric")
def _dynamic_quant(a: Any) -> Iterator[Way]:
    if a.group_index is None and a.quant_mode != "pertensor":
        for dim in range(a.input.ndim - (1 if a.quant_mode == "pertoken" else 2)):
            yield along("input", dim, dim, dim, dim)


@rule("npu_quantize")
def _quantize(a: Any) -> Iterator[Way]:
    axis = (a.axis if a.div_mode else min(a.axis, -1)) % max(a.self.ndim, 1)
    # Without div_mode, the result may be packed along the last dimension.
    for dim in range(a.self.ndim - (0 if a.div_mode else 1)):
        parameters = ("scales", "zero_points") if dim == axis else ()
        yield Way(
            {"self": dim} | dict.fromkeys(parameters, dim if a.scales.ndim > 1 else 0), (dim,)
        )


@rule("npu_anti_quant")
def _anti_quant(a: Any) -> Iterator[Way]:
    by_row = a.x.ndim > 1 and a.scale.numel() == a.x.shape[-2]
    return (along("x", dim, dim) for dim in range(a.x.ndim - (2 if by_row else 1)))


@rule("npu_group_quant")
def _group_quant(a: Any) -> Iterator[Way]:
    if a.dst_dtype is None:
        yield along("x scale", 1, 1)
