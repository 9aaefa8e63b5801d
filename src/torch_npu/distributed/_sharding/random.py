"""Sharding rules for top-k and top-p sampling."""

from torch_npu.distributed._sharding.rules import shard_rows

shard_rows("npu_top_k_top_p", "logits p k")
shard_rows("_npu_top_k_top_p_filter", "logits top_k top_p q min_ps", outputs=4)
