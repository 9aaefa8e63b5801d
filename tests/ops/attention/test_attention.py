"""Attention, against its formula in float64."""

import pytest
import torch
import torch.nn.functional as F
from functorch.compile import aot_function, nop

import torch_npu
from tests.support import (
    TOLERANCE,
    assert_matches,
    check_against_cpu,
    on_npu,
    with_gradients,
)


def formula(query, key, value, excluded=None, shift=None, scale=1.0):
    """Compute attention in float64, for the BNSD layout."""
    group = query.size(1) // key.size(1)
    key, value = (t.double().repeat_interleave(group, 1) for t in (key, value))
    scores = query.double() @ key.mT
    scores = (scores if shift is None else scores + shift) * scale
    if excluded is not None:
        scores = scores.masked_fill(excluded, -torch.inf)
    return (scores.softmax(-1) @ value).to(query.dtype)


def operands(queries=9, keys=13, dtype=torch.float32, key_heads=2, batch=2):
    shapes = [(batch, 4, queries, 16), (batch, key_heads, keys, 16), (batch, key_heads, keys, 16)]
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def check(on_device, reference, tensors):
    got = with_gradients(on_device, on_npu(tensors), {})
    assert_matches(got, with_gradients(reference, tensors, {}), 3 * TOLERANCE[tensors[0].dtype])


def fused(*args, **kwargs):
    return torch_npu.npu_fusion_attention(*args, **kwargs)[0]


def outside(queries, keys, lowest, highest):
    distance = torch.arange(keys) - torch.arange(queries)[:, None]
    return (distance < lowest) | (distance > highest)


def compressed_mask():
    return torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)


