"""Sends NPU tensors to other processes through `torch_npu.multiprocessing.reductions`."""

from types import FunctionType
from typing import Any

import torch

from torch_npu._core import torch_originals  # noqa: F401  (It must copy reduce_tensor first.)


def redirect_reduce_tensor(original: FunctionType) -> Any:
    """Replace the function's code, since frameworks may have imported it by name already."""

    def reduce_tensor(tensor: Any) -> Any:  # This runs with the globals of torch's module.
        from torch_npu.multiprocessing import reductions

        return reductions.reduce_tensor(tensor)

    if original.__closure__ is not None:  # Another library has wrapped it.
        return reduce_tensor
    original.__code__ = reduce_tensor.__code__
    return original


def register_reducers(reducers: dict[type, Any]) -> None:
    from torch_npu.multiprocessing import reductions

    for kind in (torch.Tensor, torch.nn.Parameter):
        reducers[kind] = reductions._reduce_for_one_receiver
