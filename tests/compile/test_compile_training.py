"""The portable level's fused operators in training, against float64 on the CPU."""

import collections
import copy
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from transformers.models.llama.modeling_llama import rotate_half

import torchair
from tests.compile.support import compiled_with, fresh_compiler, graphs, llama, loss_and_gradients  # noqa: F401
from tests.support import assert_matches, on_npu, with_gradients

NORM = {"RmsNorm": 1, "RmsNormGrad": 1}
SWIGLU = {"SwiGlu": 1, "SwiGluGrad": 1}
ROTARY = {"RotaryPositionEmbedding": 2}
SOFTMAX = {"ScaledMaskedSoftmax": 1, "ScaledMaskedSoftmaxBackward": 1}
SOFTMAX_BACKWARD = {"ScaledMaskedSoftmaxBackward": 1}
LOSS = {"CrossEntropyLoss": 1, "CrossEntropyLossGrad": 1}
DROPOUT = {"DropoutGenMaskV2": 1, "DropoutDoMask": 2}
FUSED = {
    *NORM,
    *SWIGLU,
    *ROTARY,
    *SOFTMAX,
    *LOSS,
    *DROPOUT,
    "AddRmsNorm",
    "GeluV2",
    "GeluBackwardV2",
}
IS_310P = "310P" in torch.npu.get_device_name()
NARROW = torch.float16 if IS_310P else torch.bfloat16


def compiled(function, dynamic=None, **options):
    options |= {"force_eager": True}
    return torch.compile(
        function, backend="npugraph_ex", fullgraph=True, dynamic=dynamic, options=options
    )


def launched(function, *args):
    """Return the function's result, and how often it launched each aclnn entry."""
    with torch.profiler.profile() as recorder:
        result = function(*args)
        torch.npu.synchronize()
    names = [event.name for event in recorder.events() if event.device_type.name != "CPU"]
    return result, collections.Counter(name[5:] for name in names if name.startswith("aclnn"))


def fused_among(entries):
    return {name: count for name, count in entries.items() if name in FUSED}


def assert_fused(found, entries):
    """The 310P lacks some entries, and runs others only for some shapes."""
    fused = fused_among(found)
    assert fused.items() <= entries.items() if IS_310P else fused == entries


def assert_as_exact(got, eager, exact):
    """Assert eager mode's dtypes and NaNs, and an error that is no larger but for chance."""
    for ours, theirs, want in zip(got, eager, exact, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if IS_310P:  # It saturates, and has no NaN.
            want = want.where(~want.isnan(), theirs.cpu())
        assert torch.equal(ours.isnan().cpu(), want.isnan())
        errors = [(x.cpu().double() - want).nan_to_num().norm() for x in (ours, theirs)]
        rounding = max(torch.finfo(ours.dtype).eps / 4, 2e-7) * want.nan_to_num().norm()
        assert errors[0] <= 1.25 * errors[1] + rounding


def check(function, inputs, entries, run=None):
    wide = [
        x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
        for x in inputs
    ]
    eager = with_gradients(function, on_npu(inputs), {})
    run = run or compiled(function)
    with_gradients(run, on_npu(inputs), {})
    got, found = launched(with_gradients, run, on_npu(inputs), {})
    assert_as_exact(got, eager, with_gradients(function, wide, {}))
    assert got[0].stride() == eager[0].stride()
    assert_fused(found, entries)
    return found


def randn(*shape, dtype=NARROW, grad=True):
    return torch.randn(shape).to(dtype).requires_grad_(grad)


randn32 = partial(randn, dtype=torch.float32)


def widened(x):
    return x.clone() if x.dtype == torch.float64 else x.float()


def normalized(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)


def llama_norm(x, gamma):
    return gamma * normalized(widened(x)).to(x.dtype)


def gemma_norm(x, gamma):
    return (normalized(widened(x)) * (1 + widened(gamma))).type_as(x)


def divided_norm(x, gamma):
    return x.div(torch.sqrt(1e-5 + torch.mean(x * x, dim=2, keepdim=True))).mul(gamma)


def norm_and_variance(x, gamma):
    variance = x.pow(2).mean(-1, keepdim=True)
    return gamma * (x * torch.rsqrt(variance + 1e-5)), variance


def norm_with_a_constant_variance(x):
    with torch.no_grad():
        variance = x.pow(2).mean(-1, keepdim=True)
    return x * torch.rsqrt(variance + 1e-5)


def norm_then_update(x, gamma):
    hidden = x * 2
    hidden += llama_norm(hidden, gamma)
    return hidden


def update_within_norm(x):
    hidden = x * 2
    rstd = torch.rsqrt(widened(hidden).pow(2).mean(-1, keepdim=True) + 1e-5)
    hidden.add_(1)
    return widened(hidden) * rstd


def mlp(x, gate, up):
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def gelu(x):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))


