"""Levels of determinism, and switching determinism on or off for a part of a model."""

from typing import Any

import torch

from torch_npu import _C
from torch_npu.npu.utils import _is_gte_cann_version

_MIN_CANN_VERSION = {2: "8.5.0", 3: "9.2.0"}


def set_deterministic_level(level: int) -> None:
    """Choose how reproducible results are. This also sets `torch.use_deterministic_algorithms`.

    Args:
        level: 0 turns determinism off. With 1, the same call gives the same result. 2 also fixes
            the order of accumulation, and needs CANN 8.5.0. 3 also makes results independent of the
            batch size, and needs CANN 9.2.0.
    """
    if level not in (0, 1, 2, 3):
        raise ValueError(f"level must be 0, 1, 2 or 3, not {level!r}")
    if level in _MIN_CANN_VERSION and not _is_gte_cann_version(_MIN_CANN_VERSION[level]):
        raise RuntimeError(
            f"Deterministic level {level} needs CANN {_MIN_CANN_VERSION[level]} or newer."
        )
    _C.set_deterministic_level(max(level, 1))
    torch.use_deterministic_algorithms(level > 0)


def _get_deterministic_level() -> int:
    return _C.deterministic_level() if torch.are_deterministic_algorithms_enabled() else 0


class _Switch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, enabled: bool) -> torch.Tensor:
        ctx.enabled = enabled
        torch.use_deterministic_algorithms(enabled)
        return tensor

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        torch.use_deterministic_algorithms(not ctx.enabled)
        return grad, None


def enable_deterministic_with_backward(tensor: torch.Tensor) -> torch.Tensor:
    """Turn determinism on from here, and off again when the backward pass reaches this point.

    Args:
        tensor: The activation at the start of the deterministic region.

    Returns:
        The tensor to use in its place, with the same values.
    """
    return _Switch.apply(tensor, True)  # type: ignore[no-any-return]


def disable_deterministic_with_backward(tensor: torch.Tensor) -> torch.Tensor:
    """Turn determinism off from here, and on again when the backward pass reaches this point.

    Args:
        tensor: The activation at the end of the deterministic region.

    Returns:
        The tensor to use in its place, with the same values.
    """
    return _Switch.apply(tensor, False)  # type: ignore[no-any-return]
