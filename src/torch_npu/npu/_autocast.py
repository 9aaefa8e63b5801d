"""Getting and setting autocast's state for the NPU."""

import torch

from torch_npu.npu.utils import is_available, is_bf16_supported


def get_amp_supported_dtype() -> list[torch.dtype]:
    """Return autocast's dtypes: float16, float32, and bfloat16 if the chip supports it."""
    has_bfloat16 = not is_available() or is_bf16_supported()
    return [torch.float16, torch.float32, *([torch.bfloat16] if has_bfloat16 else [])]


def is_autocast_enabled() -> bool:
    """Return whether autocast is enabled for the NPU in this thread."""
    return torch.is_autocast_enabled("npu")


def set_autocast_enabled(enable: bool) -> None:
    """Enable or disable autocast for the NPU in this thread. Prefer `torch.autocast("npu")`.

    Args:
        enable: Whether autocast is enabled.
    """
    torch.set_autocast_enabled("npu", enable)


def get_autocast_dtype() -> torch.dtype:
    """Return the lower-precision dtype that autocast uses on the NPU in this thread."""
    return torch.get_autocast_dtype("npu")


def set_autocast_dtype(dtype: torch.dtype) -> None:
    """Set the lower-precision dtype that autocast uses on the NPU in this thread.

    Args:
        dtype: Usually `torch.float16` or `torch.bfloat16`.
    """
    torch.set_autocast_dtype("npu", dtype)
