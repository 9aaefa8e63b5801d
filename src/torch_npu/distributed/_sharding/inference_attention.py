from collections.abc import Iterator
from typing import Any

import torch

from torch_npu.distributed._sharding.rules import Way, along, rule

_OF_QUERIES = ("query", "query_rope")
_OF_KEYS = ("key", "value", "key_rope")


def _head_dim(layout: str) -> int:
    return layout.replace("H", "N").find("N")


@rule(
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_prompt_flash_attention",
    "npu_incre_flash_attention",
)
def _attention(a: Any) -> Iterator[Way]:
    given = {name: value for name, value in vars(a).items() if value is not None}
    tensors = {name for name, value in given.items() if isinstance(value, torch.Tensor)}
    known = {*_OF_QUERIES, *_OF_KEYS, "atten_mask", "pse_shift", "block_table", "learnable_sink"}
    layout, result = a.input_layout.split("_")[0], a.input_layout.split("_")[-1]
    if not tensors <= known or not {layout, result} <= {
        "BSH",
        "BSND",
        "BNSD",
        "NBSD",
        "TND",
        "NTD",
    }:
        return
    paged = "block_table" in tensors

    keys = (2 if a.key.ndim == 3 else 1) if paged else _head_dim(layout)
    dims = dict.fromkeys(_OF_QUERIES, _head_dim(layout)) | {"pse_shift": 1, "learnable_sink": 0}
    counts: tuple[str, ...] = ("num_heads", "num_query_heads")
    if a.num_key_value_heads != 1:  # else all ranks share the one head
        dims |= dict.fromkeys(_OF_KEYS, keys)
        counts += ("num_key_value_heads",)
    yield Way(dims, (_head_dim(result), 1), counts)

    # Lengths are lists on the host, which stay whole.
    same_lengths = all(len(value) <= 1 for name, value in given.items() if "actual_seq" in name)
    spare_rows = paged and a.block_table.shape[0] != a.query.shape[0]
    if layout[0] == "B" and same_lengths and not spare_rows and given.get("sparse_mode") != 9:
        names = [*_OF_QUERIES, "pse_shift", *(["block_table"] if paged else _OF_KEYS)]
        mask = given.get("atten_mask")
        if mask is not None and mask.ndim == 2 and a.query.shape[layout.find("S")] == 1:
            return  # its first dimension may be the batch or the queries
        if mask is not None and mask.ndim > 2:
            names.append("atten_mask")
        yield along(" ".join(names), 0, result.find("B"), 0)


@rule(
    "_npu_flash_attention",
    "_npu_flash_attention_unpad",
    "_npu_paged_attention",
    "_npu_paged_attention_mla",
)
def _by_heads(a: Any) -> Iterator[Way]:
    dims = {"query": 1, "out": 1}
    if a.num_kv_heads == 1:
        yield Way(dims, divided=("num_heads",))
    else:
        dims |= {"key": 1, "value": 1, "key_cache": 2, "value_cache": 2}
        yield Way(dims, divided=("num_heads", "num_kv_heads"))
