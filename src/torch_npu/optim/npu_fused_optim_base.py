from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torch_npu.utils import is_combined_tensor_valid, npu_combine_tensors


class NpuFusedOptimizerBase(torch.optim.Optimizer):
    """A subclass defines `_group_step`, which updates the parameters of one group."""

    def __init__(self, params: ParamsT, default: dict[str, Any]) -> None:
        for name, value in default.items():
            signed = name in ("warmup", "t_total", "max_grad_norm")  # where -1 means none
            if isinstance(value, int | float) and value < 0 and not signed:
                raise ValueError(f"{name} must not be negative, but is {value}")
        super().__init__(params, default)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for index in range(len(self.param_groups)):
            self._group_step(index)
        return loss

    def _group_step(self, group_index: int) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _group_step")

    def zero_grad(self, set_to_none: bool = False) -> None:
        super().zero_grad(set_to_none)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Tensor:
        """Clip the gradients of all groups together, and return their norm."""
        return torch.nn.utils.clip_grad_norm_(list(self._trained()), max_norm, norm_type)

    def get_combined_params(self) -> list[Tensor | None]:
        """Return the flat buffers of the float32 and the float16 parameters that have gradients."""
        return self._combine("params", list(self._trained()))

    def get_combined_grads(self) -> list[Tensor | None]:
        """Return the flat buffers of the float32 and the float16 gradients."""
        return self._combine("grads", [p.grad for p in self._trained() if p.grad is not None])

    def _trained(self) -> Iterator[Tensor]:
        return (p for group in self.param_groups for p in group["params"] if p.grad is not None)

    def _combine(self, kind: str, tensors: list[Tensor]) -> list[Tensor | None]:
        buffers: list[Tensor | None] = vars(self).setdefault(f"_combined_{kind}", [None, None])
        for index, dtype in enumerate((torch.float32, torch.float16)):
            members = [tensor for tensor in tensors if tensor.dtype == dtype]
            if not is_combined_tensor_valid(buffers[index], members):
                buffers[index] = npu_combine_tensors(members)
        return buffers
