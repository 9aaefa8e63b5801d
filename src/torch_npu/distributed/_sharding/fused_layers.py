from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule


@rule("npu_ffn")
def _ffn(a: Any) -> Iterator[Way]:
    if not a.expert_tokens and not a.expert_tokens_index:
        yield from (along("x", dim, dim) for dim in range(a.x.ndim - 1))
    if a.weight1.is_floating_point() and a.bias2 is None and not a.activation.endswith("glu"):
        yield Way({"weight1": -1, "bias1": -1, "weight2": -2}, (SUM,))


@rule("npu_mla_prolog_v3")
def _mla_prolog(a: Any) -> Iterator[Way]:
    # By heads, which share the caches.
    if a.weight_uk.shape[0] > 1 and a.token_x.numel() > 0:
        scale_dim = 0 if a.weight_quant_mode == 3 else 1
        heads = {"weight_uq_qr": 1, "weight_uk": 0, "dequant_scale_w_uq_qr": scale_dim}
        yield Way(heads, (-2, -2, 1))
