"""Copies of the torch functions that `_patches` changes in place, taken before it does so."""

from types import FunctionType

import torch.multiprocessing.reductions

_function = torch.multiprocessing.reductions.reduce_tensor
reduce_tensor = FunctionType(
    _function.__code__, _function.__globals__, None, None, _function.__closure__
)
