"""Sending NPU tensors and events to other processes."""

from torch_npu.multiprocessing import reductions

__all__ = ["reductions"]
