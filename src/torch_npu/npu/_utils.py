"""Parsing device arguments. Torch looks for `_get_device_index` in a module of this name."""

import operator

import torch

from torch_npu import _C

DeviceLike = torch.device | str | int | None


def _get_device_index(device: DeviceLike, optional: bool = True, allow_cpu: bool = False) -> int:
    """Return the index of an NPU. With `optional`, no index means the current device's."""
    index: int | None
    if isinstance(device, str | torch.device):
        device = torch.device(device)
        if allow_cpu and device.type == "cpu":
            return -1
        if device.type != "npu":
            raise ValueError(f"Expected a npu device, but got: {device}")
        index = device.index
    else:
        index = None if device is None else operator.index(device)
    if index is not None:
        return index
    if not optional:
        raise ValueError(f"Expected a npu device with an index or an integer, but got: {device}")
    return _C.current_device()


def _checked_index(device: DeviceLike) -> int:
    index = _get_device_index(device)
    _C.check_device_index(index)
    return index
