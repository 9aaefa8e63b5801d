"""Lets flex_attention accept NPU tensors, and gives it kernels for them."""

from collections.abc import Callable
from typing import Any

import torch


def admit_npu(original: Callable[..., None]) -> Callable[..., None]:
    def _validate_device(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != "npu":
            original(query, key, value)

    return _validate_device


def _add_kernel(operator: Any, name: str) -> None:
    def kernel(*args: Any) -> Any:
        from torch_npu._kernels.flex import attention  # It imports Dynamo, which is slow.

        return getattr(attention, name)(*args)

    operator.py_impl(torch._C.DispatchKey.PrivateUse1)(kernel)


def add_kernels(operators: dict[str, Any]) -> None:
    _add_kernel(operators["flex_attention"], "forward_kernel")
    _add_kernel(operators["flex_attention_backward"], "backward_kernel")
