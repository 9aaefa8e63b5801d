"""PyTorch's RMSprop under the vendor's name."""

from torch import optim
from torch.optim.optimizer import ParamsT

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedRMSprop(optim.RMSprop, NpuFusedOptimizerBase):
    """`torch.optim.RMSprop` with foreach operators, and the methods of `NpuFusedOptimizerBase`.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        alpha (float): the decay rate of the average of squared gradients.
        eps (float): added to the denominator.
        weight_decay (float): the L2 penalty.
        momentum (float): the momentum factor.
        centered (bool): whether to normalize by the gradient's variance, not its mean square.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(params, lr, alpha, eps, weight_decay, momentum, centered, foreach=True)
