"""Provides `torch.cuda.cudart()` and its error codes on top of CANN's runtime."""

from types import ModuleType
from typing import Any

import torch

from torch_npu.contrib._transfer.profiling import recording
from torch_npu.contrib._transfer.replacements import replace, unsupported
from torch_npu.npu import _initialization, memory, utils

# The flags of cudaHostRegister, and those of aclrtHostRegisterV2.
_CUDA_PORTABLE, _CUDA_MAPPED = 1, 2
_ACL_MAPPED, _ACL_PINNED = 2, 0x10000000


class cudaError(int):
    """A status code of CANN, in the place of CUDA's enumeration. Zero is success in both."""

    success: "cudaError"

    @property
    def value(self) -> int:
        return int(self)


cudaError.success = cudaError(0)


class _Runtime(ModuleType):
    """The functions that torch binds from CUDA's runtime."""

    cudaError = cudaError

    def cudaGetErrorString(self, error: int) -> str:
        return f"CANN's error {int(error)}" if error else "no error"

    def cudaProfilerStart(self) -> int:
        recording.start()
        return cudaError.success

    def cudaProfilerStop(self) -> int:
        recording.stop()
        return cudaError.success

    def cudaHostRegister(self, address: int, size: int, flags: int) -> int:
        if flags & ~(_CUDA_PORTABLE | _CUDA_MAPPED):
            raise unsupported(f"cudaHostRegister with the flags {flags}", "Pass 0, 1, 2 or 3.")
        mapped = _ACL_MAPPED if flags & _CUDA_MAPPED else 0
        return self._call("npuHostRegister", address, size, _ACL_PINNED | mapped)

    def cudaHostUnregister(self, address: int) -> int:
        return self._call("npuHostUnregister", address)

    def cudaStreamCreate(self, result_address: int) -> int:
        return self._call("npuStreamCreate", result_address)

    def cudaStreamDestroy(self, handle: int) -> int:
        return self._call("npuStreamDestroy", handle)

    def cudaMemGetInfo(self, device: int) -> tuple[int, int]:
        return memory.mem_get_info(device)

    def _call(self, name: str, *arguments: int) -> int:
        return cudaError(getattr(utils.npurt(), name)(*arguments))


def install() -> None:
    runtime = _Runtime("cudart")

    def cudart() -> Any:
        _initialization.init()
        return runtime

    def check_error(res: int) -> None:
        if res != cudaError.success:
            raise torch.cuda.CudaError(res)

    vars(torch.cuda).update(_cudart=runtime)  # CudaError gets its message from there.
    replace(torch.cuda, cudart=cudart, check_error=check_error)
