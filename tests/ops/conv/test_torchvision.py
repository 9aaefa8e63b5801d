"""torchvision's detection operators, against float64 formulas.

PyPI has no torchvision that loads beside a CPU build of torch. Without one, this file defines the
operators itself, and the formulas are their CPU kernels.
"""

import importlib.util
import itertools
import math

import pytest
import torch

from tests.support import TOLERANCE, on_npu

ROI = "Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
SCHEMAS = [
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    f"roi_align(Tensor input, {ROI}, int sampling_ratio, bool aligned) -> Tensor",
    f"_roi_align_backward(Tensor grad, {ROI}, SymInt batch_size, SymInt channels, SymInt height,"
    " SymInt width, int sampling_ratio, bool aligned) -> Tensor",
    f"roi_pool(Tensor input, {ROI}) -> (Tensor, Tensor)",
]


def whole_box_pool(images, rois, scale, rows, columns):
    """roi_pool, for a single bin and boxes with whole coordinates."""
    assert (scale, rows, columns) == (1, 1, 1)
    crops = [images[i, :, y1 : y2 + 1, x1 : x2 + 1] for i, x1, y1, x2, y2 in rois.int().tolist()]
    pooled = torch.stack([crop.amax((1, 2), keepdim=True) for crop in crops])
    return pooled, torch.zeros_like(pooled, dtype=torch.int32)


@pytest.fixture(scope="module")
def ops():
    if importlib.util.find_spec("torchvision"):
        importlib.import_module("torchvision")
        yield torch.ops.torchvision
        return
    with torch.library._scoped_library("torchvision", "FRAGMENT") as library:
        for schema in SCHEMAS:
            library.define(schema)
        library.impl("roi_pool", whole_box_pool, "CPU")
        yield torch.ops.torchvision


def greedy_nms(boxes, scores, threshold):
    boxes = boxes.double()
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept, order = [], scores.argsort(descending=True, stable=True)
    while len(order):
        best, order = order[0], order[1:]
        kept.append(int(best))
        low = boxes[order, :2].maximum(boxes[best, :2])
        shared = (boxes[order, 2:].minimum(boxes[best, 2:]) - low).clamp_min(0).prod(1)
        order = order[~(shared / (areas[best] + areas[order] - shared) > threshold)]
    return kept


def random_boxes(count, extent):
    corners = torch.randint(extent, (count, 2))
    return torch.cat([corners, corners + torch.randint(20, (count, 2))], 1).float()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
@pytest.mark.parametrize(("count", "threshold"), [(0, 0.5), (1, 0.5), (60, 0), (1200, 0.25)])
def test_nms(ops, count, threshold, dtype):
    boxes = random_boxes(count, 100).to(dtype)
    scores = torch.randint(50, (count,)).to(dtype)  # with ties
    kept = ops.nms(boxes.npu().requires_grad_(), scores.npu(), threshold)
    assert kept.is_npu and kept.dtype == torch.int64
    assert kept.tolist() == greedy_nms(boxes, scores, threshold)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 51])
def test_nms_of_a_chain_in_which_each_box_overlaps_only_the_next(ops, count):
    boxes = torch.tensor([[x, 0, x + 2.0, 1] for x in range(count)], device="npu")
    kept = ops.nms(boxes, -boxes[:, 0], 0.25)
    assert kept.tolist() == list(range(0, count, 2))


def bin_weights(start, end, bins, size, ratio, aligned):
    """Return each pixel's share in each bin, along one axis."""
    span = end - start if aligned else max(end - start, 1)
    count = ratio if ratio > 0 else math.ceil(span / bins)
    weights = torch.zeros(bins, size, dtype=torch.float64)
    for index, sample in itertools.product(range(bins), range(count)):
        at = start - 0.5 * aligned + (index + (sample + 0.5) / count) * span / bins
        if -1 <= at <= size:
            distances = (torch.arange(size).double() - min(max(at, 0), size - 1)).abs()
            weights[index] += (1 - distances).clamp_min(0) / count
    return weights


def roi_align_formula(images, rois, scale, rows, columns, ratio, aligned):
    results = []
    for image, x1, y1, x2, y2 in rois.tolist():
        down = bin_weights(y1 * scale, y2 * scale, rows, images.size(2), ratio, aligned)
        across = bin_weights(x1 * scale, x2 * scale, columns, images.size(3), ratio, aligned)
        results.append(down @ images[int(image)] @ across.t())
    return torch.stack(results)


