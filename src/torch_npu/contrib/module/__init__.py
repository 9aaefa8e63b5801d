"""Layers for vision, training and quantized inference from the vendor's model zoo."""

from torch_npu.contrib.module.quantized import LinearQuant, LinearWeightQuant, QuantConv2d
from torch_npu.contrib.module.training import (
    LabelSmoothingCrossEntropy,
    MultiheadAttention,
    NpuCachedDropout,
    NpuDropPath,
    NpuFairseqDropout,
    Prefetcher,
)
from torch_npu.contrib.module.vision import ChannelShuffle, Focus, PSROIPool, ROIAlign

__all__ = [
    "ChannelShuffle",
    "Focus",
    "LabelSmoothingCrossEntropy",
    "LinearQuant",
    "LinearWeightQuant",
    "MultiheadAttention",
    "NpuCachedDropout",
    "NpuDropPath",
    "NpuFairseqDropout",
    "PSROIPool",
    "Prefetcher",
    "QuantConv2d",
    "ROIAlign",
]
