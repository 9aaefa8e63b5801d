from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule

_OF_QUERIES = (
    "query query_rope query_index weights query_dequant_scale sparse_indices out d_out dy "
    "softmax_max softmax_sum softmax_max_index softmax_sum_index block_table "
    "actual_seq_lengths_query actual_seq_lengths_key actual_seq_lengths_kv "
    "actual_seq_qlen actual_seq_kvlen"
)
_OF_KEYS = "key key_rope key_index key_dequant_scale value"


def _by_sequence(a: Any, *results: int) -> Way:
    """Every rank needs the whole of a paged cache."""
    paged = getattr(a, "block_table", None) is not None
    return along(_OF_QUERIES if paged else f"{_OF_QUERIES} {_OF_KEYS}", 0, *results)


@rule(
    "npu_dense_lightning_indexer_softmax_lse",
    "npu_dense_lightning_indexer_grad_kl_loss",
    "npu_sparse_lightning_indexer_grad_kl_loss",
)
def _indexer_training(a: Any) -> Iterator[Way]:
    if a.query_index.ndim == 4 and a.actual_seq_qlen is None and a.actual_seq_klen is None:
        yield _by_sequence(a, 0, 0, 0, SUM)


@rule("npu_lightning_indexer", "npu_lightning_indexer_grad", "npu_quant_lightning_indexer")
def _indexer(a: Any) -> Iterator[Way]:
    if a.query.ndim == 4:
        yield _by_sequence(a, 0, 0, 0)


@rule("npu_sparse_flash_attention", "npu_kv_quant_sparse_flash_attention")
def _attention(a: Any) -> Iterator[Way]:
    if a.query.ndim == 4:
        yield _by_sequence(a, 0, 0, 0)
    yield Way({"query": -2, "query_rope": -2, "sinks": 0}, (-2, -1, -1))


@rule("npu_sparse_flash_attention_grad")
def _attention_grad(a: Any) -> Iterator[Way]:
    if a.query.ndim == 4:
        yield _by_sequence(a, 0, 0, 0, 0, 0)
    by_head = dict.fromkeys(("query", "query_rope", "out", "d_out"), -2)
    yield Way(by_head | {"softmax_max": -1, "softmax_sum": -1}, (-2, SUM, SUM, -2, SUM))
