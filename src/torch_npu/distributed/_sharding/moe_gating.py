from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import Way, along, by_rows, rule

by_rows("npu_moe_gating_top_k", "x input_ids", results=3)


@rule("npu_moe_update_expert")
def _update_expert(a: Any) -> Iterator[Way]:
    if a.balance_mode == 0:  # the other mode goes by a token's position
        yield along("expert_ids expert_scales active_mask", 0, 0, 0)
