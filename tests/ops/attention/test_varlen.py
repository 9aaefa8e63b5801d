"""torch.nn.attention.varlen, against a float64 formula."""

from itertools import accumulate, pairwise

import pytest
import torch

from tests.support import TOLERANCE

varlen = pytest.importorskip("torch.nn.attention.varlen")
LSE = varlen.AuxRequest(lse=True)


def totals(lengths, device="npu"):
    return torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device=device)


def formula(query, key, value, query_lengths, key_lengths, window=(-1, -1), scale=None):
    """Attention over the whole batch at once, with a mask that keeps the sequences apart."""
    seen = torch.zeros(len(query), len(key), dtype=torch.bool)
    bounds = (pairwise(totals(lengths, "cpu").tolist()) for lengths in (query_lengths, key_lengths))
    for (q0, q1), (k0, k1) in zip(*bounds, strict=True):
        ahead = torch.arange(k0 - k1, 0) - torch.arange(q0 - q1, 0).unsqueeze(1)
        seen[q0:q1, k0:k1] = ((window[0] < 0) | (ahead >= -window[0])) & (
            (window[1] < 0) | (ahead <= window[1])
        )
    group = query.size(1) // key.size(1)
    key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    scores = torch.einsum("qhd,khd->hqk", query, key) * (scale or query.size(2) ** -0.5)
    blind = ~seen.any(1)
    scores = scores.masked_fill(~seen & ~blind.unsqueeze(1), -torch.inf)
    out = torch.einsum("hqk,khd->qhd", scores.softmax(2) * seen, value)
    return out, scores.logsumexp(2).masked_fill(blind, torch.inf)


def operands(queries, keys, dtype=torch.float32, heads=4, key_heads=2):
    shapes = [(queries, heads, 16), (keys, key_heads, 16), (keys, key_heads, 16)]
    return [torch.randn(shape).to(dtype) for shape in shapes]


def assert_close(got, want, dtype=torch.float32):
    assert got.is_npu
    limit = TOLERANCE[dtype]
    torch.testing.assert_close(got.cpu().double(), want, rtol=limit, atol=limit)


def check(tensors, query_lengths, key_lengths, window, scale=None, function=varlen.varlen_attn):
    ours = [t.npu().requires_grad_() for t in tensors]
    exact = [t.double().requires_grad_() for t in tensors]
    lengths = totals(query_lengths), totals(key_lengths), max(query_lengths), max(key_lengths)
    out, lse = function(
        *ours, *lengths, return_aux=LSE, scale=scale, window_size=window, enable_gqa=True
    )
    want, want_lse = formula(*exact, query_lengths, key_lengths, window, scale)
    dtype = tensors[0].dtype
    assert (out.dtype, lse.dtype) == (dtype, torch.float32)
    assert out.stride() == torch.empty_like(ours[0]).stride()
    assert_close(out, want, dtype)
    assert_close(lse, want_lse, dtype)
    grad = torch.randn(out.shape).to(dtype)
    got = torch.autograd.grad(out, ours, grad.npu())
    for pair in zip(got, torch.autograd.grad(want, exact, grad.double()), strict=True):
        assert_close(*pair, dtype)


@pytest.mark.parametrize(
    "window", [(-1, -1), (-1, 0), (3, 0), (2, 3), (-1, 2), (2, -1), (0, 0), (0, 1), (99, 99)]
)
@pytest.mark.parametrize(
    ("query_lengths", "key_lengths", "padding"),
    [
        ([5, 1, 12], [5, 1, 12], 0),
        ([2, 1, 6], [9, 7, 6], 0),
        ([9, 3, 0, 4, 7], [2, 0, 5, 8, 1], 0),
        ([4, 6, 0], [4, 6, 0], 3),
        ([3, 0], [0, 2], 0),
    ],
)
def test_windows_and_lengths(query_lengths, key_lengths, padding, window):
    tensors = operands(sum(query_lengths) + padding, sum(key_lengths) + padding)
    check(tensors, query_lengths, key_lengths, window)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_with_a_scale_and_transposed_operands(dtype):
    tensors = [t.transpose(0, 1).contiguous().transpose(0, 1) for t in operands(40, 40, dtype)]
    check(tensors, [7, 33], [7, 33], (-1, 0), scale=0.1)


