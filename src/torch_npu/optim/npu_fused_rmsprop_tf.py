"""TensorFlow's variant of RMSprop."""

from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedRMSpropTF(NpuFusedOptimizerBase):
    """RMSprop as in TensorFlow: the mean square starts at 1, and `eps` is under the square root.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        alpha (float): the decay rate of the average of squared gradients.
        eps (float): added to that average before its square root is taken.
        weight_decay (float): the L2 penalty, or the decoupled decay.
        momentum (float): the momentum factor.
        centered (bool): whether to normalize by the gradient's variance, not its mean square.
        decoupled_decay (bool): whether to multiply the weights by `1 - weight_decay` instead of
            adding a penalty to the gradient.
        lr_in_momentum (bool): whether the learning rate scales updates before they enter the
            momentum buffer, and not after.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.9,
        eps: float = 1e-10,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        decoupled_decay: bool = False,
        lr_in_momentum: bool = True,
    ) -> None:
        rates = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
        }
        super().__init__(
            params,
            rates
            | {
                "centered": centered,
                "decoupled_decay": decoupled_decay,
                "lr_in_momentum": lr_in_momentum,
            },
        )

    def _group_step(self, group_index: int) -> None:
        group = self.param_groups[group_index]
        needed = {"momentum_buffer": group["momentum"], "grad_avg": group["centered"]}
        initial_values = {name: 0 for name in needed if needed[name]}
        for parameter, grad, state in begin_step(self, group_index, square_avg=1, **initial_values):
            if group["decoupled_decay"]:
                parameter.mul_(1 - group["weight_decay"])
            else:
                grad = grad.add(parameter, alpha=group["weight_decay"])
            variance = state["square_avg"].lerp_(grad.square(), 1 - group["alpha"])
            if group["centered"]:
                variance = variance - state["grad_avg"].lerp_(grad, 1 - group["alpha"]).square()
            update, rate = grad / (variance + group["eps"]).sqrt(), group["lr"]
            if group["momentum"]:
                buffer_rate, rate = (rate, 1) if group["lr_in_momentum"] else (1, rate)
                update = (
                    state["momentum_buffer"].mul_(group["momentum"]).add_(update, alpha=buffer_rate)
                )
            parameter.sub_(update, alpha=rate)
