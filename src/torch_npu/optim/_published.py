"""The optimizers that PyTorch lacks. None of them waits for the device."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase

_State = dict[str, Any]


def _members(
    optimizer: torch.optim.Optimizer, index: int, **starts: float
) -> Iterator[tuple[Tensor, Tensor, _State]]:
    """Count a step for each parameter that has a gradient. `starts` fill a new state's tensors."""
    for parameter in optimizer.param_groups[index]["params"]:
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            raise RuntimeError(f"{type(optimizer).__name__} does not support sparse gradients")
        state = optimizer.state[parameter]
        for name in starts.keys() - state.keys():
            state[name] = torch.full_like(parameter, starts[name])
        state["step"] = state.get("step", 0) + 1
        yield parameter, parameter.grad, state


def _moments(state: _State, grad: Tensor, beta1: float, beta2: float) -> tuple[Tensor, Tensor]:
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise ValueError(f"The betas must lie in [0, 1), but are {beta1} and {beta2}")
    square = state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    return state["exp_avg"].lerp_(grad, 1 - beta1), square


def _norm(tensor: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(tensor, dtype=torch.float32)
    return norm


class NpuFusedLamb(NpuFusedOptimizerBase):
    """LAMB (arXiv 1904.00962) without bias correction, and with weight norms capped at 10."""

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
        excess: Tensor | float = 1
        if group["use_global_grad_norm"]:
            grads = [p.grad for p in self._trained() if p.grad is not None]
            excess = torch.nn.utils.get_total_norm(grads).clamp_min(1)
        for parameter, grad, state in _members(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = _moments(state, grad / excess, *group["betas"])
            update = (mean / (square.sqrt() + group["eps"])).add_(
                parameter, alpha=group["weight_decay"]
            )
            if not group["adam"]:
                size, stride = _norm(parameter).clamp_max(10), _norm(update)
                update *= torch.where(size * stride > 0, size / stride, 1)
            parameter.sub_(update, alpha=group["lr"])


# The share of the learning rate after the warm-up, from the progress and the warm-up's length.
_SCHEDULES: dict[str, Callable[[float, float], float]] = {
    "warmup_constant": lambda progress, warmup: 1,
    "warmup_cosine": lambda progress, warmup: (1 + math.cos(math.pi * progress)) / 2,
    "warmup_linear": lambda progress, warmup: max((1 - progress) / (1 - warmup), 0),
    "warmup_poly": lambda progress, warmup: math.sqrt(max(1 - progress, 0)),
}


class NpuFusedBertAdam(NpuFusedOptimizerBase):
    """BERT's Adam: no bias correction, decoupled decay, clipping and a schedule of its own."""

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
        for parameter, grad, state in _members(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = _moments(state, grad, group["b1"], group["b2"])
            update = (mean / (square.sqrt() + group["e"])).add_(
                parameter, alpha=group["weight_decay"]
            )
            share, progress, warmup = 1.0, (state["step"] - 1) / group["t_total"], group["warmup"]
            if group["t_total"] != -1:
                share = (
                    progress / warmup
                    if progress < warmup
                    else _SCHEDULES[group["schedule"]](progress, warmup)
                )
            parameter.sub_(update, alpha=group["lr"] * share)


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
        for parameter, grad, state in _members(self, group_index, exp_avg=0, exp_avg_sq=0):
            mean, square = _moments(state, grad, beta1, beta2)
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
        for parameter, grad, state in _members(self, group_index, square_avg=1, **starts):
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