LAYOUTS = {
    "BNSD": (lambda t: t, lambda t: t),
    "BSND": (lambda t: t.transpose(1, 2), lambda t: t.transpose(1, 2)),
    "BSH": (
        lambda t: t.transpose(1, 2).flatten(2),
        lambda t: t.unflatten(2, (4, -1)).transpose(1, 2),
    ),
    "SBH": (
        lambda t: t.permute(2, 0, 1, 3).flatten(2),
        lambda t: t.unflatten(2, (4, -1)).permute(1, 2, 0, 3),
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, dtype):
    pack, unpack = LAYOUTS[layout]
    check(
        lambda *qkv: unpack(fused(*map(pack, qkv), 4, layout, scale=0.25)),
        lambda *qkv: formula(*qkv, scale=0.25),
        operands(dtype=dtype),
    )


@pytest.mark.parametrize(
    ("options", "lowest", "highest"),
    [
        ({"sparse_mode": 2}, -999, 0),
        ({"sparse_mode": 3}, -999, 40),
        ({"sparse_mode": 4, "pre_tockens": 30, "next_tockens": 2}, 10, 42),
    ],
)
def test_compressed_masks_over_several_tiles(options, lowest, highest):
    check(
        lambda *qkv: fused(*qkv, 4, "BNSD", atten_mask=compressed_mask(), scale=0.25, **options),
        lambda *qkv: formula(*qkv, outside(300, 340, lowest, highest), scale=0.25),
        operands(300, 340, batch=1),
    )


@pytest.mark.parametrize("mask_shape", [(9, 13), (1, 1, 9, 13), (2, 1, 9, 13), (2, 4, 9, 13)])
@pytest.mark.parametrize("shift_shape", [(2, 4, 9, 13), (2, 4, 1, 13), (1, 4, 9, 13)])
def test_full_masks_and_position_shifts(mask_shape, shift_shape):
    excluded, shift = torch.rand(mask_shape) < 0.4, torch.randn(shift_shape)
    excluded[..., 0] = False
    check(
        lambda *qkv: fused(*qkv, 4, "BNSD", shift.npu(), atten_mask=excluded.npu(), scale=0.5),
        lambda *qkv: formula(*qkv, excluded, shift, 0.5),
        operands(),
    )


def test_a_prefix_is_seen_by_every_query():
    prefix = [6, 11]
    excluded = outside(9, 13, -99, 4) & (torch.arange(13) >= torch.tensor(prefix).view(2, 1, 1, 1))
    check(
        lambda *qkv: fused(
            *qkv, 4, "BNSD", atten_mask=excluded.npu(), prefix=prefix, sparse_mode=5
        ),
        lambda *qkv: formula(*qkv, excluded),
        operands(),
    )


def test_packed_sequences_do_not_see_each_other():
    query_lengths, key_lengths = [3, 0, 6], [5, 0, 8]

    def on_device(*qkv):
        packed = [t[0].transpose(0, 1) for t in qkv]
        ends = {"actual_seq_qlen": [3, 3, 9], "actual_seq_kvlen": [5, 5, 13]}
        out = fused(*packed, 4, "TND", atten_mask=compressed_mask(), sparse_mode=3, **ends)
        return out.transpose(0, 1)[None]

    def reference(query, key, value):
        parts = zip(
            query.split(query_lengths, 2),
            key.split(key_lengths, 2),
            value.split(key_lengths, 2),
            strict=True,
        )
        return torch.cat(
            [formula(q, k, v, outside(q.size(2), k.size(2), -99, 2)) for q, k, v in parts], 2
        )

    check(on_device, reference, operands(batch=1))


def test_softmax_statistics():
    query, key, value = operands(key_heads=4)
    _, maxima, sums, *_ = torch_npu.npu_fusion_attention(*on_npu([query, key, value]), 4, "BNSD")
    scores = query @ key.mT
    peaks = scores.amax(-1, keepdim=True)
    assert_matches(maxima, peaks.expand(-1, -1, -1, 8))
    assert_matches(sums, (scores - peaks).exp().sum(-1, keepdim=True).expand(-1, -1, -1, 8))


def test_statistics_of_a_query_that_sees_no_key():
    excluded = (torch.arange(9)[:, None] == 2).repeat(1, 13)
    out, maxima, sums, *_ = torch_npu.npu_fusion_attention(
        *on_npu(operands()), 4, "BNSD", atten_mask=excluded.npu(), inner_precise=2
    )
    limits = torch.finfo(torch.float32)
    for result, value in [(out, 0), (maxima, limits.min), (sums, limits.max)]:
        assert result[:, :, 2].cpu().eq(value).all()


def test_dropout_uses_one_mask_forward_and_backward():
    query, key, value = operands(keys=16, key_heads=4)
    options = {"keep_prob": 0.7, "seed": 5, "offset": 8}
    # With the identity as the values, the output is the dropped probabilities themselves.
    identity = torch.eye(16).expand(2, 4, 16, 16)
    kept = fused(*on_npu([query * 0, key, identity]), 4, "BNSD", **options).cpu() > 0
    assert 0.62 < kept.float().mean() < 0.78
    check(
        lambda *qkv: fused(*qkv, 4, "BNSD", **options),
        lambda q, k, v: ((q @ k.mT).softmax(-1) * kept / 0.7) @ v,
        [query, key, value],
    )


def test_a_generated_mask_is_the_one_that_its_seed_draws():
    qkv = on_npu(operands())
    mask = torch_npu._npu_dropout_gen_mask(qkv[0].detach(), [2, 4, 9, 13], 0.25, 5, 8)
    assert torch.equal(
        fused(*qkv, 4, "BNSD", keep_prob=0.75, dropout_mask=mask),
        fused(*qkv, 4, "BNSD", keep_prob=0.75, seed=5, offset=8),
    )


def dropped(operator, query, value):
    """Return two sums that are equal if forward and backward use the same dropout mask."""
    out = operator(query, query, value, 4, "BNSD", keep_prob=0.5)[0]
    (gradient,) = torch.autograd.grad(out.sum(), value)
    return out.sum().detach(), (gradient * value).sum().detach()


def dropout_operands():
    return on_npu([torch.randn(2, 4, 9, 16), torch.randn(2, 4, 9, 16).requires_grad_()])


@pytest.mark.parametrize("name", ["npu_fusion_attention", "npu_fusion_attention_v3"])
def test_each_replay_draws_a_new_dropout_mask_for_both_passes(name):
    tensors, graph, totals = dropout_operands(), torch.npu.NPUGraph(), set()
    with torch.npu.graph(graph):
        forward, backward = dropped(getattr(torch_npu, name), *tensors)
    for _ in range(3):
        graph.replay()
        assert forward.item() == pytest.approx(backward.item(), abs=1e-3)
        totals.add(forward.item())
    assert len(totals) == 3


def test_version_3_returns_its_seed_on_the_host():
    qkv = on_npu(operands())
    out, *_, seed, offset = torch_npu.npu_fusion_attention_v3(*qkv, 4, "BNSD", keep_prob=0.5)
    assert seed.is_cpu and offset.is_cpu
    size = [2, 4, 9, 13]
    mask = torch_npu._npu_dropout_gen_mask(out.detach(), size, 0.5, seed.item(), offset.item())
    assert torch.equal(out, fused(*qkv, 4, "BNSD", keep_prob=0.5, dropout_mask=mask))


def test_traced_dropout_is_right_or_an_error():
    def traced(operator):
        return aot_function(lambda *args, **kwargs: operator(*args, **kwargs)[:1], nop)

    forward, backward = dropped(traced(torch_npu.npu_fusion_attention_v3), *dropout_operands())
    assert forward.item() == pytest.approx(backward.item(), abs=1e-3)
    with pytest.raises(RuntimeError, match="use npu_fusion_attention_v3"):
        dropped(traced(torch_npu.npu_fusion_attention), *dropout_operands())


def test_pse_has_no_gradient():
    shift = torch.zeros(2, 4, 9, 13, device="npu", requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient for pse"):
        fused(*on_npu(operands()), 4, "BNSD", shift).sum().backward()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_layout": "NCHW"}, "input_layout is 'NCHW'"),
        ({"head_num": 3}, "do not fit together"),
        ({"keep_prob": 0.0}, "keepProb"),
        ({"atten_mask": (1, 13)}, "attenMask"),
        ({"atten_mask": (9, 13), "sparse_mode": 2}, "compressed mask"),
        ({"actual_seq_qlen": [9], "actual_seq_kvlen": [13]}, "go with the layout TND"),
        ({"padding_mask": (9, 13)}, "does not support the argument padding_mask"),
    ],
)
@pytest.mark.emulator
def test_bad_arguments_are_named(options, message):
    made = {
        k: torch.zeros(v, dtype=torch.bool, device="npu") if isinstance(v, tuple) else v
        for k, v in options.items()
    }
    with pytest.raises(RuntimeError, match=message):
        fused(*on_npu(operands()), **{"head_num": 4, "input_layout": "BNSD"} | made)


