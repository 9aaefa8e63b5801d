"""What `torch-npu check` runs inside each process of the script. It leaves a record at exit."""

import atexit
import json
import multiprocessing.util
import os
import sys
import traceback
from pathlib import Path
from types import TracebackType

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_npu import _C
from torch_npu._check import cuda_calls
from torch_npu._check.findings import Findings
from torch_npu._check.observer import Observer
from torch_npu._sites import Site, first_of_user


def _kind_of(error: BaseException) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return "memory"
    if "no bfloat16" in str(error):
        return "dtype"
    return "cuda" if cuda_calls.means_no_cuda(error) else "error"


def _note_uncaught_errors(findings: Findings) -> None:
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        lines = dict(traceback.walk_tb(trace))  # a frame may have moved on since it raised
        frame = first_of_user(reversed(lines))
        site = Site(frame.f_code.co_filename, lines[frame]) if frame else Site()
        findings.add(_kind_of(error), site, kind.__name__, str(error).partition("\n[ERROR]")[0])
        findings.script_raised = True
        show(kind, error, trace)

    sys.excepthook = hook


def start(folder: str) -> None:
    findings = Findings()
    observer = Observer(findings)

    def leave_record() -> None:
        if _C.is_in_bad_fork():
            return  # it holds only a copy of its parent's
        record = observer.record() | {
            "findings": findings.record(),
            "raised": findings.script_raised,
        }
        unfinished = Path(folder, f"{os.getpid()}.part")
        unfinished.write_text(json.dumps(record))
        unfinished.rename(unfinished.with_suffix(".json"))

    def after_fork(_: object) -> None:  # such a process ends without exit handlers
        multiprocessing.util.Finalize(None, leave_record, exitpriority=0)

    atexit.register(leave_record)
    multiprocessing.util.register_after_fork(observer, after_fork)
    _note_uncaught_errors(findings)
    cuda_calls.watch(findings)
    register_optimizer_step_post_hook(lambda *_: observer.waits.step())
    _C.set_sanitizer_listener(observer.races.listen)
    _C.observe(observer)
