"""flex_attention against a float64 formula, with the entries that it launches and its memory."""

import itertools
import random

import pytest
import torch
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    and_masks,
    create_block_mask,
    flex_attention,
    or_masks,
)

from tests.compile.support import compiled_with, fresh_compiler, graphs  # noqa: F401
from tests.support import TOLERANCE
from torch_npu._kernels.flex import analysis, attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")
BAND, CHUNKS, FORMULA = (1, 1), (3, 3), (0, 0)  # launches of flash attention in each pass


@pytest.fixture
def small_chunks(monkeypatch):
    """Treat 40 queries as a long sequence of three chunks."""
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 16)
    monkeypatch.setattr(attention, "_MOST_QUERIES", 16)
    monkeypatch.setattr(attention, "_WORTH_A_WAIT", 0)


def causal(b, h, q, k):
    return q >= k


def alibi(score, b, h, q, k):
    return score + torch.exp2(-1.0 - h) * (k - q)


def soft_cap(score, b, h, q, k):
    return 2 * torch.tanh(score / 2)


def lookup(values, dtype=None):
    """Return a function that indexes the values on the device of its indices."""
    on_cpu = torch.as_tensor(values, dtype=dtype)
    on_npu = on_cpu.npu()
    return lambda *index: (on_cpu if index[0].is_cpu else on_npu)[index]


def formula(query, key, value, score_mod, mask_mod, scale):
    """Return the output, the logsumexp and the maximum, in float64 on the CPU."""
    key, value = (x.repeat_interleave(query.size(1) // key.size(1), 1) for x in (key, value))
    scores = query @ key.mT * (scale or query.size(3) ** -0.5)
    indices = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *indices) if score_mod else scores
    scores = scores.where(mask_mod(*indices), -torch.inf) if mask_mod else scores
    is_empty = (scores == -torch.inf).all(-1, keepdim=True)
    safe = scores.masked_fill(is_empty, 0)
    logsumexp = safe.logsumexp(-1).masked_fill(is_empty[..., 0], -torch.inf)
    return safe.softmax(-1).masked_fill(is_empty, 0) @ value, logsumexp, scores.amax(-1).detach()


def flash_launches(profile):
    names = [event.name for event in profile.events() if event.device_type.name != "CPU"]
    return tuple(names.count(f"aclnnFlashAttentionScore{suffix}") for suffix in ("", "Grad"))


def check(
    launches,
    mask_mod=None,
    score_mod=None,
    *,
    attend=flex_attention,
    block_mask=None,
    lengths=(40, 40),
    batches=(2, 2),
    sizes=(16, 16),
    dtype=torch.float32,
    scale=None,
    with_aux=False,
    transposed=False,
    learned=None,
):
    """Compare both passes with the formula. `score_mod(learned)` makes a function, if given."""
    shapes = [(batches[0], 4, lengths[0], sizes[0])]
    shapes += [(batches[1], 2, lengths[1], size) for size in sizes]
    values = [torch.randn(shape, dtype=dtype) for shape in shapes]
    if transposed:
        values = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in values]
    values += [] if learned is None else [learned]
    grads = [torch.randn(*shapes[0][:3], sizes[1], dtype=dtype), torch.randn(shapes[0][:3])]
    if mask_mod and not block_mask:
        block_mask = create_block_mask(mask_mod, batches[0], 4, *lengths, "npu", BLOCK_SIZE=8)

    def on_npu(*args):
        aux = AuxRequest(lse=True, max_scores=True) if with_aux else None
        found = attend(*args, block_mask, scale, enable_gqa=True, return_aux=aux)
        return (found[0], *found[1]) if with_aux else (found,)

    def both_passes(function, move):
        inputs = [move(x).requires_grad_() for x in values]
        modify = score_mod if learned is None else score_mod(inputs[3])
        outputs = function(*inputs[:3], modify)[: 3 if with_aux else 1]
        seeds = [move(grad) for grad, _ in zip(grads, outputs, strict=False)]
        return [*outputs, *torch.autograd.grad(outputs[:2], inputs, seeds)]

    want = both_passes(lambda *args: formula(*args, mask_mod, scale), torch.Tensor.double)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.PrivateUse1]
    ) as profile:
        got = both_passes(on_npu, torch.Tensor.npu)
    limit = TOLERANCE[dtype]
    torch.testing.assert_close([x.cpu().double() for x in got], want, atol=limit, rtol=limit)
    assert got[0].dtype == dtype and got[0].transpose(1, 1 + transposed).is_contiguous()
    assert launches is None or flash_launches(profile) == launches


