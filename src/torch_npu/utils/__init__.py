"""Helpers that are not about one device."""

from torch_npu.npu.utils import get_cann_version

__all__ = ["get_cann_version"]