def rotary(x, cos, sin):
    x = x.transpose(1, 2)
    return x * cos + rotate_half(x) * sin


def interleaved_rotary(x, cos, sin):
    return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2) * sin


def rotary_by_halves(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos + second * sin, first * (-sin) + second * cos], 3)


def softmax(x, mask, fill=-math.inf):
    return F.softmax((x * 0.25).masked_fill(mask, fill), dim=-1)


def scores(columns=8, low=-30000):
    """Return scores and a mask. One row is wholly masked, and one is far below CANN's -10000."""
    x, mask = torch.randn(2, 2, 4, columns), torch.rand(2, 1, 4, columns) < 0.4
    mask[0, 0, 0], mask[0, 0, 1, :2] = True, torch.tensor([True, False])
    x[0, 0, 1] = 4 * low
    return [x.requires_grad_(), mask]


def classes(*targets, dtype=torch.float32):
    return [randn(len(targets), 9, dtype=dtype), torch.tensor(targets, dtype=torch.int64)]


def angles(*shape, grad=False):
    return [randn32(*shape, grad=grad), randn32(*shape, grad=grad)]


def rows():
    return [randn(2, 5, 32), randn(32)]


CASES = {
    "Llama's norm": (llama_norm, rows, NORM),
    "Gemma's norm": (gemma_norm, rows, NORM),
    "torch's norm": (lambda x, g: F.rms_norm(x, (32,), g, 1e-5), rows, NORM),
    "a norm that divides": (divided_norm, rows, NORM),
    "a norm without gamma": (lambda x: F.rms_norm(x, (32,), eps=1e-5), lambda: rows()[:1], NORM),
    "a float32 gamma": (llama_norm, lambda: [randn(5, 32), randn32(32)], NORM),
    "a transposed norm": (lambda x, g: llama_norm(x.transpose(0, 1), g), rows, NORM),
    "a residual": (
        lambda x, g, y: (llama_norm(total := x + y, g), total * 2),
        lambda: [*rows(), randn(2, 5, 32)],
        {"AddRmsNorm": 1, "RmsNormGrad": 1},
    ),
    "a norm's input is updated": (norm_then_update, rows, NORM),
    "a norm's variance is returned": (norm_and_variance, rows, {}),
    "a norm's variance is constant": (norm_with_a_constant_variance, lambda: rows()[:1], {}),
    "an update within a norm": (update_within_norm, lambda: rows()[:1], {}),
    "SwiGLU of halves": (lambda x: F.silu(x[:, :8]) * x[:, 8:], lambda: [randn(6, 16)], SWIGLU),
    "SwiGLU of projections": (mlp, lambda: [randn(2, 5, 8), randn(16, 8), randn(16, 8)], SWIGLU),
    "a broadcast gate": (lambda x, g: F.silu(g) * x, rows, {}),
    "GPT-2's GELU": (gelu, lambda: rows()[:1], {"GeluV2": 1, "GeluBackwardV2": 1}),
    "rotary": (rotary, lambda: [randn(2, 5, 3, 32), *angles(5, 32)], ROTARY),
    "learned angles": (rotary, lambda: [randn(2, 5, 3, 32), *angles(5, 32, grad=True)], ROTARY),
    "rotary that CANN refuses": (rotary, lambda: [randn(2, 2, 2, 1040), *angles(2, 1040)], {}),
    "interleaved rotary": (
        interleaved_rotary,
        lambda: [randn(2, 5, 3, 32), *angles(5, 1, 32, grad=True)],
        ROTARY,
    ),
    "rotary by halves": (
        rotary_by_halves,
        lambda: [randn(2, 5, 3, 32), *angles(1, 5, 1, 16, grad=True)],
        ROTARY,
    ),
    "softmax": (softmax, scores, SOFTMAX),
    "Megatron's softmax": (partial(softmax, fill=-10000.0), scores, SOFTMAX),
    "a finite fill": (partial(softmax, fill=-1e30), scores, SOFTMAX_BACKWARD),
    "softmax of kept scores": (
        lambda x, keep: torch.where(keep[0, 0, 1], x[1] / 4, -math.inf).softmax(2),
        scores,
        SOFTMAX,
    ),
    "softmax that CANN refuses": (softmax, partial(scores, 8200), {}),
    "cross entropy": (F.cross_entropy, partial(classes, 1, -100, 8, 0), LOSS),
    "all targets are ignored": (F.cross_entropy, partial(classes, -100, -100), LOSS),
    "a loss for each row": (
        lambda x, t: F.nll_loss(x.log_softmax(-1), t, ignore_index=3, reduction="none"),
        partial(classes, 1, 3, 8, 0, dtype=NARROW),
        LOSS,
    ),
    "label smoothing": (partial(F.cross_entropy, label_smoothing=0.1), partial(classes, 1, 2), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_both_passes(name):
    function, make_inputs, entries = CASES[name]
    check(function, make_inputs(), entries)


def test_projections_write_swiglus_input_in_place():
    assert "Cat" not in check(mlp, CASES["SwiGLU of projections"][1](), SWIGLU)


def test_the_pass_can_be_turned_off():
    check(llama_norm, rows(), {}, compiled(llama_norm, pattern_fusion_pass=False))


def test_an_input_of_a_norm_may_change_before_the_backward_pass():
    x, gamma = on_npu(rows())
    gradients = []
    for function in (llama_norm, compiled(llama_norm)):
        y = function(hidden := x * 1, gamma)
        hidden += 1
        gradients.append(torch.autograd.grad(y.float().square().sum(), x)[0])
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.1)


def test_a_fill_that_overflows():
    x, keep = on_npu([randn(4, 8, dtype=torch.float16), torch.eye(4, 8).bool()])
    run = compiled(lambda x, keep: torch.where(keep, x, -1e9).softmax(-1))
    assert torch.equal(run(x, keep), keep.half())


@pytest.mark.parametrize(
    ("formula", "make_inputs", "entries"),
    [
        (llama_norm, lambda: [randn32(5, 32, grad=False), randn32(32)], NORM),
        (lambda x: normalized(x.to(x.dtype, copy=True)), lambda: [randn32(5, 32)], NORM),
        (
            rotary,
            lambda: [randn32(2, 5, 3, 32, grad=False), randn32(5, 32, grad=False), randn32(5, 32)],
            {"RotaryPositionEmbedding": 1},
        ),
    ],
)
def test_inputs_that_a_formula_does_not_save_may_be_modified(formula, make_inputs, entries):
    def then_update(*inputs):
        copies = [x * 1 for x in inputs]
        return formula(*copies), *(x.add_(1) for x in copies)

    check(then_update, make_inputs(), entries)


def test_the_backward_pass_may_run_twice():
    x, gamma = on_npu(rows())
    loss = compiled(lambda x, gamma: llama_norm(x * 2, gamma).sin().sum())(x, gamma)
    first = torch.autograd.grad(loss, x, retain_graph=True)
    assert torch.equal(*first, *torch.autograd.grad(loss, x))


def test_inductors_portable_level_and_the_cache(graphs):
    def block(x, mask, gamma, target):
        return F.cross_entropy(llama_norm(softmax(x, mask), gamma).flatten(0, 2), target)

    inputs = [
        randn32(2, 2, 4, 8),
        torch.ones(4, 8).triu(1).bool(),
        randn32(8),
        torch.arange(16) % 8,
    ]
    want = with_gradients(block, inputs, {})
    for _ in range(2):
        torch.compiler.reset()
        run = compiled_with("dvm", block)
        got, entries = launched(with_gradients, run, on_npu(inputs), {})
        assert_fused(entries, NORM | SOFTMAX | LOSS)
        assert_matches(got, want)
    assert torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"] >= 1
    for _ in range(2):
        assert_matches(with_gradients(run, on_npu(inputs), {}), want)
    assert graphs["replay"] == 4


def test_dynamic_shapes():
    constants = torch.nn.RMSNorm(32, eps=1e-5)

    def block(x, gamma, cos, sin, target):
        x = gamma * (x * torch.rsqrt(x.square().mean(-1, True) + constants.eps))
        x = rotary(x, cos, sin).transpose(1, 2)
        gate, up = x.chunk(2, -1)
        return F.cross_entropy((F.silu(gate) * up).flatten(0, 2), target)

    run = compiled(block, dynamic=True)
    for length in (5, 7):
        target = torch.randint(16, (6 * length,))
        inputs = [randn32(2, length, 3, 32), randn32(32), *angles(length, 32), target]
        check(block, inputs, NORM | ROTARY | SWIGLU | LOSS, run)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize("checkpoints", [False, True])
@torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True)
def test_llama_under_autocast(checkpoints):
    model, tokens = llama(), torch.randint(64, (2, 16))
    exact = loss_and_gradients(wide := copy.deepcopy(model).double(), wide, tokens)
    if checkpoints:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    model.npu()

    def step(run):
        return loss_and_gradients(model, torch.autocast("npu", NARROW)(run), tokens.npu())

    step(run := compiled(model))
    (got, entries), (eager, eager_entries) = launched(step, run), launched(step, model)
    assert_as_exact(got, eager, [x.double() for x in exact])
    again = int(checkpoints)
    expected = LOSS | {
        "RmsNorm": 3 + 2 * again,
        "RmsNormGrad": 3,
        "SwiGlu": 1 + again,
        "SwiGluGrad": 1,
        "RotaryPositionEmbedding": 4 + 2 * again,
    }
    assert_fused(entries, expected)
    if not IS_310P:
        assert entries["FlashAttentionScore"] == 1 + again
        assert entries.total() < 0.7 * eager_entries.total()


