"""Keeps a checkpoint from being reopened or abandoned while `save_async` is still writing it."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

from torch_npu.utils.serialization import _saves


def wait_before_open(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def open_file(name_or_buffer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(name_or_buffer, str | os.PathLike):
            _saves.wait_if_writing(name_or_buffer)
        return original(name_or_buffer, *args, **kwargs)

    return open_file


def wait_before_exit(original: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    """Wrap `os._exit`, with which multiprocessing ends a forked worker."""

    @wraps(original)
    def _exit(status: int) -> NoReturn:
        original(status or int(not _saves.succeeded()))

    return _exit


def wait_before_exec(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def replace_process(*args: Any, **kwargs: Any) -> Any:
        if not _saves.succeeded():
            raise OSError("The process was not replaced, since a save_async has failed.")
        return original(*args, **kwargs)

    return replace_process
