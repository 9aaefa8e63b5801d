"""BERT's variant of Adam."""

import math
from collections.abc import Callable

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step, update_moments
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase

# Each schedule gives the learning rate's multiplier after the warm-up. Its arguments are the
# progress and the warm-up's length, both as fractions of the total steps.
_SCHEDULES: dict[str, Callable[[float, float], float]] = {
    "warmup_constant": lambda progress, warmup: 1,
    "warmup_cosine": lambda progress, warmup: (1 + math.cos(math.pi * progress)) / 2,
    "warmup_linear": lambda progress, warmup: max((1 - progress) / (1 - warmup), 0),
    "warmup_poly": lambda progress, warmup: math.sqrt(max(1 - progress, 0)),
}


class NpuFusedBertAdam(NpuFusedOptimizerBase):
    """BERT's Adam: no bias correction, decoupled weight decay, clipping and a built-in schedule.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the peak learning rate.
        warmup (float): the fraction of `t_total` in which the rate rises linearly, or -1 for none.
        t_total (int): the total number of steps, or -1 for a constant learning rate.
        schedule (str): "warmup_linear", "warmup_cosine", "warmup_constant" or "warmup_poly".
        b1, b2 (float): the decay rates of the averages of the gradient and its square.
        e (float): added to the denominator.
        weight_decay (float): the decoupled weight decay.
        max_grad_norm (float): each group's gradients are clipped to this norm, or not if it is -1.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.999,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = 1.0,
    ) -> None:
        if schedule not in _SCHEDULES:
            raise ValueError(
                f"schedule is {schedule!r}, but must be one of {', '.join(_SCHEDULES)}"
            )
        if not (0 <= warmup < 1 or warmup == -1):
            raise ValueError(f"warmup must be -1 or lie in [0, 1), but is {warmup}")
        timing = {"lr": lr, "warmup": warmup, "t_total": t_total, "schedule": schedule}
        super().__init__(
            params,
            timing
            | {
                "b1": b1,
                "b2": b2,
                "e": e,
                "weight_decay": weight_decay,
                "max_grad_norm": max_grad_norm,
            },
        )

    def _group_step(self, group_index: int) -> None:
        group = self.param_groups[group_index]
        if group["max_grad_norm"] > 0:
            torch.nn.utils.clip_grad_norm_(group["params"], group["max_grad_norm"])
        for parameter, grad, state in begin_step(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = update_moments(state, grad, group["b1"], group["b2"])
            update = (mean / (square.sqrt() + group["e"])).add_(
                parameter, alpha=group["weight_decay"]
            )
            lr_scale, progress, warmup = (
                1.0,
                (state["step"] - 1) / group["t_total"],
                group["warmup"],
            )
            if group["t_total"] != -1:
                lr_scale = (
                    progress / warmup
                    if progress < warmup
                    else _SCHEDULES[group["schedule"]](progress, warmup)
                )
            parameter.sub_(update, alpha=group["lr"] * lr_scale)
