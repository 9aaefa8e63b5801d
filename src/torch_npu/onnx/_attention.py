"""Formulas of the attention operators. They hold all scores, as [batch, heads, queries, keys]."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_npu.onnx._formulas import fixed, formula, positions, require

_LOWEST, _LARGEST = torch.finfo(torch.float32).min, torch.finfo(torch.float32).max
_UNLIMITED = (1 << 31) - 1
_STATISTIC_COPIES = 8
_COMPRESSED_MASK = [2048, 2048]
_DEFAULT, _WHOLE_MASK, _TOP_LEFT_CAUSAL, _BOTTOM_RIGHT_CAUSAL, _BAND = range(5)  # sparse_mode
_Lengths = Sequence[Any] | None


def _unpacked(x: Tensor, layout: str, heads: Any, width: Any = -1) -> Tensor:
    """Return [B, N, S, D] in float32. The letter H stands for N and D together, and T for S."""
    if layout.endswith("H"):
        x = x.reshape(x.size(0), x.size(1), heads, width)
    letters = layout.replace("H", "ND").replace("T", "S")
    if "B" not in letters:
        x, letters = x.unsqueeze(0), "B" + letters
    return x.float().permute([letters.index(letter) for letter in "BNSD"])


def _packed(x: Tensor, layout: str) -> Tensor:
    letters = layout.replace("H", "ND").replace("T", "S")
    x = x.permute(["BNSD".index(letter) for letter in letters.rjust(4, "B")])
    x = x.flatten(2) if layout.endswith("H") else x
    return x[0] if len(letters) == 3 else x


class _Tokens(NamedTuple):
    """Where each query or key lies. The members broadcast to [B, 1, 1, tokens]."""

    offset: Tensor  # counted from the start of its sequence
    length: Any  # of its sequence
    sequence: Tensor | None = None  # if the sequences are packed


def _tokens(x: Tensor, lengths: _Lengths, are_ends: bool) -> _Tokens:
    index = positions(x.size(2), x).reshape(1, 1, 1, -1)
    if not lengths:
        return _Tokens(index, x.size(2))
    # Ends may finish with zeros, for unused sequences.
    numbers = list(accumulate(lengths, torch.sym_max)) if are_ends else lengths
    given = torch.cat([positions(1, x) + n for n in numbers])
    if not are_ends:
        return _Tokens(index, given.reshape(-1, 1, 1, 1))
    zero = torch.zeros_like(given[:1])
    starts = torch.cat([zero, given])
    sizes = torch.cat([given - starts[:-1], zero])  # Tokens in no sequence get the length 0.
    sequence = (index.unsqueeze(4) >= given).long().sum(4)
    return _Tokens(index - starts[sequence], sizes[sequence], sequence)


def _unseen(
    queries: _Tokens, keys: _Tokens, mode: int, before: int, after: int, is_padded: bool
) -> Tensor | None:
    """Return the scores that lie outside their sequence or the band of the sparse mode."""
    rows = queries.offset.transpose(2, 3)
    reasons: list[Tensor] = []
    count = queries.length
    count = count.transpose(2, 3) if isinstance(count, Tensor) and count.ndim else count
    if queries.sequence is not None and keys.sequence is not None:
        reasons.append(queries.sequence.transpose(2, 3).ne(keys.sequence))
    if is_padded:
        reasons.append((rows >= count) | (keys.offset >= keys.length))
    lead = keys.offset - rows
    if mode in (_BOTTOM_RIGHT_CAUSAL, _BAND):
        lead = lead + count - keys.length
    if mode in (_TOP_LEFT_CAUSAL, _BOTTOM_RIGHT_CAUSAL):
        before, after = _UNLIMITED, 0
    if mode != _WHOLE_MASK:
        reasons += [lead < -before] if before < _UNLIMITED else []
        reasons += [lead > after] if after < _UNLIMITED else []
    return reduce(torch.logical_or, reasons) if reasons else None


class _Softmax(NamedTuple):
    out: Tensor
    maxima: Tensor  # [B, N, S, 1]
    sums: Tensor
    is_empty: Tensor  # whether the query's output is zeroed because it sees no key


def _attend(
    scores: Tensor,
    value: Tensor,
    mask: Tensor | None,
    unseen: Tensor | None,
    zeroes_masked_rows: bool,
    sink: Tensor | None,
) -> _Softmax:
    """As in CANN, a masked score is finite, so that a row of them gives the mean of the values."""
    scores = scores if mask is None else scores.masked_fill(mask.bool(), _LOWEST)
    scores = scores if unseen is None else scores.masked_fill(unseen, -torch.inf)
    if sink is not None:
        sinks = sink.float().reshape(-1, 1, 1).expand_as(scores[..., :1])
        scores = torch.cat([scores, sinks], 3)
    maxima = scores.amax(3, True)
    is_empty = maxima <= _LOWEST if zeroes_masked_rows else maxima < _LOWEST
    weights = scores.softmax(3)
    out = _matmul(weights if sink is None else weights[..., :-1], value)
    if mask is not None or unseen is not None:
        out = out.masked_fill(is_empty, 0)
    return _Softmax(out, maxima, (scores - maxima).exp().sum(3, True), is_empty)


def _matmul(by_query: Tensor, by_key: Tensor) -> Tensor:
    """Multiply each query head by the key head that it shares with its neighbours."""
    batch, heads, queries, width = by_query.shape
    grouped = by_query.reshape(batch, by_key.size(1), -1, queries, width)
    return (grouped @ by_key.unsqueeze(2)).reshape(batch, heads, queries, by_key.size(3))


def _by_sequence_and_head(statistic: Tensor, tokens: _Tokens) -> Tensor:
    """Reorder a packed batch's [1, N, T, 1] as CANN does by default, under the shape [T, N, 1]."""
    heads, index = statistic.size(1), tokens.offset.reshape(-1, 1)
    length = tokens.length.reshape(-1, 1).clamp(min=1)
    place = index * heads + positions(heads, index)
    head = place // length % heads
    token = positions(index.size(0), index).unsqueeze(1) - index + place % length
    return statistic.flatten()[head * index.size(0) + token].unsqueeze(2)


