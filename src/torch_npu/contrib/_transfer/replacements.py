"""Installs functions in place of CUDA's: working ones, refusals, and notices."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from torch_npu._core import settings
from torch_npu._core.transfer_calls import announce

# The functions that `untraced` has made. Dynamo breaks the graph at each of them.
eager_functions: list[Callable[..., Any]] = []
# The functions whose result Dynamo may compute once, while it traces.
constant_functions: list[Callable[..., Any]] = []


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a version of `function` that runs outside of Dynamo's graphs."""
    disabled = torch._disable_dynamo(function)  # Calling it imports Dynamo, which is slow.

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    eager_functions.append(call)
    return call


def eager(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return an `untraced` version of `function` that announces each call under `name`."""

    @functools.wraps(function)
    def announced(*args: Any, **kwargs: Any) -> Any:
        announce(name)
        return function(*args, **kwargs)

    return untraced(announced)


def replace(module: Any, **functions: Callable[..., Any]) -> None:
    """Set functions of a module to the `eager` versions of the given ones."""
    for name, function in functions.items():
        setattr(module, name, eager(f"{module.__name__}.{name}", function))


def unsupported(name: str, advice: str) -> NotImplementedError:
    """Return the error for a CUDA feature that Ascend lacks."""
    return NotImplementedError(f"{name} has no counterpart on Ascend. {advice}")


def refusal(name: str, advice: str) -> Callable[..., NoReturn]:
    """Return a function that takes any arguments, and raises `unsupported`."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(name, advice)

    return refuse


@functools.cache
def notice(message: str) -> None:
    """Warn once in this process."""
    settings.warn(message, stacklevel=2)
