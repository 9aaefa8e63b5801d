from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.moe_permute import by_hidden
from torch_npu.distributed._sharding.rules import Way, rule


@rule("npu_moe_init_routing")
def _init_routing(a: Any) -> Iterator[Way]:
    return by_hidden(a, "x")


@rule("npu_moe_init_routing_v2")
def _init_routing_v2(a: Any) -> Iterator[Way]:
    # Otherwise there are scales that depend on the hidden dimension.
    if a.quant_mode == 0 or (a.quant_mode == -1 and (a.scale is None or a.scale.ndim == 1)):
        yield from by_hidden(a, "x")
