"""Cases for npu_apply_adam_w."""

import torch

from tests.ops.harness import case, refuses, uniform

RATES = {"lr": 0.1, "weight_decay": 0.2, "beta1": 0.9, "beta2": 0.8, "epsilon": 0.01}
STEP = RATES | {"beta1_power": 0.9**2, "beta2_power": 0.8**2, "grad": uniform(-1, 1, 6)}
STATE = {"var": uniform(-1, 1, 6), "m": uniform(-1, 1, 6), "v": uniform(0, 1, 6)}


@case(
    "npu_apply_adam_w.out",
    **STEP,
    max_grad_norm=uniform(0, 1, 6),
    amsgrad=True,
    maximize=True,
    **STATE,
)
@case("npu_apply_adam_w.out", **STEP, max_grad_norm=None, amsgrad=None, maximize=None, **STATE)
def apply_adam_w(
    grad,
    max_grad_norm,
    amsgrad,
    maximize,
    var,
    m,
    v,
    lr,
    weight_decay,
    beta1,
    beta2,
    epsilon,
    **powers,
):
    optimizer = torch.optim.AdamW(
        [var], lr, (beta1, beta2), epsilon, weight_decay, bool(amsgrad), maximize=bool(maximize)
    )
    optimizer.state[var] = {
        "step": torch.tensor(2.0),
        "exp_avg": m,
        "exp_avg_sq": v,
        "max_exp_avg_sq": max_grad_norm,
    }
    var.grad = grad
    optimizer.step()
    return var, m, v


refuses(
    "npu_apply_adam_w",
    r"out=\(var, m, v\)",
    **STEP,
    max_grad_norm=None,
    amsgrad=None,
    maximize=None,
)
