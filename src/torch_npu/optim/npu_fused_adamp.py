"""The AdamP optimizer."""

import math

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step, update_moments
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedAdamP(NpuFusedOptimizerBase):
    """AdamP (arXiv 2006.08217): Adam without the radial update of scale-invariant weights.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        betas (pair of floats): the decay rates of the averages of the gradient and its square.
        eps (float): added to the denominators.
        weight_decay (float): the decoupled weight decay.
        delta (float): a weight counts as scale-invariant if its cosine similarity with its gradient
            is below `delta / sqrt(size)`, for each channel or for the whole tensor.
        wd_ratio (float): multiplies the weight decay of scale-invariant weights.
        nesterov (bool): whether to use Nesterov momentum.
    """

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
            adam_update = direction / (square.sqrt() / math.sqrt(1 - beta2 ** state["step"]) + eps)
            update, decay = adam_update, parameter.new_ones(())
            # Test the whole tensor first and each channel second, so that the per-channel
            # projection takes precedence.
            for rows in (1, len(parameter)) if parameter.ndim > 1 else ():
                unit_weight, unit_grad = (t.reshape(rows, -1) for t in (parameter, grad))
                unit_weight, unit_grad = (
                    t / (t.norm(dim=1, keepdim=True) + eps) for t in (unit_weight, unit_grad)
                )
                cosine = (unit_weight * unit_grad).sum(1).abs().max()
                invariant = cosine < group["delta"] / unit_weight.shape[1] ** 0.5
                radial = unit_weight * (unit_weight * adam_update.reshape(rows, -1)).sum(
                    1, keepdim=True
                )
                update = torch.where(
                    invariant, adam_update - radial.reshape(adam_update.shape), update
                )
                decay = decay.masked_fill(invariant, group["wd_ratio"])
            parameter.mul_(1 - group["lr"] * group["weight_decay"] * decay)
            parameter.sub_(update, alpha=group["lr"] / (1 - beta1 ** state["step"]))
