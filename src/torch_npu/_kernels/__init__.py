"""Kernels of ATen operators that only translate their arguments for a fused operator.

They are in Python because these operators' C++ signatures change with each release of torch.
"""

import torch

from torch_npu._kernels import scaled_mm, varlen_attention

_library = torch.library.Library("aten", "IMPL")


def register() -> None:
    """Register the kernels of those operators that this release of torch has."""
    for name, kernel in (scaled_mm.KERNELS | varlen_attention.KERNELS).items():
        if hasattr(torch.ops.aten, name.partition(".")[0]):
            _library.impl(name, kernel, "PrivateUse1")
