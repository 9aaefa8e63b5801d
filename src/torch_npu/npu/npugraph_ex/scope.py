"""Contexts that apply to the operators within them, in a compiled function or outside one."""

from contextlib import AbstractContextManager
from typing import Any

from torch_npu._compiler.scopes import scope

__all__ = ["deterministic", "limit_core_num"]


def deterministic(level: int) -> AbstractContextManager[Any]:
    return scope("npu_determinism", level)


def limit_core_num(
    op_aicore_num: int, op_vectorcore_num: int, stream: None = None
) -> AbstractContextManager[Any]:
    if stream is not None:
        raise NotImplementedError("limit_core_num takes no stream. Use torch.npu.set_stream_limit.")
    return scope("npu_core_limits", (op_aicore_num, op_vectorcore_num))
