"""Records the uncaught exceptions and crashes that end a process or a thread."""

import faulthandler
import sys
import threading
import traceback
from multiprocessing.process import BaseProcess
from types import TracebackType
from typing import Any

import torch

from torch_npu._debug.check import cuda_calls
from torch_npu._debug.check.findings import Findings
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site, first_user_frame


def _kind_of(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return "memory"
    if "no bfloat16" in str(error):
        return "dtype"
    return "cuda" if cuda_calls.means_no_cuda(error) else "error"


def _site_of(trace: TracebackType | None) -> Site:
    lines = dict(traceback.walk_tb(trace))  # A frame's own line may have changed since it raised.
    frame = first_user_frame(reversed(lines))
    return Site(frame.f_code.co_filename, lines[frame]) if frame else Site()


def watch_exceptions(findings: Findings, journal: Journal) -> None:
    show, show_for_thread = sys.excepthook, threading.excepthook
    bootstrap = BaseProcess._bootstrap  # type: ignore[attr-defined]

    def note(error: BaseException, trace: TracebackType | None) -> None:
        detail = str(error).partition("\n[ERROR]")[0]
        findings.add(_kind_of(error), _site_of(trace), type(error).__name__, detail)

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        note(error, trace)
        journal.put("process", {"raised": {"raised": True}})
        show(kind, error, trace)

    def thread_hook(failure: threading.ExceptHookArgs) -> None:
        # A library's background thread may fail harmlessly, for example without a network.
        error, trace = failure.exc_value, failure.exc_traceback
        concerns_script = _site_of(trace).file or isinstance(error, torch.AcceleratorError)
        if isinstance(error, Exception) and concerns_script:
            note(error, trace)
        show_for_thread(failure)

    def bootstrap_worker(process: Any, *args: Any, **kwargs: Any) -> Any:
        """Record a worker's exception, which multiprocessing prints without calling any hook."""
        run = process.run

        def watched_run() -> None:
            try:
                run()
            except Exception as error:
                note(error, error.__traceback__)
                raise

        process.run = watched_run
        return bootstrap(process, *args, **kwargs)

    sys.excepthook, threading.excepthook = hook, thread_hook
    BaseProcess._bootstrap = bootstrap_worker  # type: ignore[attr-defined]


def watch_crashes(journal: Journal) -> None:
    """Have Python write the stack if a signal such as SIGSEGV ends this process."""
    try:
        # faulthandler keeps the file open.
        faulthandler.enable(open(journal.prefix + "crash", "wb"), all_threads=False)  # noqa: SIM115
    except OSError:
        journal.mark_incomplete()
