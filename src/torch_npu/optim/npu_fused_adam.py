"""PyTorch's Adam under the vendor's name."""

from torch import optim
from torch.optim.optimizer import ParamsT

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedAdam(optim.Adam, NpuFusedOptimizerBase):
    """`torch.optim.Adam` with foreach operators, and the methods of `NpuFusedOptimizerBase`.

    Args:
        params (iterable): the parameters to optimize, or dicts that define parameter groups.
        lr (float): the learning rate.
        betas (pair of floats): the decay rates of the averages of the gradient and its square.
        eps (float): added to the denominator.
        weight_decay (float): the L2 penalty.
        amsgrad (bool): whether to use the AMSGrad variant.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, foreach=True)
