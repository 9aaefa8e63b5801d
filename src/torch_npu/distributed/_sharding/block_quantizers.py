from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import Way, along, by_rows, rule

# PyTorch's and torch_npu's codes of float8_e5m2 and float8_e4m3fn.
_EIGHT_BITS = (23, 24, 291, 292)

by_rows("npu_dynamic_dual_level_mx_quant", "input", results=3)
by_rows("npu_rotate_quant", "x", results=2)
by_rows("npu_grouped_dynamic_block_quant", "x", results=2, inner=2)


@rule("npu_dynamic_mx_quant")
def _mx_quant(a: Any) -> Iterator[Way]:
    # The result may be packed along the last dimension.
    dims = [dim for dim in range(a.input.ndim - 1) if dim != a.axis % a.input.ndim]
    return (along("input", dim, dim, dim) for dim in dims)


@rule("npu_grouped_dynamic_mx_quant")
def _grouped_mx_quant(a: Any) -> Iterator[Way]:
    if a.dst_type in _EIGHT_BITS:
        yield along("x", 1, 1, 1)


@rule("npu_dynamic_block_quant")
def _block_quant(a: Any) -> Iterator[Way]:
    inner = 1 if a.row_block_size == 1 else 2
    return (along("x", dim, dim, dim) for dim in range(a.x.ndim - inner))
