"""The base class of the fused optimizers."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torch_npu.utils.combine_tensors import is_combined_tensor_valid, npu_combine_tensors


class NpuFusedOptimizerBase(torch.optim.Optimizer):
    """The base class of the fused optimizers.

    A subclass defines `_group_step(group_index)`, which updates the parameters of one group.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        default (dict): the default options of each group.
    """

    def __init__(self, params: ParamsT, default: dict[str, Any]) -> None:
        for name, value in default.items():
            # For these options, -1 turns the feature off.
            may_be_negative = name in ("warmup", "t_total", "max_grad_norm")
            if isinstance(value, int | float) and value < 0 and not may_be_negative:
                raise ValueError(f"{name} must not be negative, but is {value}")
        super().__init__(params, default)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update all parameters that have a gradient.

        Args:
            closure (callable, optional): evaluates the model again and returns the loss.

        Returns:
            The closure's loss, or None.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        for index in range(len(self.param_groups)):
            self._group_step(index)
        return loss

    def _group_step(self, group_index: int) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _group_step")

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Reset the gradients of all parameters.

        Args:
            set_to_none (bool): whether to free the gradients. Unlike in PyTorch, the default is to
                fill them with zeros, which keeps them in their combined buffer.
        """
        super().zero_grad(set_to_none)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Tensor:
        """Clip the gradients of all groups in place by their total norm.

        Args:
            max_norm (float): the largest total norm allowed.
            norm_type (float): the order of the norm, which may be `inf`.

        Returns:
            The total norm before clipping.
        """
        return torch.nn.utils.clip_grad_norm_(list(self._params_with_grad()), max_norm, norm_type)

    def get_combined_params(self) -> list[Tensor | None]:
        """Move the parameters that have gradients into flat buffers, unless they are there.

        Returns:
            The float32 buffer and the float16 buffer. Either is None if no parameter has its dtype.
        """
        return self._combine("params", list(self._params_with_grad()))

    def get_combined_grads(self) -> list[Tensor | None]:
        """Move the gradients into flat buffers, unless they are there.

        Returns:
            The float32 buffer and the float16 buffer. Either is None if no gradient has its dtype.
        """
        return self._combine(
            "grads", [p.grad for p in self._params_with_grad() if p.grad is not None]
        )

    def _params_with_grad(self) -> Iterator[Tensor]:
        return (p for group in self.param_groups for p in group["params"] if p.grad is not None)

    def _combine(self, kind: str, tensors: list[Tensor]) -> list[Tensor | None]:
        buffers: list[Tensor | None] = vars(self).setdefault(f"_combined_{kind}", [None, None])
        for index, dtype in enumerate((torch.float32, torch.float16)):
            members = [tensor for tensor in tensors if tensor.dtype == dtype]
            if not is_combined_tensor_valid(buffers[index], members):
                buffers[index] = npu_combine_tensors(members)
        return buffers