def documents():
    document = lookup([0] * 7 + [1] * 21 + [2] * 12)
    return lambda b, h, q, k: (document(q) == document(k)) & (q >= k)


def padding():
    length = lookup([35, 9])
    return lambda b, h, q, k: (q < length(b)) & (k < length(b))


def relative_positions():
    table = lookup(torch.randn(4, 80))
    return lambda score, b, h, q, k: (score - table(h, q - k + 40)) / 2


def window(b, h, q, k):
    return (q - k <= 11) & (q >= k)


# Maps a name to a function that returns the launches, the mask_mod and the score_mod.
VARIANTS = {
    "plain": lambda: (BAND,),
    "causal": lambda: (BAND, causal),
    "sliding window": lambda: (BAND, and_masks(causal, lambda b, h, q, k: q - k < 12)),
    "both sides": lambda: (BAND, lambda b, h, q, k: (q - k).abs() <= 5),
    "rows without keys": lambda: (BAND, lambda b, h, q, k: q > k + 3),
    "nothing": lambda: ((0, 0), lambda b, h, q, k: q > k + 100),
    "constant factor": lambda: (BAND, causal, lambda s, b, h, q, k: 3 * s / 2),
    "documents": lambda: (CHUNKS, documents()),
    "padding": lambda: (CHUNKS, padding()),
    "prefix by head": lambda: (CHUNKS, or_masks(causal, lambda b, h, q, k: k < 5 * h)),
    "ALiBi": lambda: (CHUNKS, causal, alibi),
    "relative positions": lambda: (CHUNKS, None, relative_positions()),
    "infinite bias": lambda: (CHUNKS, None, lambda s, b, h, q, k: s + (q > k).float().log()),
    "NaN bias under the mask": lambda: (CHUNKS, causal, lambda s, b, h, q, k: s + (q - k).sqrt()),
    "soft cap": lambda: (FORMULA, padding(), soft_cap),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(variant, small_chunks):
    check(*VARIANTS[variant](), with_aux=True)


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("causal", {"dtype": torch.bfloat16, "transposed": True}),
        ("causal", {"batches": (2, 1), "sizes": (6, 9)}),
        ("documents", {"dtype": torch.float16, "with_aux": True, "scale": 0.1}),
        ("soft cap", {"dtype": torch.bfloat16, "transposed": True, "batches": (2, 1)}),
    ],
    ids=str,
)
def test_operands(variant, settings, small_chunks):
    check(*VARIANTS[variant](), **settings)


@pytest.mark.parametrize("lengths", [(24, 40), (40, 24)], ids=str)
def test_bands_of_rectangles(lengths, small_chunks):
    corner = lengths[1] - lengths[0]
    for mask_mod in (causal, window, lambda b, h, q, k: q + corner >= k):
        check(BAND, mask_mod, lengths=lengths)


def test_a_bias_keeps_its_precision_with_16_bit_operands():
    check(BAND, causal, lambda s, b, h, q, k: s + 1000 + 0.3 * k, dtype=torch.bfloat16)


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_captured_tensors_get_gradients(backend, small_chunks):
    attend = compiled_with(backend, flex_attention, fullgraph=True) if backend else flex_attention

    def learned_bias(table):
        return lambda score, b, h, q, k: score + table[h, q - k + 40] * table[0, 0]

    check((3, 0), causal, learned_bias, learned=torch.randn(4, 80), attend=attend)


