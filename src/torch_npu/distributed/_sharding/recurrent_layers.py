from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule

_BY_HEAD = "query key value state initial_state beta g gk"


@rule(
    "npu_recurrent_gated_delta_rule",
    "npu_recurrent_gated_delta_rule_functional",
    "npu_chunk_gated_delta_rule",
)
def _delta_rule(a: Any) -> Iterator[Way]:
    yield along(_BY_HEAD, 1, 1, 1)


@rule("npu_masked_causal_conv1d", "npu_masked_causal_conv1d_backward")
def _masked_convolution(a: Any) -> Iterator[Way]:
    yield Way({"grad_output": 1, "input": 1, "mask": 0}, (1, SUM))
    yield along("grad_output input weight", -1, -1, -1)


@rule("npu_fused_causal_conv1d", "npu_fused_causal_conv1d_v2")
def _cached_convolution(a: Any) -> Iterator[Way]:
    yield along("x weight conv_states", -1, -1)
