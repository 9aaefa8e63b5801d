"""Predicts from the source on the stack whether the script would catch an OutOfMemoryError."""

import ast
import linecache
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from torch_npu_tools.user_code import is_user_code

_ERROR_CLASSES = torch.OutOfMemoryError.__mro__[:-1]
_ERROR_NAMES = {kind.__name__ for kind in _ERROR_CLASSES}
_ABOUT_MEMORY = re.compile(r"memory|(?<![a-z])oom|batch_size", re.IGNORECASE)
_EXITS = ("exit", "_exit", "quit")


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _names_the_error(node: ast.AST, variables: dict[str, Any]) -> bool:
    if isinstance(node, ast.Tuple):
        return any(_names_the_error(item, variables) for item in node.elts)
    value = variables.get(node.id) if isinstance(node, ast.Name) else None
    values = value if isinstance(value, tuple) else (value,)
    is_alias = any(item is kind for item in values for kind in _ERROR_CLASSES)
    return is_alias or _last_name(node) in _ERROR_NAMES


def _gives_up(handler: ast.ExceptHandler) -> bool:
    """Return whether the handler always ends by raising, or by ending the process."""
    if any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in ast.walk(handler)):
        return False
    match handler.body[-1]:
        case ast.Raise():
            return True
        case ast.Expr(ast.Call(function)):
            return _last_name(function) in _EXITS
    return False


def _handlers_around(frame: FrameType) -> Iterator[ast.AST]:
    """Yield the `except` clauses and the `with` items that would catch the error in this frame."""
    code, variables = frame.f_code, frame.f_globals
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, variables)))
    except (SyntaxError, ValueError):  # The file has changed, or is not Python.
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Try | ast.With):
            continue
        # A statement around the function's definition does not surround its call.
        if (
            not code.co_firstlineno
            <= node.lineno
            <= frame.f_lineno
            <= (node.body[-1].end_lineno or 0)
        ):
            continue
        if isinstance(node, ast.With):  # Such as contextlib.suppress and pytest.raises.
            for call in (item.context_expr for item in node.items):
                if any(_names_the_error(kind, variables) for kind in getattr(call, "args", ())):
                    yield call
            continue
        for handler in node.handlers:
            if handler.type is None or _names_the_error(handler.type, variables):
                if not _gives_up(handler):
                    yield handler
                break


def _frames_that_see_the_error() -> Iterator[FrameType]:
    innermost = [sys._getframe()]
    # Autograd's thread passes the error to the thread that called backward().
    if torch._C._current_graph_task_id() != -1:
        innermost += [
            frame
            for thread, frame in sys._current_frames().items()
            if thread != threading.get_ident() and frame.f_code.co_name == "_engine_run_backward"
        ]
    for start in innermost:
        yield from (frame for frame, _ in traceback.walk_stack(start))


def catches_out_of_memory() -> bool:
    """Return whether the script would continue after an OutOfMemoryError that was raised now.

    Many libraries catch every exception only to report it. So a library's handler counts only if it
    mentions memory or the batch size, as those of accelerate and Lightning do.
    """
    return any(
        is_user_code(frame.f_code.co_filename) or _ABOUT_MEMORY.search(ast.unparse(handler))
        for frame in _frames_that_see_the_error()
        for handler in _handlers_around(frame)
    )
