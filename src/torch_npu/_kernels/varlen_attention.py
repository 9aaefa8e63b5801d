"""The operators behind `torch.nn.attention.varlen`, on CANN's flash attention for packed batches.

CANN takes the lengths on the host, and has no result for a query that sees no key. So each call
reads the lengths, and passes on only the tokens that take part.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_npu.npu.streams import is_current_stream_capturing

_MOST_SEQUENCES = 2048  # in one launch
_MASK_SIZE = 2048  # CANN takes a causal mask of this size in place of every causal or band mask.
_BOTTOM_RIGHT_CAUSAL, _BAND = 3, 4  # values of sparse_mode
_STATISTIC_COPIES = 8  # CANN repeats each softmax's maximum and sum this often.


class _Sequence(NamedTuple):
    """The tokens of one sequence, as positions in the packed queries and keys."""

    queries: range
    keys: range


class _Tokens:
    """Some ranges of a packed tensor's tokens, which one launch reads or writes."""

    def __init__(self, ranges: list[range], device: torch.device) -> None:
        self.ends = list(accumulate(map(len, ranges)))
        self.longest = max(map(len, ranges))
        self.index: slice | Tensor = slice(ranges[0].start, ranges[-1].stop)
        if any(first.stop != second.start for first, second in pairwise(ranges)):
            positions = [torch.arange(r.start, r.stop, device="cpu") for r in ranges]
            self.index = torch.cat(positions).to(device)


class _Launch(NamedTuple):
    queries: _Tokens
    keys: _Tokens
    options: dict[str, Any]  # the arguments that npu_fusion_attention shares with its gradient


def _refuse_given(**is_given: bool) -> None:
    for name, given in is_given.items():
        if given:
            raise NotImplementedError(f"varlen_attn does not support {name} on the NPU")


