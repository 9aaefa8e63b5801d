"""Per-parameter state for the optimizers that PyTorch lacks. Nothing here synchronizes."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_State = dict[str, Any]


def begin_step(
    optimizer: torch.optim.Optimizer, index: int, **initial_values: float
) -> Iterator[tuple[Tensor, Tensor, _State]]:
    """Yield each parameter of a group that has a gradient, with that gradient and its state.

    This increments the state's step count. A state tensor that is missing is created, and filled
    with its entry in `initial_values`.
    """
    for parameter in optimizer.param_groups[index]["params"]:
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            raise RuntimeError(f"{type(optimizer).__name__} does not support sparse gradients")
        state = optimizer.state[parameter]
        for name in initial_values.keys() - state.keys():
            state[name] = torch.full_like(parameter, initial_values[name])
        state["step"] = state.get("step", 0) + 1
        yield parameter, parameter.grad, state


def update_moments(
    state: _State, grad: Tensor, beta1: float, beta2: float
) -> tuple[Tensor, Tensor]:
    """Update Adam's moving averages of the gradient and its square in place, and return them."""
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise ValueError(f"The betas must lie in [0, 1), but are {beta1} and {beta2}")
    square = state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    return state["exp_avg"].lerp_(grad, 1 - beta1), square
