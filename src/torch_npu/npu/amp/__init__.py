"""Automatic mixed precision: the tools of `torch.amp`, with the device type set to "npu"."""

from collections.abc import Callable
from typing import Any

import torch

from torch_npu.npu import _overflow

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(torch.amp.autocast_mode.autocast):
    """A context or decorator that runs NPU operators in mixed precision, as `torch.autocast` does.

    Args:
        enabled: Whether autocast is enabled in the region.
        dtype: The lower-precision dtype.
        cache_enabled: Whether the casts of weights are cached.
    """

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.grad_scaler.GradScaler):
    """Scales the loss so that small float16 gradients do not underflow. See `torch.amp.GradScaler`.

    Args:
        init_scale: The initial scale.
        growth_factor: Multiplies the scale after `growth_interval` steps without an overflow.
        backoff_factor: Multiplies the scale after a step that overflows.
        growth_interval: The number of consecutive steps without an overflow before the scale grows.
        dynamic: If False, the scale stays constant. Steps that overflow are still skipped.
        enabled: If False, nothing is scaled, and `step` only calls the optimizer.

    Example:
        >>> scaler = torch.npu.amp.GradScaler()
        >>> with torch.npu.amp.autocast():
        ...     loss = model(batch).sum()
        >>> scaler.scale(loss).backward()
        >>> scaler.step(optimizer)
        >>> scaler.update()
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    get_npu_overflow_flag = staticmethod(_overflow.get_npu_overflow_flag)
    clear_npu_overflow_flag = staticmethod(_overflow.clear_npu_overflow_flag)

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        """Update the scale at the end of an iteration.

        Args:
            new_scale: The scale to use from now on. By default it is adjusted, if `dynamic`.
        """
        super().update(self._scale if new_scale is None and not self._dynamic else new_scale)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: torch.dtype | None = None
) -> Any:
    """Decorate the `forward` of an autograd function, for use under autocast on the NPU.

    Args:
        fwd: The method. Omit it to get a decorator.
        cast_inputs: If given, then under autocast the floating-point NPU inputs are cast to this
            dtype, and `forward` runs with autocast disabled.
    """
    return torch.amp.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    """Decorate the `backward` of an autograd function, to run with its forward's autocast state.

    Args:
        bwd: The method. Its `forward` must be decorated with `custom_fwd`.
    """
    return torch.amp.custom_bwd(bwd, device_type="npu")
