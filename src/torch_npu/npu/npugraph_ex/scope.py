"""Contexts that apply to the operators within them, in a compiled function or outside one."""

from contextlib import AbstractContextManager
from typing import Any

from torch_npu._compiler.scopes import scope

__all__ = ["deterministic", "limit_core_num"]


def deterministic(level: int) -> AbstractContextManager[Any]:
    """Return a context in which operators run at a level of determinism.

    Args:
        level: From 0 to 3. See `torch.npu.set_deterministic_level`.
    """
    return scope("npu_determinism", level)


def limit_core_num(
    op_aicore_num: int, op_vectorcore_num: int, stream: None = None
) -> AbstractContextManager[Any]:
    """Return a context in which the current stream's operators may use only some of the cores.

    Args:
        op_aicore_num: The number of cube (matmul) cores.
        op_vectorcore_num: The number of vector cores. 0 leaves that limit as it is.
        stream: Must be None. For another stream, use `torch.npu.set_stream_limit`.
    """
    if stream is not None:
        raise NotImplementedError("limit_core_num takes no stream. Use torch.npu.set_stream_limit.")
    return scope("npu_core_limits", (op_aicore_num, op_vectorcore_num))
