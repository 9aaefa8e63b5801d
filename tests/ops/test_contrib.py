"""The layers and functions of torch_npu.contrib."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import assert_matches, on_npu
from torch_npu import contrib


def boxes(*shape):
    corners = torch.rand(*shape, 2) * 20
    return torch.cat([corners, corners + 5 + torch.rand(*shape, 2) * 20], -1)


def test_box_deltas_decode_to_their_targets():
    anchors, targets = on_npu([boxes(6), boxes(6)])
    statistics = {"means": [0.1, 0, 0.2, 0], "stds": [0.5, 1, 2, 3]}
    deltas = contrib.npu_bbox_coder_encode_xyxy2xywh(anchors, targets, **statistics)
    assert_matches(
        contrib.npu_bbox_coder_decode_xywh2xyxy(anchors, deltas, **statistics), targets.cpu()
    )


def test_yolo_deltas_and_responsible_cells():
    anchor, target = torch.tensor([[[0.0, 0, 8, 8]], [[2, 0, 10, 16]]]).npu()
    deltas = contrib.npu_bbox_coder_encode_yolo(anchor, target, torch.tensor([16]).npu())
    assert_matches(deltas, torch.tensor([[0.625, 0.75, 0, math.log(2)]]))
    flags = contrib.npu_single_level_responsible_flags((2, 3), target, (4, 8), 2)
    assert flags.nonzero().flatten().tolist() == [8, 9]


def test_multiclass_nms_is_greedy_suppression():
    candidates, scores = boxes(12), torch.rand(12, 3)

    def overlap(a, b):
        shared = (a[2:].minimum(b[2:]) - a[:2].maximum(b[:2])).clamp_min(0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    kept = []
    for i, label in sorted(itertools.product(range(12), range(2)), key=lambda at: -scores[at]):
        rivals = [candidates[j] for j, other in kept if other == label]
        if scores[i, label] > 0.3 and all(overlap(candidates[i], box) <= 0.2 for box in rivals):
            kept.append((i, label))
    rows = [[*candidates[i], scores[i, label], label] for i, label in kept]
    want = torch.tensor(rows + [[0] * 6] * (20 - len(rows)))
    got = contrib.npu_multiclass_nms(candidates.npu(), scores.npu(), 0.3, 0.2, 20)
    assert_matches(got, (want[:, :5], want[:, 5]))


def test_position_sensitive_pooling_averages_each_bin_of_its_own_map():
    features, rois = torch.randn(1, 8, 6, 6), torch.tensor([0.0, 2, 0, 9, 7]).view(1, 5, 1)
    want = torch.empty(1, 2, 2, 2)
    for d, i, j in itertools.product(range(2), repeat=3):
        want[0, d, i, j] = features[
            0, 4 * d + 2 * i + j, 2 * i : 2 * i + 2, 1 + 2 * j : 3 + 2 * j
        ].mean()
    assert_matches(contrib.PSROIPool(2, 2, 0.5, 2, 2)(features.npu(), rois.npu()), want)


def test_layers_that_rearrange():
    x = torch.randn(2, 4, 4, 4)
    shuffled = contrib.ChannelShuffle(8)(x.npu(), -x.npu())
    assert_matches(shuffled, F.channel_shuffle(torch.cat([x, -x], 1), 2).chunk(2, 1))
    focus = contrib.Focus(4, 3, 3)
    want = focus.conv(
        F.pixel_unshuffle(x.mT, 2).mT.unflatten(1, (4, 4)).transpose(1, 2).flatten(1, 2)
    )
    assert_matches(focus.npu()(x.npu()), want)
    pooled = contrib.ROIAlign(2, 1, 2)(x.npu(), torch.tensor([[1.0, 0, 0, 4, 4]]).npu())
    assert_matches(pooled, F.avg_pool2d(x[1:], 2))
    assert_matches(contrib.npu_fast_condition_index_put(x.npu(), x.npu() < 0, 0), x.relu())


def test_label_smoothing():
    logits, labels = torch.randn(6, 5), torch.randint(5, (6,))
    got = contrib.LabelSmoothingCrossEntropy(5, 0.2)(logits.npu(), labels.npu())
    assert_matches(got, F.cross_entropy(logits, labels, label_smoothing=0.25))


@pytest.mark.parametrize("kind", [contrib.NpuDropPath, contrib.NpuFairseqDropout])
def test_dropout_keeps_the_mean(kind):
    layer, ones = kind(0.75), torch.ones(4000, 2, device="npu")
    assert layer(ones).unique().tolist() == [0, 4]
    assert layer(ones).mean().item() == pytest.approx(1, abs=0.1)
    assert layer.eval()(ones).equal(ones)


def test_attention_layers_match_pytorch():
    peer, x, mask = (
        torch.nn.MultiheadAttention(128, 2, batch_first=True),
        torch.randn(2, 3, 128),
        torch.randn(3, 3),
    )
    weights, biases = peer.in_proj_weight.chunk(3), peer.in_proj_bias.data.normal_().chunk(3)
    want = peer(x, x, x, attn_mask=mask)[0].flatten(0, 1)
    rows, masks = x.flatten(0, 1).npu(), mask.expand(2, 1, 3, 3).npu()
    layer = contrib.MultiheadAttention(128, 2, self_attention=True)
    layer.out_proj = peer.out_proj
    for part, weight, bias in zip(
        (layer.q_proj, layer.k_proj, layer.v_proj), weights, biases, strict=True
    ):
        part.load_state_dict({"weight": weight, "bias": bias})
    assert_matches(layer.npu()(rows, None, None, 2, 3, 3, masks)[0], want)
    mixed = contrib.npu_fused_attention(
        rows, masks, *on_npu([*(w.t() for w in weights), *biases]), 1 / 8, 1
    )
    assert_matches(layer.out_proj(mixed), want)


def test_prefetcher_gives_every_batch():
    batches = [(torch.randn(3), torch.tensor(i)) for i in range(3)]
    prefetcher = contrib.Prefetcher(batches)
    assert_matches([prefetcher.next() for _ in range(4)], [*batches, (None, None)])


def filled(layer, **values):
    for name, value in values.items():
        getattr(layer.npu(), name).data = value.npu()
    return layer


def test_quantized_layers():
    x, weight = torch.randint(-9, 9, (2, 4, 32), dtype=torch.int8)
    scale, bias = torch.tensor([0.5, 0.25, 1, 2]), torch.arange(4, dtype=torch.int32)
    want = ((x.float() @ weight.float().t() + bias) * scale).half()
    layer = filled(
        contrib.LinearQuant(32, 4, output_dtype=torch.half), weight=weight, scale=scale, bias=bias
    )
    assert_matches(layer(x.npu()), want)
    layer = filled(
        contrib.LinearWeightQuant(32, 4),
        weight=weight,
        antiquant_scale=scale.half(),
        bias=(bias * scale).half(),
    )
    assert_matches(layer(x.half().npu()), want)
    packed = torch_npu.npu_trans_quant_param(scale.npu())
    layer = filled(
        contrib.QuantConv2d(32, 4, 1, torch.half),
        weight=weight[..., None, None],
        scale=packed,
        bias=bias,
    )
    assert_matches(layer(x[..., None, None].npu()), want[..., None, None])
