"""Lets flex_attention accept NPU tensors."""

from collections.abc import Callable

import torch


def admit_npu(original: Callable[..., None]) -> Callable[..., None]:
    def _validate_device(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != "npu":
            original(query, key, value)

    return _validate_device
