"""PyTorch's SGD under the vendor's name."""

from torch import optim
from torch.optim.optimizer import ParamsT

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedSGD(optim.SGD, NpuFusedOptimizerBase):
    """`torch.optim.SGD` with foreach operators, and the methods of `NpuFusedOptimizerBase`.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        momentum (float): the momentum factor.
        dampening (float): a new gradient enters the momentum with the weight `1 - dampening`.
        weight_decay (float): the L2 penalty.
        nesterov (bool): whether to use Nesterov momentum.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr, momentum, dampening, weight_decay, nesterov, foreach=True)