def test_a_second_derivative_is_an_error_and_not_zero():
    qkv = on_npu(operands())
    (gradient,) = torch.autograd.grad(fused(*qkv, 4, "BNSD").sum(), qkv[0], create_graph=True)
    with pytest.raises(RuntimeError, match="derivative for npu::npu_fusion_attention_grad is not"):
        gradient.sum().backward()


def sdpa_by_flash(*args, **kwargs):
    out = F.scaled_dot_product_attention(*args, **kwargs)
    if out.is_npu:
        nodes = [out.grad_fn, *(node for node, _ in out.grad_fn.next_functions if node)]
        assert any("TorchNpuOperator" in node.name() for node in nodes)
    return out


@pytest.mark.parametrize(
    "shape", [(9, 13), (1, 13), (2, 1, 1, 13), (4, 9, 13), (1, 4, 1, 13), (9, 1)]
)
def test_sdpa_broadcasts_boolean_masks_and_zeroes_fully_masked_rows(shape):
    kept = torch.rand(shape) < 0.6
    kept.view(-1, shape[-1])[0] = False
    check_against_cpu(sdpa_by_flash, *operands(), kept, enable_gqa=True)


@pytest.mark.parametrize(("queries", "keys"), [(9, 13), (13, 9), (200, 200), (2048, 2100)])
def test_sdpa_causal(queries, keys):
    def transposed(*qkv):
        views = (t.transpose(1, 2).contiguous().transpose(1, 2) for t in qkv)
        return sdpa_by_flash(*views, is_causal=True, enable_gqa=True)

    check_against_cpu(transposed, *operands(queries, keys, batch=1))


def test_sdpa_with_an_additive_mask_that_is_learned():
    bias = torch.randn(9, 13).masked_fill(torch.arange(9)[:, None] == 2, -torch.inf)
    check_against_cpu(F.scaled_dot_product_attention, *operands(key_heads=4), bias.requires_grad_())


def test_transformer_layers_evaluate_with_a_padding_mask():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 8)
    padded = torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.enable_grad():  # which keeps the CPU off its inference path
        want = model(x, src_key_padding_mask=padded)
    with torch.no_grad():
        assert_matches(model.npu()(x.npu(), src_key_padding_mask=padded.npu()), want)
