"""Exporting NPU tensors through DLPack."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from torch_npu._core.formats import Format, get_npu_format


def wrap_device_query(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def __dlpack_device__(self: torch.Tensor) -> Any:
        if self.device.type == "npu":
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    return __dlpack_device__


def wrap_export(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def __dlpack__(self: torch.Tensor, *, stream: Any = None, **options: Any) -> Any:
        if self.device.type != "npu":
            return original(self, stream=stream, **options)
        if self.layout == torch.strided and get_npu_format(self) == Format.FRACTAL_NZ:
            raise BufferError("DLPack cannot describe FRACTAL_NZ. Export tensor.clone().")
        capsule = original(self, **options)
        if stream not in (None, -1):
            torch.accelerator.current_stream(self.device).synchronize()
        return capsule

    return __dlpack__
