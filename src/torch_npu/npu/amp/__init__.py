"""Mixed precision: torch.amp's tools, with "npu" filled in."""

from collections.abc import Callable
from typing import Any

import torch

from torch_npu.npu import _overflow

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(torch.amp.autocast_mode.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.grad_scaler.GradScaler):
    """With `dynamic=False` the scale stays as it is, and steps that overflow are still skipped."""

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
        super().update(self._scale if new_scale is None and not self._dynamic else new_scale)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, cast_inputs: torch.dtype | None = None
) -> Any:
    return torch.amp.custom_fwd(fwd, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    return torch.amp.custom_bwd(bwd, device_type="npu")
