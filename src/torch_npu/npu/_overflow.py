"""Overflows: an inf or a NaN on most chips, and a flag on one that saturates."""

import math

import torch

from torch_npu import _C
from torch_npu._core import settings


def is_support_inf_nan() -> bool:
    return not _C.saturates()


def get_npu_overflow_flag() -> bool:
    """Wait for the current stream, and return whether one of its results has saturated."""
    if is_support_inf_nan():
        raise RuntimeError(
            "There is no overflow flag, since this chip computes with inf and NaN. "
            "Use torch.npu.utils.npu_check_overflow."
        )
    return _C.has_overflowed()


def clear_npu_overflow_flag() -> None:
    if is_support_inf_nan():
        settings.warn(
            "There is no overflow flag to clear: this chip has inf and NaN.", stacklevel=2
        )
    else:
        _C.clear_overflow()


def npu_check_overflow(grad: torch.Tensor | float) -> bool:
    """Return whether `grad` holds an inf or a NaN. A saturating chip reads and clears its flag."""
    if not isinstance(grad, torch.Tensor | float):
        raise TypeError(f"grad must be a tensor or a float, not {type(grad).__name__}")
    if is_support_inf_nan():
        return not (math.isfinite(grad) if isinstance(grad, float) else grad.isfinite().all())
    overflowed = get_npu_overflow_flag()
    clear_npu_overflow_flag()
    return overflowed
