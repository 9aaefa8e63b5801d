"""Boxes for object detection, each as (x0, y0, x1, y1)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_EPSILON = 1e-6


def _centres_and_sizes(boxes: Tensor, last_pixel: int) -> tuple[Tensor, Tensor]:
    start, end = boxes.float().split(2, -1)
    return (start + end) / 2, end - start + last_pixel


def _dtype_of(boxes: Tensor) -> torch.dtype:
    return boxes.dtype if boxes.is_floating_point() else torch.float32


def npu_bbox_coder_encode_xyxy2xywh(
    bboxes: Tensor,
    gt_bboxes: Tensor,
    means: Sequence[float] | None = None,
    stds: Sequence[float] | None = None,
    is_normalized: bool = False,
    normalized_scale: float = 10000.0,
) -> Tensor:
    """Return the deltas of R-CNN that take each box to its target."""
    scale = normalized_scale if is_normalized else 1
    centre, size = _centres_and_sizes(bboxes * scale, 1)
    target_centre, target_size = _centres_and_sizes(gt_bboxes * scale, 1)
    deltas = torch.cat([(target_centre - centre) / size, (target_size / size).log()], -1)
    deltas = (deltas - deltas.new_tensor(means or 0)) / deltas.new_tensor(stds or 1)
    return deltas.to(_dtype_of(bboxes))


def npu_bbox_coder_decode_xywh2xyxy(
    bboxes: Tensor,
    pred_bboxes: Tensor,
    means: Sequence[float] | None = None,
    stds: Sequence[float] | None = None,
    max_shape: Sequence[int] | None = None,
    wh_ratio_clip: float = 16 / 1000,
) -> Tensor:
    """Apply the deltas, and keep the boxes within an image of `max_shape` (height, width)."""
    centre, size = _centres_and_sizes(bboxes, 1)
    shift, growth = (pred_bboxes * size.new_tensor(stds or 1) + size.new_tensor(means or 0)).split(
        2, -1
    )
    limit = abs(math.log(wh_ratio_clip))
    centre, reach = centre + shift * size, (size * growth.clamp(-limit, limit).exp() - 1) / 2
    height, width = max_shape or (9999, 9999)
    boxes = torch.cat([centre - reach, centre + reach], -1).clamp_min(0)
    return boxes.minimum(boxes.new_tensor([width - 1, height - 1] * 2)).to(_dtype_of(bboxes))


def npu_bbox_coder_encode_yolo(bboxes: Tensor, gt_bboxes: Tensor, stride: Tensor) -> Tensor:
    """Return the deltas of YOLOv3 that take each box to its target."""
    centre, size = _centres_and_sizes(bboxes, 0)
    target_centre, target_size = _centres_and_sizes(gt_bboxes, 0)
    shift = ((target_centre - centre) / stride.unsqueeze(-1) + 0.5).clamp(_EPSILON, 1 - _EPSILON)
    return torch.cat([shift, (target_size / size).clamp_min(_EPSILON).log()], -1).to(
        _dtype_of(bboxes)
    )


def npu_single_level_responsible_flags(
    featmap_size: Sequence[int], gt_bboxes: Tensor, stride: Sequence[int], num_base_anchors: int
) -> Tensor:
    """Return 1 for each anchor whose cell holds the centre of a box."""
    centre, _ = _centres_and_sizes(gt_bboxes, 0)
    column, row = (centre / centre.new_tensor(stride)).floor().long().unbind(-1)
    cells = torch.zeros(math.prod(featmap_size), dtype=torch.uint8, device=gt_bboxes.device)
    return cells.index_fill_(0, row * featmap_size[1] + column, 1).repeat_interleave(
        num_base_anchors
    )


def npu_batched_multiclass_nms(
    multi_bboxes: Tensor,
    multi_scores: Tensor,
    score_thr: float = 0.05,
    nms_thr: float = 0.45,
    max_num: int = 50,
    score_factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the best boxes with their scores, [batch, max_num, 5], and their classes.

    The last class is the background. Zeros fill up the results.
    """
    scores = multi_scores[..., :-1].float()
    if score_factors is not None:
        scores = scores * score_factors.unsqueeze(-1)
    batch, count, classes = scores.shape
    boxes = multi_bboxes.float().reshape(batch, count, -1, 4).expand(-1, -1, classes, -1)
    boxes, scores = boxes.flatten(1, 2), scores.flatten(1)
    labels = torch.arange(classes, device=scores.device).repeat(count)
    starts, ends = boxes[..., :2].minimum(boxes[..., 2:]), boxes[..., :2].maximum(boxes[..., 2:])
    areas = (ends - starts).prod(-1)
    images = torch.arange(batch, device=scores.device)
    left = scores > score_thr
    chosen = []
    for _ in range(max_num):
        best = images, scores.masked_fill(~left, -math.inf).argmax(1)
        entry = [boxes[best], scores[best][:, None], labels[best[1]][:, None]]
        chosen.append(torch.cat(entry, 1).where(left[best][:, None], 0))
        sides = ends.minimum(ends[best][:, None]) - starts.maximum(starts[best][:, None])
        shared = sides.clamp_min(0).prod(-1)
        overlapping = shared > nms_thr * (areas + areas[best][:, None] - shared)
        left &= ~(overlapping & (labels == entry[2]))
        left.scatter_(1, best[1][:, None], False)
    results = torch.stack(chosen, 1).to(multi_scores.dtype)
    return results[..., :5].contiguous(), results[..., 5].contiguous()


def npu_multiclass_nms(
    multi_bboxes: Tensor,
    multi_scores: Tensor,
    score_thr: float = 0.05,
    nms_thr: float = 0.45,
    max_num: int = 50,
    score_factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The same for one image."""
    boxes, labels = npu_batched_multiclass_nms(
        multi_bboxes[None], multi_scores[None], score_thr, nms_thr, max_num, score_factors
    )
    return boxes[0], labels[0]
