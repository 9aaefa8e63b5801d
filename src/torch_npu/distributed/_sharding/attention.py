from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule


@dataclass
class _ByHeads(Way):
    """Keeps each key head in one piece, also where a dimension merges heads and width."""

    key_heads: int = 1

    def fits(self, named: dict[str, Any], results: tuple[Any, ...], parts: int) -> bool:
        whole_heads = self.key_heads == 1 or self.key_heads % parts == 0
        return whole_heads and super().fits(named, results, parts)


def _full_masks(a: Any) -> str:
    return " ".join(n for n in ("pse", "atten_mask") if getattr(getattr(a, n), "ndim", 0) == 4)


@rule(
    "npu_fusion_attention",
    "npu_fusion_attention_v3",
    "npu_fusion_attention_grad",
    "npu_fusion_attention_grad_v3",
)
def _fusion_attention(a: Any) -> Iterator[Way]:
    layout, backward = a.input_layout.upper(), hasattr(a, "dy")
    # A dropout mask is drawn for the whole, and must be the same in the gradient.
    if a.keep_prob < 1 or a.head_num < 1 or not len(layout) == a.query.ndim == a.key.ndim:
        return
    statistics = f"softmax_max softmax_sum {_full_masks(a)}"

    if "B" in layout and not a.prefix:
        dim = layout.index("B")
        dims = along("query key value dy attention_in", dim).arguments
        dims |= along(statistics, 0).arguments
        yield Way(dims, (dim, dim, dim, None, SUM) if backward else (dim, 0, 0))

    # Otherwise TND's statistics, and its flat pse, have no dimension of heads.
    if layout != "TND" or (a.softmax_layout == "TND" and (a.pse is None or a.pse.ndim == 4)):
        dim = layout.find("N") if "N" in layout else 2
        key_heads = a.key.shape[dim] * a.head_num // max(a.query.shape[dim], 1)
        dims = along("query dy attention_in" + " key value" * (key_heads > 1), dim).arguments
        dims |= along(statistics, 1).arguments | {"sink": 0}
        of_keys = dim if key_heads > 1 else SUM
        results = (dim, of_keys, of_keys, None, 0) if backward else (dim, 1, 1)
        yield _ByHeads(dims, results, ("head_num",), key_heads)


@rule("npu_attention_update")
def _attention_update(a: Any) -> Iterator[Way]:
    yield along("lse local_out", 0, 0, 0)


@rule("npu_fused_floyd_attention", "npu_fused_floyd_attention_backward")
def _floyd_attention(a: Any) -> Iterator[Way]:
    operands = "query_ik key_ij value_ij key_jk value_jk atten_mask"
    saved = "grad_output attention_out softmax_max softmax_sum"
    return (along(f"{operands} {saved}", dim, *[dim] * 5) for dim in (0, 1))


@rule("npu_block_sparse_attention", "npu_block_sparse_attention_backward")
def _block_sparse_attention(a: Any) -> Iterator[Way]:
    names = "query key value block_sparse_mask d_out attention_out softmax_lse"
    if a.q_input_layout == "BNSD" and not a.actual_seq_lengths:
        yield along(names, 0, 0, 0, 0)
    dims = along(names, 1).arguments
    if a.num_key_value_heads > 1:
        yield Way(dims, (1, 1, 1), ("num_key_value_heads",))
    else:
        yield Way(dims, (1, SUM, SUM) if hasattr(a, "d_out") else (1, 1))
