"""Makes `nn.DataParallel` and the functions of `torch.nn.parallel` work on NPUs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from torch_npu.npu import _comm


def _npu_function(name: str) -> Callable[..., Any]:
    ours: Callable[..., Any] = getattr(_comm, name)
    for_cuda = vars(torch._C).get(f"_{name}")
    if for_cuda is None:
        return ours

    # The devices are bare indices, and torch.nn.parallel prefers GPUs if the machine has any.
    def for_either(*args: Any) -> Any:
        has_gpus = torch._utils._get_available_device_type() == "cuda"
        return (for_cuda if has_gpus else ours)(*args)

    return for_either


broadcast_function = partial(_npu_function, "broadcast")
broadcast_coalesced_function = partial(_npu_function, "broadcast_coalesced")
broadcast_out_function = partial(_npu_function, "broadcast_out")
gather_function = partial(_npu_function, "gather")
gather_out_function = partial(_npu_function, "gather_out")
scatter_function = partial(_npu_function, "scatter")
scatter_out_function = partial(_npu_function, "scatter_out")


def keep_autocast(original: Callable[..., Any]) -> Callable[..., Any]:
    def parallel_apply(modules: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if torch.is_autocast_enabled("npu"):
            dtype = torch.get_autocast_dtype("npu")
            modules = [torch.autocast("npu", dtype)(module) for module in modules]
        return original(modules, *args, **kwargs)

    return parallel_apply


def skip_nccl(original: Callable[..., bool]) -> Callable[..., bool]:
    def is_available(tensors: Sequence[torch.Tensor]) -> bool:
        return all(tensor.device.type != "npu" for tensor in tensors) and original(tensors)

    return is_available
