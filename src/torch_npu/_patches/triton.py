"""Tells torch that Triton supports the NPU, without changing how it compiles for other devices."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch.utils import _triton


def count_npu(original: Callable[[], bool]) -> Callable[[], bool]:
    @cache
    @wraps(original)
    def has_triton() -> bool:
        from torch._inductor import config

        # Every Triton has a driver for the NPU, ours or Huawei's, so there is no need to load CANN.
        may_detect = not getattr(config, "triton_disable_device_detection", False)
        return may_detect and _triton.has_triton_package()

    has_triton.without_npu = original  # type: ignore[attr-defined]
    return has_triton


def with_npu(imported: Callable[[], bool]) -> Callable[[], bool]:
    return _triton.has_triton


def without_npu(imported: Callable[[], bool]) -> Callable[[], bool]:
    return getattr(imported, "without_npu", imported)


def pass_through_autograd(operator: Any) -> None:
    operator.fallthrough(torch._C.DispatchKey.AutogradPrivateUse1)


def launch_through_triton(original: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @wraps(original)
    def codegen(self: Any, wrapper: Any) -> None:
        from torch_npu._inductor.user_kernels import write_launch

        (write_launch if self.get_device().type == "npu" else original)(self, wrapper)

    return codegen
