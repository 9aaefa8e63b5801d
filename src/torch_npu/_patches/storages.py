"""Copies an NPU storage to the host for the two torch functions that assume it is there."""

from collections.abc import Callable
from typing import Any

import torch


def wrap_byteswap(original: Callable[..., Any]) -> Callable[..., Any]:
    def _byteswap(self: Any, element_size: int) -> None:
        if self.device.type != "npu":
            original(self, element_size)
            return
        on_host = self.cpu()
        original(on_host, element_size)
        self.copy_(on_host)

    return _byteswap


def wrap_write_record(original: Callable[..., Any]) -> Callable[..., Any]:
    def write_record(self: Any, name: str, data: Any, size: int) -> None:
        is_on_device = torch.is_storage(data) and data.device.type == "npu"
        original(self, name, data.cpu() if is_on_device else data, size)

    return write_record
