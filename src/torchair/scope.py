"""Contexts that apply to the operators within them."""

from contextlib import AbstractContextManager
from typing import Any

from torch_npu._compiler import scopes
from torch_npu.npu.npugraph_ex.scope import limit_core_num

__all__ = ["data_dump", "limit_core_num", "super_kernel"]


def super_kernel(scope: str | None, options: str = "") -> AbstractContextManager[Any]:
    """Run neighbouring pointwise operators as one kernel. None ends that within such a scope."""
    if options:
        raise NotImplementedError(f"The super kernel options {options} need Huawei's compiler")
    return scopes.scope("npu_super_kernel", scope)


def data_dump() -> AbstractContextManager[Any]:
    """Choose these operators for a dump that the CompilerConfig asks for."""
    return scopes.scope("npu_dump", True)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"torchair.scope.{name} is not offered: this is not Huawei's graph engine")
