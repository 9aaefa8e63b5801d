"""How DTensor may shard the torch_npu operators that are not composed of ATen's."""

from typing import Any

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from torch_npu import _meta_kernels  # noqa: F401  DTensor takes shapes from them

# The placements of the results and of the tensor arguments, for each way to run an operator.
_Ways = list[tuple[list[Placement], list[Placement]]]
_WHOLE = Replicate()


def _by_rows(values: Any, gamma: Any) -> list[Placement]:
    return [_WHOLE, *(Shard(dim) for dim in range(values.ndim - gamma.ndim))]


def _rms_norm(values: Any, gamma: Any, epsilon: float = 1e-6) -> _Ways:
    return [([rows, rows], [rows, _WHOLE]) for rows in _by_rows(values, gamma)]


def _rms_norm_backward(grad: Any, values: Any, gamma: Any, rstd: Any) -> _Ways:
    return [
        ([rows, _WHOLE if rows == _WHOLE else Partial()], [rows, rows, _WHOLE, rows])
        for rows in _by_rows(values, gamma)
    ]


register_sharding(torch.ops.npu.npu_rms_norm.default)(_rms_norm)
register_sharding(torch.ops.npu.npu_rms_norm_backward.default)(_rms_norm_backward)
