"""TensorFlow's variant of RMSprop."""

from torch.optim.optimizer import ParamsT

from torch_npu.optim._state import begin_step
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedRMSpropTF(NpuFusedOptimizerBase):
    """RMSprop as in TensorFlow: the mean square starts at 1, and eps lies under the root."""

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
        starts = {name: 0 for name in needed if needed[name]}
        for parameter, grad, state in begin_step(self, group_index, square_avg=1, **starts):
            if group["decoupled_decay"]:
                parameter.mul_(1 - group["weight_decay"])
            else:
                grad = grad.add(parameter, alpha=group["weight_decay"])
            variance = state["square_avg"].lerp_(grad.square(), 1 - group["alpha"])
            if group["centered"]:
                variance = variance - state["grad_avg"].lerp_(grad, 1 - group["alpha"]).square()
            update, rate = grad / (variance + group["eps"]).sqrt(), group["lr"]
            if group["momentum"]:
                inner, rate = (rate, 1) if group["lr_in_momentum"] else (1, rate)
                update = state["momentum_buffer"].mul_(group["momentum"]).add_(update, alpha=inner)
            parameter.sub_(update, alpha=rate)
