"""Functions for object detection and attention from the vendor's model zoo."""

from torch_npu.contrib.function.boxes import (
    npu_batched_multiclass_nms,
    npu_bbox_coder_decode_xywh2xyxy,
    npu_bbox_coder_encode_xyxy2xywh,
    npu_bbox_coder_encode_yolo,
    npu_multiclass_nms,
    npu_single_level_responsible_flags,
)
from torch_npu.contrib.function.tensors import npu_fast_condition_index_put, npu_fused_attention

__all__ = [
    "npu_batched_multiclass_nms",
    "npu_bbox_coder_decode_xywh2xyxy",
    "npu_bbox_coder_encode_xyxy2xywh",
    "npu_bbox_coder_encode_yolo",
    "npu_fast_condition_index_put",
    "npu_fused_attention",
    "npu_multiclass_nms",
    "npu_single_level_responsible_flags",
]