@formula("npu_fusion_attention", ignores=("gen_mask_parallel", "sync", "seed", "offset"))
def fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None,
    atten_mask: Tensor | None,
    scale: float,
    pre_tockens: int,
    next_tockens: int,
    inner_precise: int,
    sparse_mode: int,
    softmax_layout: str,
    sink: Tensor | None,
    actual_seq_qlen: _Lengths = None,
    actual_seq_kvlen: _Lengths = None,
) -> tuple[Any, ...]:
    layout, dtype = input_layout.upper(), query.dtype
    is_packed = layout == "TND"
    require(sparse_mode <= _BAND, f"sparse_mode={sparse_mode}")
    require(not is_packed or bool(actual_seq_qlen), "the layout TND without lists of lengths")
    query = _unpacked(query, layout, head_num)
    key = _unpacked(key, layout, -1, query.size(3))
    value = _unpacked(value, layout, key.size(1))
    scores = _matmul(query, key.transpose(2, 3))
    if pse is not None:
        require(not is_packed, "pse in the layout TND")
        is_compressed = fixed(pse.size(2)) == 1024 and fixed(query.size(2)) != 1024
        require(not is_compressed, "a pse of only the last 1024 rows")
        scores = scores + pse.float()
    queries = _tokens(query, actual_seq_qlen, is_packed)
    keys = _tokens(key, actual_seq_kvlen, is_packed)
    mode = _WHOLE_MASK if atten_mask is None else sparse_mode
    mask = atten_mask if mode <= _WHOLE_MASK else None
    if mask is not None and is_packed:
        # Tokens that are in no sequence may lie beyond the mask.
        mask = mask[queries.offset.flatten() % mask.size(0)][
            :, keys.offset.flatten() % mask.size(1)
        ]
    unseen = _unseen(queries, keys, mode, pre_tockens, next_tockens, is_packed)
    found = _attend(scores * scale, value, mask, unseen, inner_precise == 2, sink)
    statistics = []
    for statistic, fill in ((found.maxima, _LOWEST), (found.sums, _LARGEST)):
        rows = statistic.masked_fill(found.is_empty, fill)
        if is_packed:
            rows = rows.masked_fill((queries.length == 0).transpose(2, 3), 0)
            rows = _packed(rows, "TND") if softmax_layout else _by_sequence_and_head(rows, queries)
        statistics.append(rows.expand(*[-1] * (rows.ndim - 1), _STATISTIC_COPIES))
    # The rest describe dropout, of which there is none.
    return _packed(found.out, layout).to(dtype), *statistics, query[0, 0, 0, :0].to(dtype), 0, 0, 0


def _paged(cache: Tensor, block_table: Tensor, heads: int) -> Tensor:
    """Gather each sequence's blocks. The table's unused entries may hold anything."""
    require(cache.ndim < 5, "a paged cache of 5 dimensions")
    blocks = _unpacked(cache, "BSH" if cache.ndim == 3 else "BNSD", heads)
    table = block_table.long().clamp(min=0) % cache.size(0)
    return blocks[table].transpose(1, 2).flatten(2, 3)


