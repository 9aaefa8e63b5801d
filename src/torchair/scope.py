"""Context managers that apply to the operators inside them in a compiled function."""

from contextlib import AbstractContextManager
from typing import Any

from torch_npu._compiler import scopes
from torch_npu.npu.npugraph_ex.scope import limit_core_num

__all__ = ["data_dump", "limit_core_num", "super_kernel"]


def super_kernel(scope: str | None, options: str = "") -> AbstractContextManager[Any]:
    """Return a context in which adjacent pointwise operators run as one kernel.

    Operators are fused only where generated kernels can run, which is on the emulator.

    Args:
        scope (str or None): a name for the scope. None turns fusion off inside an outer scope.
        options (str): must be empty, since these options need Huawei's compiler.
    """
    if options:
        raise NotImplementedError(f"The super kernel options {options} need Huawei's compiler")
    return scopes.scope("npu_super_kernel", scope)


def data_dump() -> AbstractContextManager[Any]:
    """Return a context that selects its operators for the dump that `dump_config` enables."""
    return scopes.scope("npu_dump", True)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"torchair.scope.{name} is not offered: this is not Huawei's graph engine")