INSIDE = [[0, 0, 0, 26, 20], [1, 3.5, 2.25, 17, 9], [1, 25, 19, 25.5, 20], [0, 4, 4, 5, 15.5]]
OUTSIDE = [[1, -7.5, -3.25, 9, 8], [0, 20.5, 11, 41, 33.5], [1, 60, 60, 70, 70]]
EMPTY = [[1, 6, 3, 6, 9], [0, 9, 9, 4, 4]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.parametrize("boxes", [INSIDE, INSIDE + OUTSIDE, INSIDE + EMPTY])
def test_roi_align_and_its_gradient(ops, boxes, ratio, aligned, dtype):
    images = torch.randn(2, 3, 10, 13).to(dtype).to(memory_format=torch.channels_last)
    rois, grad = torch.tensor(boxes, dtype=dtype), torch.randn(len(boxes), 3, 3, 2).to(dtype)
    exact = images.double().requires_grad_()
    want = roi_align_formula(exact, rois, 0.5, 3, 2, ratio, aligned)
    (want_grad,) = torch.autograd.grad(want, exact, grad.double())
    images, rois, grad = on_npu((images.detach(), rois, grad))
    got = ops.roi_align(images, rois, 0.5, 3, 2, ratio, aligned)
    got_grad = ops._roi_align_backward(grad, rois, 0.5, 3, 2, *images.shape, ratio, aligned)
    for actual, expected in [(got, want), (got_grad, want_grad)]:
        assert actual.is_npu and actual.dtype == dtype and actual.is_contiguous()
        limit = TOLERANCE[dtype]
        torch.testing.assert_close(actual.cpu().double(), expected, rtol=limit, atol=limit)


@pytest.mark.emulator
def test_the_entry_serves_only_boxes_within_their_image(ops):
    def uses_entry(boxes):
        images, rois = torch.ones(2, 3, 10, 13, device="npu"), torch.tensor(boxes, device="npu")
        with torch.profiler.profile() as profile:
            ops.roi_align(images, rois, 0.5, 3, 2, 2, False).cpu()
        return any("RoiAlignV2" in event.name for event in profile.events())

    assert uses_entry(INSIDE) == ("950" not in torch.npu.get_device_name())
    assert not uses_entry(OUTSIDE)


def test_roi_align_without_boxes(ops):
    images, rois = torch.ones(1, 2, 4, 4, device="npu"), torch.empty(0, 5, device="npu")
    pooled = ops.roi_align(images, rois, 1, 3, 3, 2, False)
    assert pooled.shape == (0, 2, 3, 3)
    grad = ops._roi_align_backward(pooled, rois, 1, 3, 3, *images.shape, 2, False)
    assert torch.equal(grad, torch.zeros_like(images))


def test_bad_arguments(ops):
    images, rois = torch.ones(1, 2, 4, 4, device="npu"), torch.ones(3, 5, device="npu")
    with pytest.raises(RuntimeError, match="the same floating-point dtype"):
        ops.roi_align(images.half(), rois, 1, 3, 3, 2, False)
    with pytest.raises(RuntimeError, match=r"rois needs the shape \[K, 5\]"):
        ops.roi_align(images, rois[:, 1:], 1, 3, 3, 2, False)
    with pytest.raises(RuntimeError, match=r"scores needs the shape \[3\]"):
        ops.nms(rois[:, 1:], rois[:2, 0], 0.5)
    with pytest.raises(RuntimeError, match="same device"):
        ops.nms(rois[:, 1:], torch.ones(3), 0.5)


@pytest.mark.falls_back
@pytest.mark.filterwarnings("ignore:.*torchvision..roi_pool")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_computes_in_float32_and_returns_the_input_dtype(ops, dtype):
    if dtype == torch.bfloat16 and not torch.npu.is_bf16_supported():
        pytest.skip("this chip lacks bfloat16")
    images = torch.randn(1, 2, 4, 3000).to(dtype)
    rois = torch.tensor([[0, 2561, 0, 2565, 3.0]])  # Neither half dtype holds these edges.
    fallbacks = torch.npu.cpu_fallback_counts().get("torchvision::roi_pool", 0)
    with torch.autocast("npu", dtype=dtype):
        aligned = ops.roi_align(images.npu(), rois.npu(), 1, 2, 2, 2, True)
        pooled, positions = ops.roi_pool(images.npu(), rois.npu(), 1, 1, 1)
        kept = ops.nms(rois[:, 1:].npu(), torch.ones(1, dtype=dtype, device="npu"), 0.5)
    want = roi_align_formula(images.double(), rois, 1, 2, 2, 2, True)
    torch.testing.assert_close(aligned.cpu(), want.to(dtype))
    torch.testing.assert_close(pooled.cpu(), whole_box_pool(images, rois, 1, 1, 1)[0])
    assert positions.dtype == torch.int32 and kept.tolist() == [0]
    assert torch.npu.cpu_fallback_counts()["torchvision::roi_pool"] == fallbacks + 1