def dropped(x):
    return F.dropout(x, 0.1)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(dropped, NARROW), (partial(checkpoint, dropped, use_reentrant=False), torch.float32)],
)
def test_dropout(function, dtype):
    x, run = (torch.rand(100, 101) + 1).to("npu", dtype).requires_grad_(), compiled(function)
    states = []
    for draw in (run, dropped):
        torch.manual_seed(0)
        draw(x)
        states.append(torch.npu.get_rng_state())
    assert IS_310P or torch.equal(*states)  # There, eager mode advances the generator twice.

    torch.manual_seed(0)
    (y, grad), entries = launched(lambda: (y := run(x), *torch.autograd.grad(y, x, x.detach())))
    assert fused_among(entries) == DROPOUT
    kept = y.cpu() != 0
    assert abs(kept.float().mean() - 0.9) < 0.015
    # As in eager mode, CANN rounds the factor for a float16 tensor.
    scaled = (x * (1 / 0.9)).cpu() if dtype == torch.float16 else x.cpu().double() / 0.9
    torch.testing.assert_close(y.cpu(), (scaled * kept).to(dtype), rtol=2e-7, atol=0)
    assert torch.equal(grad, y)
    assert not torch.equal(run(x), y)
    torch.manual_seed(0)
    with torch.no_grad():  # Reentrant checkpointing relies on this.
        assert torch.equal(run(x), y)