def test_more_sequences_than_one_launch_takes():
    lengths = [1] * 2047 + [3, 2]
    check(operands(2052, 2052, heads=1, key_heads=1), lengths, lengths, (-1, 0))


@pytest.mark.parametrize("paged", [False, True])
def test_decoding_from_a_cache_into_a_given_tensor(paged):
    query, key, value = operands(4, 24)
    used = [5, 8, 1]
    if paged:
        table = torch.tensor([[4, 1], [0, 5], [2, -7]], dtype=torch.int32)
        rows = [16, 17, 18, 19, 4, 0, 1, 2, 3, 20, 21, 22, 23, 8]
        cache = [t.view(6, 4, 2, 16).npu() for t in (key, value)]
        options = {"cu_seq_k": None, "block_table": table.npu()}
    else:
        rows = [*range(5), *range(8, 17)]
        cache = key.npu(), value.npu()
        options = {"cu_seq_k": totals([8, 8, 8])}
    out = torch.empty(4, 4, 16, device="npu")
    returned, lse = varlen.varlen_attn_out(
        out,
        query.npu(),
        *cache,
        totals([1, 2, 1]),
        max_q=2,
        max_k=8,
        seqused_k=torch.tensor(used, dtype=torch.int32, device="npu"),
        window_size=(-1, 0),
        enable_gqa=True,
        return_aux=LSE,
        **options,
    )
    want = formula(*(t.double() for t in (query, key[rows], value[rows])), [1, 2, 1], used, (-1, 0))
    assert returned is out
    assert_close(out, want[0])
    assert_close(lse, want[1])


def test_lengths_on_the_cpu():
    tensors = operands(9, 9, key_heads=4)
    ends = totals([4, 5], "cpu")
    out = varlen.varlen_attn(*(t.npu() for t in tensors), ends, ends, 5, 5)
    assert_close(out, formula(*(t.double() for t in tensors), [4, 5], [4, 5])[0])


@pytest.mark.filterwarnings("ignore:A compiled function is not replayed")
def test_a_compiled_call_follows_new_lengths():
    compiled = torch.compile(varlen.varlen_attn, backend="npugraph_ex", fullgraph=True)
    for lengths in ([6, 2, 4], [2, 6, 4], [4, 2, 6], [3, 3, 6]):
        check(operands(12, 12), lengths, lengths, (-1, 0), function=compiled)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_splits": 1}, "does not support num_splits"),
        ({"cu_seq_q": [0, 5, 3]}, "cu_seq_q must hold running totals"),
        ({"cu_seq_k": [0, 4, 9]}, "cu_seq_k must hold running totals from 0 to 8"),
        ({"cu_seq_k": [0, 8]}, "2 sequences, but the keys 1"),
        ({"cu_seq_k": None}, "cu_seq_k must be a vector"),
        ({"seqused_k": [4, 5]}, "seqused_k needs one count"),
        ({"value": [[[1.0] * 8] * 4] * 8}, "key and value the shape"),
    ],
)
def test_refusals(change, message):
    x = torch.randn(8, 4, 16, device="npu")
    given = {"query": x, "key": x, "value": x, "max_q": 4, "max_k": 4}
    given |= {"cu_seq_q": [0, 4, 8], "cu_seq_k": [0, 4, 8]} | change
    given = {k: torch.tensor(v).npu() if isinstance(v, list) else v for k, v in given.items()}
    with pytest.raises(RuntimeError, match=message):
        varlen.varlen_attn(**given)
