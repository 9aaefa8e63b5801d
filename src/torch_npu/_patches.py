"""The few things for which torch has no hook. They are replaced when the device is first used."""

from functools import wraps
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from torch_npu._formats import Format, get_npu_format
from torch_npu.distributed import ProcessGroupHCCL


def apply() -> None:
    _teach_dlpack()
    _teach_multiprocessing()
    _teach_process_groups()


def _teach_multiprocessing() -> None:
    """Torch shares device memory only for CUDA, and has one reducer for all tensors."""
    from torch_npu.multiprocessing import reductions

    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, reductions.reduce_tensor)
    torch.multiprocessing.reductions.reduce_tensor = reductions.reduce_tensor


def _teach_process_groups() -> None:
    """Unless a group names one back end, torch makes Gloo its default, even if it has none."""
    group_class: Any = torch.distributed.ProcessGroup
    register = group_class._register_backend

    def _register_backend(self: Any, device: Any, backend_type: Any, backend: Any = None) -> None:
        register(self, device, backend_type, backend)
        if isinstance(backend, ProcessGroupHCCL):
            self._set_default_backend(backend_type)

    group_class._register_backend = _register_backend


def _teach_dlpack() -> None:
    """Torch looks for the name "privateuse1", and orders streams only for CUDA."""
    find_device, export = torch.Tensor.__dlpack_device__, torch.Tensor.__dlpack__

    @wraps(find_device)
    def __dlpack_device__(self: torch.Tensor) -> Any:
        if self.device.type == "npu":
            return DLDeviceType.kDLExtDev, self.device.index
        return find_device(self)

    @wraps(export)
    def __dlpack__(self: torch.Tensor, *, stream: Any = None, **options: Any) -> Any:
        if self.device.type != "npu":
            return export(self, stream=stream, **options)
        if self.layout == torch.strided and get_npu_format(self) == Format.FRACTAL_NZ:
            raise BufferError("DLPack cannot describe FRACTAL_NZ. Export tensor.clone().")
        capsule = export(self, **options)
        if stream not in (None, -1):
            torch.accelerator.current_stream(self.device).synchronize()
        return capsule

    torch.Tensor.__dlpack_device__ = __dlpack_device__  # type: ignore[method-assign]
    torch.Tensor.__dlpack__ = __dlpack__  # type: ignore[method-assign]
