"""PyTorch's Adadelta under the vendor's name."""

from torch import optim
from torch.optim.optimizer import ParamsT

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedAdadelta(optim.Adadelta, NpuFusedOptimizerBase):
    """`torch.optim.Adadelta` with foreach operators, and the methods of `NpuFusedOptimizerBase`.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): scales each update.
        rho (float): the decay rate of the averages of squared gradients and updates.
        eps (float): added under the square roots.
        weight_decay (float): the L2 penalty.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, rho, eps, weight_decay, foreach=True)
