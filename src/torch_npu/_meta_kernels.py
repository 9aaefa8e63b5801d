"""The shapes and dtypes of the torch_npu operators' results, for tracing and for DTensor."""

import torch
from torch import Tensor


def _rms_norm(values: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    rows = (*values.shape[: values.ndim - gamma.ndim], *[1] * gamma.ndim)
    return values.new_empty(values.shape), values.new_empty(rows, dtype=torch.float32)


def _rms_norm_backward(
    grad: Tensor, values: Tensor, gamma: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor]:
    return values.new_empty(values.shape), gamma.new_empty(gamma.shape, dtype=torch.float32)


torch.library.register_fake("npu::npu_rms_norm", _rms_norm)
torch.library.register_fake("npu::npu_rms_norm_backward", _rms_norm_backward)
