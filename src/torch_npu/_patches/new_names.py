"""The names that are added to torch's modules. Each function returns the value of one."""

from collections.abc import Callable
from typing import Any

import torch

from torch_npu import _C
from torch_npu.distributed.distributed_c10d import ProcessGroupHCCL, is_hccl_available


def version_getattr() -> Callable[[str], str]:
    def __getattr__(name: str) -> str:
        if name != "cann":
            raise AttributeError(f"module 'torch.version' has no attribute {name!r}")
        return _C.cann_version()

    # A `__getattr__` that torch or another library has put there stays.
    return vars(torch.version).get("__getattr__", __getattr__)  # type: ignore[no-any-return]


def hccl_availability_check() -> Callable[[], bool]:
    return is_hccl_available


def hccl_process_group() -> Any:
    return ProcessGroupHCCL
