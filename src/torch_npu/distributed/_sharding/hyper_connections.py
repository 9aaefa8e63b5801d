from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, by_rows, rule

by_rows("npu_mhc_post", "x h_res h_out h_post", inner=2)
by_rows("npu_mhc_post_backward", "x h_res h_out h_post grad_y", results=4, inner=2)


@rule("npu_mhc_pre")
def _pre(a: Any) -> Iterator[Way]:
    for dim in range(a.x.ndim - 2):
        yield along("x", dim, dim, dim, dim if a.alpha.shape[0] == 3 else None, dim, dim, dim)


@rule("npu_mhc_pre_backward")
def _pre_backward(a: Any) -> Iterator[Way]:
    by_token = "x grad_h_in grad_h_post grad_h_res inv_rms h_mix h_pre h_post grad_x_post"
    return (along(by_token, dim, dim, SUM, SUM, SUM, SUM) for dim in range(a.x.ndim - 2))


@rule("npu_mhc_sinkhorn")
def _sinkhorn(a: Any) -> Iterator[Way]:
    # The order of the kept steps depends on the count of tokens.
    return (along("x", dim, dim) for dim in range(a.x.ndim - 2) if not a.out_flag)
