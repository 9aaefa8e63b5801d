"""Passes on the exceptions that end a process, a thread or a test."""

import sys
import threading
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from torch_npu_tools.in_script.origins import StackOrigin, of_stack
from torch_npu_tools.user_code import is_user_code

_listeners: list[Callable[[BaseException], None]] = []


def with_causes(error: BaseException) -> list[BaseException]:
    """Return the exception, and those from which it was raised."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and id(cause) not in map(id, chain):
        chain.append(cause)
    return chain


def origin(error: BaseException) -> StackOrigin:
    """Return where the exception was raised, or else its cause if only that passed user code."""
    found = []
    for link in with_causes(error):
        if isinstance(link, SyntaxError) and link.lineno and is_user_code(link.filename or "<"):
            return StackOrigin(str(link.filename), link.lineno)
        found.append(of_stack(list(traceback.walk_tb(link.__traceback__))[::-1]))
    return next((place for place in found if place.file), found[0])


def report(error: BaseException) -> None:
    """Pass on an exception that a runner such as pytest has caught, and counts as a failure."""
    for listener in _listeners:
        listener(error)


def watch(listener: Callable[[BaseException], None]) -> None:
    """Call `listener` with each exception that the program does not handle."""
    from multiprocessing.process import BaseProcess

    _listeners.append(listener)
    show, show_for_thread = sys.excepthook, threading.excepthook
    bootstrap = BaseProcess._bootstrap  # type: ignore[attr-defined]

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        listener(error)
        show(kind, error, trace)

    def thread_hook(failure: threading.ExceptHookArgs) -> None:
        # A library's background thread may fail harmlessly, for example without a network.
        error = failure.exc_value
        is_from_device = type(error).__name__ == "AcceleratorError"
        if isinstance(error, Exception) and (origin(error).file or is_from_device):
            listener(error)
        show_for_thread(failure)

    def bootstrap_worker(process: Any, *args: Any, **kwargs: Any) -> Any:
        """Pass on a worker's exception, which multiprocessing prints without calling any hook."""
        run = process.run

        def watched_run() -> None:
            try:
                run()
            except Exception as error:
                listener(error)
                raise
            except SystemExit as ending:  # torch.multiprocessing.spawn exits in its handler.
                if ending.code and isinstance(ending.__context__, Exception):
                    listener(ending.__context__)
                raise

        process.run = watched_run
        return bootstrap(process, *args, **kwargs)

    sys.excepthook, threading.excepthook = hook, thread_hook
    BaseProcess._bootstrap = bootstrap_worker  # type: ignore[attr-defined]
