"""Detecting overflow. Most chips produce inf or NaN; one that saturates sets a flag instead."""

import math

import torch

from torch_npu import _C
from torch_npu._core import settings


def is_support_inf_nan() -> bool:
    """Return whether an overflow gives inf or NaN. Otherwise the chip saturates and sets a flag."""
    return not _C.saturates()


def get_npu_overflow_flag() -> bool:
    """Wait for the current stream, and return whether any of its results has saturated.

    Raises:
        RuntimeError: If the chip computes with inf and NaN, and so has no flag.
    """
    if is_support_inf_nan():
        raise RuntimeError(
            "There is no overflow flag, since this chip computes with inf and NaN. "
            "Use torch.npu.utils.npu_check_overflow."
        )
    return _C.has_overflowed()


def clear_npu_overflow_flag() -> None:
    """Clear the overflow flag. On a chip that computes with inf and NaN, this only warns."""
    if is_support_inf_nan():
        settings.warn(
            "There is no overflow flag to clear: this chip has inf and NaN.", stacklevel=2
        )
    else:
        _C.clear_overflow()


def npu_check_overflow(grad: torch.Tensor | float) -> bool:
    """Return whether an overflow has occurred, on either kind of chip.

    Args:
        grad: The value to check for inf and NaN. A chip that saturates ignores it, and reads and
            clears its overflow flag instead.
    """
    if not isinstance(grad, torch.Tensor | float):
        raise TypeError(f"grad must be a tensor or a float, not {type(grad).__name__}")
    if is_support_inf_nan():
        return not (math.isfinite(grad) if isinstance(grad, float) else grad.isfinite().all())
    overflowed = get_npu_overflow_flag()
    clear_npu_overflow_flag()
    return overflowed
