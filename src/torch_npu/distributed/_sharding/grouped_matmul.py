from collections.abc import Iterator
from typing import Any

import torch

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule


@rule("npu_grouped_matmul", "npu_grouped_matmul.List")
def _grouped_matmul(a: Any) -> Iterator[Way]:
    # Rows cannot be split, since group_list counts them.
    x, weight = a.x[0], a.weight[0]
    if x.numel() == 0:
        return
    if weight.dtype == x.dtype and x.dtype in (torch.float32, torch.float16, torch.bfloat16):
        yield along("weight bias", -1, -1)
        if a.group_type == 2:
            yield along("x", 0, -2)
        elif not a.bias:
            yield Way({"x": -1, "weight": -2}, (SUM,))
    elif weight.dtype == torch.int8 and getattr(a, "weight_dtype", None) is None:
        by_column = all(scale.ndim == weight.ndim - 1 for scale in a.scale or ())
        if by_column:
            yield along("weight bias scale antiquant_scale antiquant_offset", -1, -1)


@rule("npu_grouped_matmul_finalize_routing")
def _finalize_routing(a: Any) -> Iterator[Way]:
    # The card needs 256 columns in each part.
    if a.w_dtype is None and a.w.dtype == torch.int8 and a.w.shape[-1] % 512 == 0:
        yield along("w scale bias shared_input", -1, -1)