def test_dropout_of_transposed_tensors():
    x = (torch.rand(20, 30) + 1).npu().requires_grad_()
    y = compiled(lambda x: dropped(x.t()))(x)
    assert y.stride() == (1, 30) and (y == 0).any()
    assert torch.equal(torch.autograd.grad(y, x, x.detach().t())[0], y.t())


def test_dropout_draws_eager_modes_mask_on_request():
    x, results = torch.ones(256, device="npu"), []
    with torch._inductor.config.patch(fallback_random=True):
        for function in (dropped, compiled(dropped)):
            torch.manual_seed(0)
            results.append(function(x))
    assert torch.equal(*results)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor", "npugraph_ex"])
def test_checkpointing_around_random_operators(backend):
    def block(x, values):
        plain = F.scaled_dot_product_attention(x, x, x)
        y = F.scaled_dot_product_attention(x, x, values, dropout_p=0.3)
        return plain, dropped(y) * torch.rand_like(y)

    x, values = on_npu([randn32(1, 2, 8, 16), randn32(1, 2, 8, 16)])
    run = torch.compile(partial(checkpoint, block, use_reentrant=False), backend=backend)
    for _ in range(3):
        plain, y = run(x, values)
        gradients, entries = launched(
            partial(torch.autograd.grad, plain.sum() + y.sum(), [x, values])
        )
        # y is linear in the values, so this holds only if both passes use the same numbers.
        torch.testing.assert_close((gradients[1] * values).sum(), y.sum(), rtol=2e-3, atol=2e-3)
        assert (y == 0).any() and y.any()
        if backend == "aot_eager" and not IS_310P:
            assert entries["FlashAttentionScore"] == 1  # Without dropout, it is not saved.


