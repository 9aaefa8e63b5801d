"""The AdamP optimizer."""

import math

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step, update_moments
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedAdamP(NpuFusedOptimizerBase):
    """AdamP (arXiv 2006.08217): scale-invariant weights do not move along themselves."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        options = {"delta": delta, "wd_ratio": wd_ratio, "nesterov": nesterov}
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay} | options
        )

    def _group_step(self, group_index: int) -> None:
        group = self.param_groups[group_index]
        (beta1, beta2), eps = group["betas"], group["eps"]
        for parameter, grad, state in begin_step(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = update_moments(state, grad, beta1, beta2)
            direction = mean.lerp(grad, 1 - beta1) if group["nesterov"] else mean
            plain = direction / (square.sqrt() / math.sqrt(1 - beta2 ** state["step"]) + eps)
            update, decay = plain, parameter.new_ones(())
            # Invariance of each channel comes last, since it overrules that of the whole.
            for rows in (1, len(parameter)) if parameter.ndim > 1 else ():
                unit, slope = (t.reshape(rows, -1) for t in (parameter, grad))
                unit, slope = (t / (t.norm(dim=1, keepdim=True) + eps) for t in (unit, slope))
                invariant = (unit * slope).sum(1).abs().max() < group["delta"] / unit.shape[
                    1
                ] ** 0.5
                radial = unit * (unit * plain.reshape(rows, -1)).sum(1, keepdim=True)
                update = torch.where(invariant, plain - radial.reshape(plain.shape), update)
                decay = decay.masked_fill(invariant, group["wd_ratio"])
            parameter.mul_(1 - group["lr"] * group["weight_decay"] * decay)
            parameter.sub_(update, alpha=group["lr"] / (1 - beta1 ** state["step"]))
