from collections.abc import Iterator
from typing import Any

import torch

from torch_npu.distributed._sharding.rules import SUM, Way, along, by_rows, rule

by_rows("npu_convert_weight_to_int4pack", "weight")


def _is_bytes(a: Any, name: str) -> bool:
    """Which way numbers of 4 bits are packed shows only in strides, and a split changes those."""
    tensor = getattr(a, name)
    is_byte = tensor.dtype in (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2)
    return is_byte and getattr(a, f"{name}_dtype", None) is None


@rule("npu_trans_quant_param")
def _trans_quant_param(a: Any) -> Iterator[Way]:
    yield along("scale offset", -1, -1)


@rule("npu_quant_matmul", "npu_quant_matmul_gelu")
def _quant_matmul(a: Any) -> Iterator[Way]:
    row_scale, column_scale = (
        ("pertoken_scale", "scale") if hasattr(a, "scale") else ("x1_scale", "x2_scale")
    )
    if getattr(a, column_scale).ndim > 1:
        if (
            getattr(a, column_scale).itemsize == 1 and _is_bytes(a, "x1") and _is_bytes(a, "x2")
        ):  # MX
            yield Way({"x1": -2, "pertoken_scale": -3}, (-2,))
            yield Way({"x2": -1, "scale": -2, "bias": -1}, (-1,))
        return
    yield Way({"x1": -2, row_scale: 0}, (-2,))
    if not _is_bytes(a, "x2"):
        return
    yield along(f"x2 {column_scale} offset bias", -1, -1)
    for dim in range(-max(a.x1.ndim, a.x2.ndim), -2):
        yield along("x1 x2 bias", dim, dim)
    if getattr(a, "pertoken_scale", None) is not None and a.bias is None:
        yield Way({"x1": -1, "x2": -2}, (SUM,))


@rule("npu_quant_matmul_reduce_sum")
def _reduce_sum(a: Any) -> Iterator[Way]:
    yield along("x1 x2 x1_scale", 0, SUM)
    yield along("x1 x1_scale", 1, 0)
    yield along("x2 x2_scale", -1, 1)


# x1 must stay transposed, so only the columns can be split.
@rule("npu_add_quant_matmul", "_npu_add_quant_matmul_writing")
def _add_quant_matmul(a: Any) -> Iterator[Way]:
    yield along("self x2 x2_scale", 1, 1)


@rule("npu_weight_quant_batchmatmul")
def _weight_quant_matmul(a: Any) -> Iterator[Way]:
    yield along("x", -2, -2)
    if _is_bytes(a, "weight") and a.antiquant_scale.is_floating_point():
        yield along("weight antiquant_scale antiquant_offset quant_scale quant_offset bias", -1, -1)


@rule("npu_transpose_batchmatmul")
def _transpose_matmul(a: Any) -> Iterator[Way]:
    batch, rows, _ = a.perm_x1 or (0, 1, 2)
    is_split = (a.batch_split_factor or 1) > 1
    yield along("input", rows, int(is_split))
    if not is_split and a.scale is None:
        yield Way({"input": batch, "weight": 0}, (1,))


@rule("npu_transpose_quant_batchmatmul")
def _transpose_quant_matmul(a: Any) -> Iterator[Way]:
    yield along("x1 x1_scale", 0, 0)
    mx = {"x1_scale": 1, "x2_scale": 0} if a.x2_scale is not None and a.x2_scale.ndim > 1 else {}
    yield Way({"x1": 1, "x2": 0} | mx, (1,))
