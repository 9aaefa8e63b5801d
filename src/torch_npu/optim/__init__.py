"""The vendor's fused optimizers."""

from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase
from torch_npu.optim._published import (
    NpuFusedAdamP,
    NpuFusedBertAdam,
    NpuFusedLamb,
    NpuFusedRMSpropTF,
)
from torch_npu.optim._standard import (
    NpuFusedAdadelta,
    NpuFusedAdam,
    NpuFusedAdamW,
    NpuFusedRMSprop,
    NpuFusedSGD,
)

__all__ = [
    "NpuFusedAdadelta",
    "NpuFusedAdam",
    "NpuFusedAdamP",
    "NpuFusedAdamW",
    "NpuFusedBertAdam",
    "NpuFusedLamb",
    "NpuFusedOptimizerBase",
    "NpuFusedRMSprop",
    "NpuFusedRMSpropTF",
    "NpuFusedSGD",
]
