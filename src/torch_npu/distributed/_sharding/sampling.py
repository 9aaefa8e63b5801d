from torch_npu.distributed._sharding.rules import by_rows

by_rows("npu_top_k_top_p", "logits p k")
by_rows("_npu_top_k_top_p_filter", "logits top_k top_p q min_ps", results=4)
