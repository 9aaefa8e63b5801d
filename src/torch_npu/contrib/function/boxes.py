"""Encoding, decoding and suppressing bounding boxes. A box is (x0, y0, x1, y1)."""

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
    """Encode ground-truth boxes as R-CNN regression deltas relative to source boxes.

    Args:
        bboxes (Tensor): the source boxes, of shape [N, 4]. Both corners lie inside the box.
        gt_bboxes (Tensor): the ground-truth boxes, of shape [N, 4].
        means (sequence of 4 floats, optional): subtracted from the deltas. Default: zeros.
        stds (sequence of 4 floats, optional): the deltas are then divided by these. Default: ones.
        is_normalized (bool): whether the coordinates are normalized, and not in pixels.
        normalized_scale (float): the factor that converts normalized coordinates to pixels.

    Returns:
        The deltas (dx, dy, dw, dh), of shape [N, 4].
    """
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
    """Apply R-CNN regression deltas to boxes, and clip the boxes to the image.

    Args:
        bboxes (Tensor): the source boxes, of shape [N, 4].
        pred_bboxes (Tensor): the deltas (dx, dy, dw, dh), of shape [N, 4].
        means (sequence of 4 floats, optional): the means used for encoding. Default: zeros.
        stds (sequence of 4 floats, optional): the deviations used for encoding. Default: ones.
        max_shape (sequence of 2 ints, optional): the image's height and width. Default: 9999 each.
        wh_ratio_clip (float): a side changes by at most this factor or its reciprocal.

    Returns:
        The decoded boxes, of shape [N, 4].
    """
    centre, size = _centres_and_sizes(bboxes, 1)
    shift, log_scale = (
        pred_bboxes * size.new_tensor(stds or 1) + size.new_tensor(means or 0)
    ).split(2, -1)
    limit = abs(math.log(wh_ratio_clip))
    centre, half_size = centre + shift * size, (size * log_scale.clamp(-limit, limit).exp() - 1) / 2
    height, width = max_shape or (9999, 9999)
    boxes = torch.cat([centre - half_size, centre + half_size], -1).clamp_min(0)
    return boxes.minimum(boxes.new_tensor([width - 1, height - 1] * 2)).to(_dtype_of(bboxes))


def npu_bbox_coder_encode_yolo(bboxes: Tensor, gt_bboxes: Tensor, stride: Tensor) -> Tensor:
    """Encode ground-truth boxes as YOLOv3 regression targets relative to anchors.

    Args:
        bboxes (Tensor): the anchors, of shape [N, 4].
        gt_bboxes (Tensor): the ground-truth boxes, of shape [N, 4].
        stride (Tensor): the stride of each anchor's feature map, of shape [N].

    Returns:
        The centre's position in its cell and the log ratios of the sides, of shape [N, 4].
    """
    centre, size = _centres_and_sizes(bboxes, 0)
    target_centre, target_size = _centres_and_sizes(gt_bboxes, 0)
    shift = ((target_centre - centre) / stride.unsqueeze(-1) + 0.5).clamp(_EPSILON, 1 - _EPSILON)
    return torch.cat([shift, (target_size / size).clamp_min(_EPSILON).log()], -1).to(
        _dtype_of(bboxes)
    )


def npu_single_level_responsible_flags(
    featmap_size: Sequence[int], gt_bboxes: Tensor, stride: Sequence[int], num_base_anchors: int
) -> Tensor:
    """Flag the anchors of one feature map whose cell contains the centre of a ground-truth box.

    Args:
        featmap_size (sequence of 2 ints): the feature map's height and width.
        gt_bboxes (Tensor): the ground-truth boxes, of shape [N, 4].
        stride (sequence of 2 ints): a cell's width and height in pixels.
        num_base_anchors (int): the number of anchors in each cell.

    Returns:
        A uint8 tensor of shape [height * width * num_base_anchors], with 1 for each such anchor.
    """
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
    """Apply non-maximum suppression to each class of each image in a batch.

    Args:
        multi_bboxes (Tensor): the boxes, of shape [batch, N, 4], or [batch, N, classes * 4] if each
            class has its own.
        multi_scores (Tensor): the scores, of shape [batch, N, classes + 1]. The last column is the
            background, and is ignored.
        score_thr (float): only boxes with a higher score are kept.
        nms_thr (float): a box is dropped if its IoU with a better box of its class exceeds this.
        max_num (int): the number of boxes to return for each image.
        score_factors (Tensor, optional): multiplies each box's scores first. Of shape [batch, N].

    Returns:
        The boxes with their scores, of shape [batch, max_num, 5] and best first, and their classes,
        of shape [batch, max_num]. Both have the scores' dtype, and are padded with zeros.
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
    remaining = scores > score_thr
    chosen = []
    for _ in range(max_num):
        best = images, scores.masked_fill(~remaining, -math.inf).argmax(1)
        entry = [boxes[best], scores[best][:, None], labels[best[1]][:, None]]
        chosen.append(torch.cat(entry, 1).where(remaining[best][:, None], 0))
        sides = ends.minimum(ends[best][:, None]) - starts.maximum(starts[best][:, None])
        intersection = sides.clamp_min(0).prod(-1)
        overlapping = intersection > nms_thr * (areas + areas[best][:, None] - intersection)
        remaining &= ~(overlapping & (labels == entry[2]))
        remaining.scatter_(1, best[1][:, None], False)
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
    """Apply non-maximum suppression to each class of one image.

    The arguments and outputs are those of `npu_batched_multiclass_nms`, without the batch
    dimension.
    """
    boxes, labels = npu_batched_multiclass_nms(
        multi_bboxes[None], multi_scores[None], score_thr, nms_thr, max_num, score_factors
    )
    return boxes[0], labels[0]