@pytest.mark.skipif(IS_310P, reason="has no flash attention, and cannot capture random numbers")
def test_attention_with_dropout_is_replayed(graphs):
    def attend(x):
        heads = x.transpose(1, 2)
        y = F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.3, is_causal=True)
        return y.transpose(1, 2).reshape(2, 8, -1)

    inputs = on_npu([randn32(2, 8, 3, 16)])
    run = torch.compile(attend, backend=torchair.get_npu_backend())
    for seed in range(5):
        results = []
        for function in (attend, run):
            torch.manual_seed(seed)
            results.append(with_gradients(function, inputs, {}))
        assert_matches(results[1], [x.cpu() for x in results[0]])
    assert graphs["capture"] >= 2 and graphs["replay"] >= 7


@pytest.mark.emulator
def test_formulas_run_where_cann_refuses_them(monkeypatch):
    def refuse(*args, **kwargs):
        raise RuntimeError("CANN refuses")

    def block(x, gamma, target):
        gate, up = llama_norm(x + x, gamma).chunk(2, -1)
        return F.cross_entropy(F.silu(gate) * up, target)

    ones = torch.ones(300, device="npu")
    torch.manual_seed(0)
    want = (run := compiled(dropped))(ones)
    backward = ["rms_norm", "swiglu", "cross_entropy_loss", "dropout"]
    for name in ["add_rms_norm", *backward[:3], *(f"{name}_backward" for name in backward)]:
        monkeypatch.setattr(getattr(torch.ops.npu, f"npu_{name}").default, "_op", refuse)
    torch.manual_seed(0)
    torch.testing.assert_close(run(ones), want)
    check(block, [randn32(4, 32), randn32(32), torch.tensor([1, -100, 3, 15])], {})
