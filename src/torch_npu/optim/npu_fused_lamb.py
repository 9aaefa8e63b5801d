"""The LAMB optimizer."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step, update_moments
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


def _norm(tensor: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(tensor, dtype=torch.float32)
    return norm


class NpuFusedLamb(NpuFusedOptimizerBase):
    """LAMB (arXiv 1904.00962) without bias correction, and with weight norms capped at 10.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        betas (pair of floats): the decay rates of the averages of the gradient and its square.
        eps (float): added to the denominator.
        weight_decay (float): the decoupled weight decay.
        adam (bool): whether to fix the trust ratio at 1, which gives Adam's update.
        use_global_grad_norm (bool): whether to divide the gradients by their total norm, if that
            exceeds 1.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
        use_global_grad_norm: bool = False,
    ) -> None:
        options = {"adam": adam, "use_global_grad_norm": use_global_grad_norm}
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay} | options
        )

    def _group_step(self, group_index: int) -> None:
        group = self.defaults | self.param_groups[group_index]
        grad_divisor: Tensor | float = 1
        if group["use_global_grad_norm"]:
            grads = [p.grad for p in self._params_with_grad() if p.grad is not None]
            grad_divisor = torch.nn.utils.get_total_norm(grads).clamp_min(1)
        for parameter, grad, state in begin_step(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = update_moments(state, grad / grad_divisor, *group["betas"])
            update = (mean / (square.sqrt() + group["eps"])).add_(
                parameter, alpha=group["weight_decay"]
            )
            if not group["adam"]:
                weight_norm, update_norm = _norm(parameter).clamp_max(10), _norm(update)
                update *= torch.where(weight_norm * update_norm > 0, weight_norm / update_norm, 1)
            parameter.sub_(update, alpha=group["lr"])