@pytest.mark.parametrize("is_read", [False, True])
def test_blocks_override_the_mask_function(is_read, small_chunks, monkeypatch):
    monkeypatch.setattr(attention, "_WORTH_A_WAIT", 0 if is_read else 1 << 30)
    absent, partial, full = range(3)
    causal_kinds = torch.ones(5, 4, dtype=torch.long).tril()
    for row, column, kind in [(3, 1, absent), (0, 3, full), (2, 1, partial)]:
        kinds = causal_kinds.clone()
        kinds[row, column] = kind
        lists = []
        for chosen in (kinds == partial, kinds == full):
            order = chosen.int().argsort(descending=True, stable=True)
            lists += [x.int()[None, None].npu() for x in (chosen.sum(1), order)]
        blocks = BlockMask.from_kv_blocks(*lists, (8, 10), causal)

        def meaning(b, h, q, k, kinds=kinds):
            return (kinds[q // 8, k // 10] == full) | (kinds[q // 8, k // 10] == partial) & (q >= k)

        check(BAND if is_read and kind == partial else CHUNKS, meaning, block_mask=blocks)


def test_backends(small_chunks):
    attend = torch.compile(flex_attention, backend="aot_eager", fullgraph=True)
    check(*VARIANTS["sliding window"](), attend=attend, transposed=True)
    torch.compiler.reset()
    attend = compiled_with("inductor", flex_attention, fullgraph=True)
    check(*VARIANTS["documents"](), alibi, attend=attend, with_aux=True, batches=(2, 1))


def test_dynamic_sizes_and_windows_compile_once(small_chunks):
    attend = compiled_with("inductor", flex_attention, fullgraph=True, dynamic=True)
    for length, width in [(41, 7), (57, 13)]:

        def mask_mod(b, h, q, k):
            return (q >= k) & (q - k < width)  # noqa: B023

        check(BAND, mask_mod, lengths=(length, length), attend=attend, batches=(3, 3), scale=0.3)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


def test_a_replay_follows_new_blocks(small_chunks, graphs):
    attend = compiled_with("npugraph_ex", flex_attention, fullgraph=True)
    for rows in (5, 5, 5, 5, 3):
        graphs.clear()
        blocks = create_block_mask(causal, None, None, 40, 40, "npu", BLOCK_SIZE=8)
        blocks.kv_num_blocks[..., rows:] = blocks.full_kv_num_blocks[..., rows:] = 0

        def meaning(b, h, q, k, rows=rows):
            return (q >= k) & (q < 8 * rows)

        check(None, meaning, block_mask=blocks, attend=attend)
    assert graphs == {"replay": 2}


def test_a_proven_band_is_the_mask():
    generator = random.Random(0)

    def index():
        term = generator.choice(["q - k", "k - q", "-(q - k)", "q", "k", "q + k", "3 - q", "h"])
        return f"({term} + {generator.randint(-4, 4)})"

    def comparison():
        sides = [generator.choice(["", "abs"]) + index(), generator.choice(["k", "q", "2"])]
        generator.shuffle(sides)
        return f"({generator.choice(['<', '<=', '>', '>=', '==', '!=']).join(sides)})"

    def is_band(source):
        function = eval(f"lambda b, h, q, k: {source}")
        band = analysis.band_of(torch.fx.symbolic_trace(function), ())
        if band:
            b, h, q, k = torch.meshgrid(*map(torch.arange, (1, 3, 30, 30)), indexing="ij")
            inside = (k - q >= band.lowest) & (k - q <= band.highest)
            assert torch.equal(function(b, h, q, k), inside), source
        return band is not None

    bands = list(filter(is_band, (comparison() for _ in range(80))))[:7]
    assert len(bands) == 7
    forms = ["{} & {}", "{} | {}", "~{} & {}", "~({} | {})"]
    pairs = itertools.combinations(bands, 2)
    assert sum(is_band(form.format(*pair)) for pair in pairs for form in forms) > 40
    assert not is_band("(q.add_(1), q >= k)[1]")


@pytest.mark.parametrize(
    ("mask_mod", "score_mod"),
    [(causal, None), (causal, alibi), (causal, soft_cap)],
    ids=["band", "chunks", "formula"],
)
def test_memory_is_linear(mask_mod, score_mod, monkeypatch):
    monkeypatch.setattr(attention, "_MOST_QUERIES", 128)

    def peak(length):
        blocks = create_block_mask(mask_mod, None, None, length, length, "npu")
        operands = [torch.randn(1, 4, length, 8, device="npu").requires_grad_() for _ in range(3)]
        torch.npu.reset_peak_memory_stats()
        before = torch.npu.memory_allocated()
        flex_attention(*operands, score_mod, blocks).sum().backward()
        return torch.npu.max_memory_allocated() - before

    short, long = peak(768), peak(1536)
    assert long < 2.2 * short and long < 4 * 1536 * 1536 * 4  # the scores alone


def test_cudas_flash_backend_is_refused():
    x = torch.ones(1, 1, 8, 16, device="npu")
    with pytest.raises(NotImplementedError, match="BACKEND 'FLASH'"):
        flex_attention(x, x, x, kernel_options={"BACKEND": "FLASH"})


@pytest.mark.emulator
def test_what_cann_refuses_runs_the_formula():
    query, key = torch.randn(1, 1, 1, 4), torch.randn(1, 1, (1 << 20) + 1, 4)  # one key too many
    want = formula(query.double(), key.double(), key.double(), None, None, None)[0]
    got = flex_attention(query.npu(), key.npu(), key.npu())
    torch.testing.assert_close(got.cpu().double(), want, atol=1e-3, rtol=1e-3)
