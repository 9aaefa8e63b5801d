"""Detecting silent data corruption: wrong results from a chip that reports no error."""

from torch_npu.asd.checksum import matmul_checksum
from torch_npu.asd.gradients import register_asd_hook

__all__ = ["matmul_checksum", "register_asd_hook"]