def _check_operands(query: Tensor, key: Tensor, value: Tensor, paged: bool = False) -> None:
    if not (query.device == key.device == value.device and query.dtype == key.dtype == value.dtype):
        raise RuntimeError("varlen_attn: query, key and value need the same device and dtype")
    fit = query.dim() == 3 and key.dim() == 3 + paged and key.shape == value.shape
    if not fit or key.size(-1) != query.size(-1):
        raise RuntimeError(
            "varlen_attn: query needs the shape [tokens, heads, size], and key and value the shape "
            f"[{'pages, page size' if paged else 'tokens'}, key heads, size], but they have "
            f"{list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )


def _read_integers(name: str, tensor: Tensor | None) -> list[int]:
    if is_current_stream_capturing():
        raise RuntimeError("varlen_attn reads its lengths on the host, so it cannot be captured")
    if tensor is None or tensor.dim() != 1 or tensor.dtype not in (torch.int32, torch.int64):
        raise RuntimeError(f"varlen_attn: {name} must be a vector of int32 or int64")
    return tensor.tolist()


def _read_ranges(name: str, totals: Tensor | None, tokens: int) -> list[range]:
    bounds = _read_integers(name, totals)
    if not bounds or any(a > b for a, b in pairwise([0, *bounds, tokens])):
        raise RuntimeError(f"varlen_attn: {name} must hold running totals from 0 to {tokens}")
    return [range(start, stop) for start, stop in pairwise(bounds)]


def _read_sequences(
    query: Tensor,
    key: Tensor,
    cu_seq_q: Tensor | None,
    cu_seq_k: Tensor | None,
    seqused_k: Tensor | None = None,
    block_table: Tensor | None = None,
) -> list[_Sequence]:
    """With a block table, the keys are numbered as if its rows' pages were laid end to end."""
    queries = _read_ranges("cu_seq_q", cu_seq_q, len(query))
    if block_table is not None:
        if seqused_k is None or block_table.dim() != 2:
            raise RuntimeError("varlen_attn: block_table must be a matrix, and needs seqused_k")
        room = block_table.size(1) * key.size(1)
        keys = [range(row * room, (row + 1) * room) for row in range(len(block_table))]
    elif cu_seq_k is cu_seq_q and len(key) == len(query):
        keys = queries
    else:
        keys = _read_ranges("cu_seq_k", cu_seq_k, len(key))
    if len(keys) != len(queries):
        raise RuntimeError(
            f"varlen_attn: the queries form {len(queries)} sequences, but the keys {len(keys)}"
        )
    if seqused_k is not None:
        used = _read_integers("seqused_k", seqused_k)
        if len(used) != len(keys) or any(not 0 <= n <= len(keys[i]) for i, n in enumerate(used)):
            raise RuntimeError(
                "varlen_attn: seqused_k needs one count for each sequence, of at most its keys"
            )
        keys = [slot[:count] for slot, count in zip(keys, used, strict=True)]
    return list(map(_Sequence, queries, keys))


def _window(causal: bool, left: int | None, right: int | None) -> tuple[int | None, int | None]:
    """Return how many keys a query sees before and after its own position. None is no limit."""
    before, after = (None if size is None or size < 0 else size for size in (left, right))
    return before, 0 if causal else after


def _launches(
    query: Tensor, sequences: list[_Sequence], before: int | None, after: int | None
) -> Iterator[_Launch]:
    if query.numel() == 0:
        return
    sequences = [s for s in sequences if s.queries and s.keys]
    if after is not None:
        # The last query lines up with the last key, so the first queries may see none.
        sequences = [_Sequence(queries[-len(keys) - after :], keys) for queries, keys in sequences]
    if before == after == 0:
        # CANN's gradient refuses a band of one key, so each query becomes a sequence of its own.
        sequences = [
            _Sequence(queries[i : i + 1], keys[-len(queries) :][i : i + 1])
            for queries, keys in sequences
            for i in range(len(queries))
        ]
        before = after = None
    for first in range(0, len(sequences), _MOST_SEQUENCES):
        batch = sequences[first : first + _MOST_SEQUENCES]
        queries = _Tokens([s.queries for s in batch], query.device)
        keys = _Tokens([s.keys for s in batch], query.device)
        options: dict[str, Any] = {
            "head_num": query.size(1),
            "input_layout": "TND",
            "softmax_layout": "TND",
            "actual_seq_qlen": queries.ends,
            "actual_seq_kvlen": keys.ends,
        }
        if before is not None or after is not None:
            mask = query.new_ones(_MASK_SIZE, _MASK_SIZE, dtype=torch.bool).triu_(1)
            options |= {
                "atten_mask": mask,
                "sparse_mode": _BOTTOM_RIGHT_CAUSAL if (before, after) == (None, 0) else _BAND,
                "pre_tockens": keys.longest if before is None else min(before, keys.longest),
                "next_tockens": queries.longest if after is None else min(after, queries.longest),
            }
        yield _Launch(queries, keys, options)


def _read_pages(pool: Tensor, block_table: Tensor, index: slice | Tensor) -> Tensor:
    """Gather tokens from a paged cache. The table's entries for other tokens may hold anything."""
    if isinstance(index, slice):
        index = torch.arange(index.start, index.stop, device=pool.device)
    page_size = pool.size(1)
    return pool[block_table.flatten()[index // page_size], index % page_size]


def _assemble(like: Tensor, parts: list[tuple[_Tokens, Tensor]], fill: float = 0) -> Tensor:
    """Return a tensor laid out as `like`, that holds the parts, and `fill` for other tokens."""
    if len(parts) == 1 and parts[0][1].shape == like.shape and like.is_contiguous():
        return parts[0][1]
    whole = torch.full_like(like, fill)
    for tokens, values in parts:
        whole[tokens.index] = values
    return whole


def _scale(query: Tensor, given: float | None) -> float:
    return float(query.size(-1) ** -0.5) if given is None else given


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,  # CUDA needs these two only to size its launch.
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
    seqused_k: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    block_table: Tensor | None = None,
    num_splits: int | None = None,
) -> tuple[Tensor, ...]:
    _refuse_given(
        dropout_p=dropout_p != 0,
        return_debug_mask=return_debug_mask,
        alibi_slopes=alibi_slopes is not None,
        num_splits=num_splits is not None,  # CANN does not promise the batch invariance of 1.
    )
    _check_operands(query, key, value, paged=block_table is not None)
    sequences = _read_sequences(query, key, cum_seq_q, cum_seq_k, seqused_k, block_table)
    window = _window(is_causal, window_size_left, window_size_right)
    outputs, logsumexps = [], []
    for queries, keys, options in _launches(query, sequences, *window):
        key_and_value = (
            t[keys.index] if block_table is None else _read_pages(t, block_table, keys.index)
            for t in (key, value)
        )
        output, maxima, sums, *_ = torch.ops.npu.npu_fusion_attention(
            query[queries.index], *key_and_value, scale=_scale(query, scale), **options
        )
        outputs.append((queries, output))
        logsumexps.append((queries, sums[..., 0].log().add_(maxima[..., 0])))
    # As on CUDA, a query that sees no key has an output of 0 and a logsumexp of plus infinity.
    lse = _assemble(query.new_empty(query.shape[:2], dtype=torch.float32), logsumexps, torch.inf)
    rng_state, unused = (query.new_empty(shape, dtype=torch.uint64) for shape in ((2,), ()))
    return _assemble(query, outputs), lse.t().contiguous(), rng_state, unused, query.new_empty(0)


def _forward_into(out: Tensor, query: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if (out.shape, out.dtype, out.device) != (query.shape, query.dtype, query.device):
        raise RuntimeError("varlen_attn_out: out needs the shape, dtype and device of query")
    output, lse, *_ = _forward(query, *args, **kwargs)
    out.copy_(output)
    return lse


def _backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor,
    cum_seq_k: Tensor,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    rng_state: Tensor,
    unused: Tensor,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
) -> tuple[Tensor, ...]:
    _refuse_given(dropout_p=dropout_p != 0)
    _check_operands(query, key, value)
    sequences = _read_sequences(query, key, cum_seq_q, cum_seq_k)
    window = _window(is_causal, window_size_left, window_size_right)
    query_grads, key_grads, value_grads = [], [], []
    for queries, keys, options in _launches(query, sequences, *window):
        # CANN's weights are exp(score - maximum) / sum, so the logsumexp and 1 can stand for those.
        lse = logsumexp.t()[queries.index].unsqueeze(2)
        maxima = lse.expand(-1, -1, _STATISTIC_COPIES).contiguous()
        dq, dk, dv, *_ = torch.ops.npu.npu_fusion_attention_grad(
            query[queries.index],
            key[keys.index],
            value[keys.index],
            grad_out[queries.index],
            softmax_max=maxima,
            softmax_sum=torch.ones_like(maxima),
            attention_in=out[queries.index],
            scale_value=_scale(query, scale),
            **options,
        )
        query_grads.append((queries, dq))
        key_grads.append((keys, dk))
        value_grads.append((keys, dv))
    return _assemble(query, query_grads), _assemble(key, key_grads), _assemble(value, value_grads)


KERNELS: dict[str, Callable[..., Any]] = {
    "_flash_attention_forward": _forward,
    "_flash_attention_forward_no_dropout_inplace": _forward_into,
    "_flash_attention_backward": _backward,
}
