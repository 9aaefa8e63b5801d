"""The few things for which torch has no hook. Most are replaced when the device is first used."""

import os
from collections.abc import Callable
from functools import wraps
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any, NoReturn

import torch
import torch.multiprocessing.reductions
from torch.utils.dlpack import DLDeviceType

from torch_npu._core.formats import Format, get_npu_format
from torch_npu.distributed import ProcessGroupHCCL

_torchs = torch.multiprocessing.reductions.reduce_tensor
# A copy that `apply_at_import` does not change.
torch_reduce_tensor = FunctionType(
    _torchs.__code__, _torchs.__globals__, None, None, _torchs.__closure__
)


def apply_at_import() -> None:
    """Frameworks import torch's reduce_tensor by name, so the function itself has to change."""

    def reduce_tensor(tensor: Any) -> Any:  # it runs with the globals of torch's module
        from torch_npu.multiprocessing import reductions

        return reductions.reduce_tensor(tensor)

    if _torchs.__closure__ is None:
        _torchs.__code__ = reduce_tensor.__code__
    else:  # another library has wrapped it
        torch.multiprocessing.reductions.reduce_tensor = reduce_tensor


def apply_for_save_async(
    wait_if_writing: Callable[[Any], None], succeeded: Callable[[], bool]
) -> None:
    """From the first save_async on, a file is not reopened or abandoned while it is written."""

    def after_save(opener: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(opener)
        def open_file(name_or_buffer: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(name_or_buffer, str | os.PathLike):
                wait_if_writing(name_or_buffer)
            return opener(name_or_buffer, *args, **kwargs)

        return open_file

    for name in ("_open_file_like", "_open_zipfile_writer"):
        setattr(torch.serialization, name, after_save(getattr(torch.serialization, name)))

    # These run no exit handlers. multiprocessing ends a forked worker with the first.
    exit_now = os._exit

    @wraps(exit_now)
    def _exit(status: int) -> NoReturn:
        exit_now(status or int(not succeeded()))

    def if_saved(execute: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(execute)
        def replace_process(*args: Any, **kwargs: Any) -> Any:
            if not succeeded():
                raise OSError("The process was not replaced, since a save_async has failed.")
            return execute(*args, **kwargs)

        return replace_process

    vars(os).update(_exit=_exit, execv=if_saved(os.execv), execve=if_saved(os.execve))


def apply() -> None:
    _teach_dlpack()
    _teach_multiprocessing()
    _teach_process_groups()
    _teach_storages()


def _teach_multiprocessing() -> None:
    """Torch shares device memory only for CUDA, and has one reducer for all tensors."""
    from torch_npu.multiprocessing import reductions

    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, reductions._reduce_for_one_receiver)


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


def _teach_storages() -> None:
    """Two of torch's functions read a storage on the host without looking where it is."""
    storage_class: Any = torch.UntypedStorage
    writer_class: Any = torch._C.PyTorchFileWriter
    swap, write = storage_class._byteswap, writer_class.write_record

    def _byteswap(self: Any, element_size: int) -> None:
        if self.device.type != "npu":
            swap(self, element_size)
            return
        on_host = self.cpu()
        swap(on_host, element_size)
        self.copy_(on_host)

    def write_record(self: Any, name: str, data: Any, size: int) -> None:
        is_on_device = torch.is_storage(data) and data.device.type == "npu"
        write(self, name, data.cpu() if is_on_device else data, size)

    storage_class._byteswap = _byteswap
    writer_class.write_record = write_record