@formula(
    "npu_fused_infer_attention_score_v2",
    ignores=("block_size",),
    actual_seq_qlen="actual_seq_lengths",
    actual_seq_kvlen="actual_seq_lengths_kv",
    num_query_heads="num_heads",
    softmax_scale="scale",
    return_softmax_lse="softmax_lse_flag",
)
@formula("npu_fused_infer_attention_score", ignores=("block_size",))
def infer_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    pse_shift: Tensor | None,
    atten_mask: Tensor | None,
    num_heads: int,
    num_key_value_heads: int,
    scale: float,
    input_layout: str,
    actual_seq_lengths: _Lengths = None,
    actual_seq_lengths_kv: _Lengths = None,
    block_table: Tensor | None = None,
    learnable_sink: Tensor | None = None,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    sparse_mode: int = _DEFAULT,
    inner_precise: int = 0,
    softmax_lse_flag: bool = False,
    may_decode: bool = True,
) -> tuple[Tensor, Tensor]:
    layout, dtype = input_layout.split("_")[0], query.dtype
    is_packed, key_heads = "T" in layout, num_key_value_heads or num_heads
    require(query.itemsize > 1 and key.dtype == dtype, "a quantized query or key")
    require(sparse_mode <= _BAND, f"sparse_mode={sparse_mode}")
    require(not is_packed or block_table is None, f"block_table in the layout {layout}")
    require(not is_packed or pse_shift is None, f"pse_shift in the layout {layout}")
    query = _unpacked(query, layout, num_heads)
    key, value = (
        _unpacked(x, layout, key_heads)
        if block_table is None
        else _paged(x, block_table, key_heads)
        for x in (key, value)
    )
    require(fixed(key.size(2)) != 0, "an empty key")
    batch = query.size(0)
    key, value = key[:batch], value[:batch]
    decodes = may_decode and not is_packed and fixed(query.size(2)) == 1
    query_lengths = None if decodes else actual_seq_lengths
    queries = _tokens(query, query_lengths, is_packed)
    keys = _tokens(key, actual_seq_lengths_kv, is_packed)
    if actual_seq_lengths_kv:  # The unused part of a cache may hold NaN.
        value = value.masked_fill((keys.offset >= keys.length).transpose(2, 3), 0)

    def cropped(x: Tensor) -> Tensor:
        return x[:batch, :, : query.size(2), : key.size(2)]

    scores = _matmul(query, key.transpose(2, 3)) * scale
    scores = scores if pse_shift is None else scores + cropped(pse_shift).float()
    mode, mask = _WHOLE_MASK, None
    if atten_mask is not None:
        is_compressed = list(map(fixed, atten_mask.shape[-2:])) == _COMPRESSED_MASK
        mode = sparse_mode if not decodes or (is_compressed and sparse_mode) else _WHOLE_MASK
    if atten_mask is not None and mode <= _WHOLE_MASK:
        require(not is_packed, f"a whole atten_mask in the layout {layout}")
        mask = atten_mask.unsqueeze(int(decodes)) if atten_mask.ndim == 2 else atten_mask
        mask = cropped(mask.unsqueeze(1) if mask.ndim == 3 else mask)
    is_padded = bool(query_lengths or actual_seq_lengths_kv)
    unseen = _unseen(queries, keys, mode, pre_tokens, next_tokens, is_padded)
    found = _attend(scores, value, mask, unseen, inner_precise >= 2, learnable_sink)
    out = _packed(found.out, input_layout.split("_")[-1]).to(dtype)
    if not softmax_lse_flag:
        return out, query[0, 0, 0, :0]
    lse = (found.maxima + found.sums.log()).masked_fill(found.is_empty, torch.inf)
    return out, _packed(lse, "TND" if is_packed else "BNSD")


@formula("npu_prompt_flash_attention")
def prompt_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    pse_shift: Tensor | None,
    atten_mask: Tensor | None,
    num_heads: int,
    num_key_value_heads: int,
    scale_value: float,
    input_layout: str,
    actual_seq_lengths: _Lengths,
    actual_seq_lengths_kv: _Lengths,
    pre_tokens: int,
    next_tokens: int,
    sparse_mode: int,
) -> Tensor:
    return infer_attention(
        *(query, key, value, pse_shift, atten_mask, num_heads, num_key_value_heads),
        *(scale_value, input_layout, actual_seq_lengths, actual_seq_lengths_kv),
        pre_tokens=pre_tokens,
        next_tokens=next_tokens,
        sparse_mode=sparse_mode % 10,  # 10 to 14 are the same modes in high precision.
        may_decode=False,
    )[0]


@formula("npu_incre_flash_attention", ignores=("block_size", "inner_precise"))
def incremental_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    pse_shift: Tensor | None,
    atten_mask: Tensor | None,
    num_heads: int,
    num_key_value_heads: int,
    scale_value: float,
    input_layout: str,
    actual_seq_lengths: _Lengths,
    block_table: Tensor | None,
) -> Tensor:
    return infer_attention(
        *(query, key, value, pse_shift, atten_mask, num_heads, num_key_value_heads),
        *(scale_value, input_layout),
        actual_seq_lengths_kv=actual_seq_lengths,
        block_table=block_table,
    )[0]
