"""Maps NCCL to HCCL, and makes torch's multi-device code find the NPU."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh

from torch_npu.contrib._transfer.arguments import redirect, to_npu
from torch_npu.contrib._transfer.replacements import eager
from torch_npu.distributed.distributed_c10d import ProcessGroupHCCL, is_hccl_available
from torch_npu.npu._utils import _get_device_index
from torch_npu.npu.utils import is_available


def _redirect_process_groups() -> None:
    def to_hccl(value: Any) -> Any:
        if isinstance(value, str) and "nccl" in value.lower():
            return value.lower().replace("nccl", "hccl").replace("cuda:", "npu:")
        return value

    def with_hccl(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def redirected(*args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            for name, convert in (("backend", to_hccl), ("device_id", to_npu)):
                if name in call.arguments:
                    call.arguments[name] = convert(call.arguments[name])
            return function(*call.args, **call.kwargs)

        return redirected

    for module in (dist, dist.distributed_c10d):
        for name in ("init_process_group", "new_group"):
            setattr(module, name, with_hccl(getattr(module, name)))
    vars(dist).update(
        is_nccl_available=is_hccl_available,
        ProcessGroupNCCL=ProcessGroupHCCL,
    )
    redirect(device_mesh, "init_device_mesh")
    redirect(device_mesh.DeviceMesh, "__init__")
    redirect(dist, "init_device_mesh")


def _redirect_device_queries() -> None:
    # Torch would answer "cuda", and distributed checkpoints compare that with their tensors' type.
    def _get_available_device_type() -> str | None:
        return "npu" if is_available() else None

    def cuda_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
        is_context = isinstance(device, torch.cuda.device)
        return _get_device_index(device.idx if is_context else device, optional, allow_cpu)

    # These modules import the functions by name. One that is imported later gets the new ones.
    for name in ("_utils", "distributed.checkpoint.filesystem"):
        if module := sys.modules.get(f"torch.{name}"):
            vars(module).update(_get_available_device_type=_get_available_device_type)
    vars(sys.modules["torch.nn.parallel.data_parallel"]).update(
        _get_available_device_type=eager("torch.nn.DataParallel", _get_available_device_type)
    )
    for name in ("cuda", "cuda._utils", "nn.parallel.parallel_apply"):
        vars(sys.modules[f"torch.{name}"]).update(_get_device_index=cuda_device_index)


def install() -> None:
    _redirect_process_groups()
    _redirect_device_queries()
