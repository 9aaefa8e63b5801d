"""Profiling a job that is already running, when its profiler_config.json changes.

A mistake in that file warns and records nothing: it must not end the job.
"""

import atexit
import json
import multiprocessing.util
import os
import stat
import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from torch_npu.profiler import _results
from torch_npu.profiler._dynamic_config import TEMPLATE, Request
from torch_npu.profiler.profiler import profile
from torch_npu.profiler.scheduler import ProfilerAction

__all__ = ["init", "set_state", "start", "step"]

_LARGEST_FILE = 1 << 20


def _warn(text: str) -> None:
    message = f"dynamic_profile: {text[:1000]}"
    try:
        warnings.warn(message, stacklevel=2)
    except UserWarning:  # warnings are errors
        print(message, file=sys.stderr)


@contextmanager
def _warning_on_error(consequence: str) -> Iterator[None]:
    try:
        yield
    except torch.AcceleratorError:
        raise  # the job's own kernel failed, and the profiler only waited for it
    except Exception as error:
        _warn(f"{consequence}. {error}")


def _content(file: Path) -> bytes:
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would stop the job
        raise ValueError("It is not a regular file.")
    if status.st_size > _LARGEST_FILE:
        raise ValueError("It is larger than 1 MiB.")
    return file.read_bytes()


class _Job:
    def __init__(self) -> None:
        self.file: Path | None = None
        self.steps = 0
        self.profiler: profile | None = None
        self._seen: tuple[int, bytes] | None = None
        self._waiting: Request | None = None

    def step(self) -> None:
        self.steps += 1
        if self.profiler is not None:
            self._advance(self.profiler)
            # The optimizer's own range may still be open, and must not end in another recording.
            return
        self._look_at_file()
        if self._waiting is not None and self._waiting.start_step <= self.steps:
            request, self._waiting = self._waiting, None
            if 0 < request.start_step < self.steps:
                _warn(f"start_step {request.start_step} has passed: this is step {self.steps}.")
            elif request.start_step != 0:
                self.begin(request)

    def begin(self, request: Request) -> None:
        if not request.is_for_this_rank():
            return
        with _warning_on_error("nothing is recorded"):
            profiler = request.profiler(self.steps)
            profiler.start()
            self.profiler = profiler
            atexit.register(self.finish)
            if multiprocessing.parent_process():  # a forked worker runs no exit handlers
                multiprocessing.util.Finalize(None, self.finish, exitpriority=0)

    def finish(self) -> None:
        """Saves what there is, if the job ends in the middle of a recording."""
        self._stop()
        _results.wait_for_background()

    def _stop(self) -> None:
        profiler, self.profiler = self.profiler, None
        atexit.unregister(self.finish)
        if profiler is not None:
            with _warning_on_error("the recording could not be saved"):
                profiler.stop()

    def _advance(self, profiler: profile) -> None:
        with _warning_on_error("the recording could not be saved"):
            profiler.step()
        if profiler.current_action == ProfilerAction.NONE:
            self._stop()

    def _look_at_file(self) -> None:
        assert self.file is not None
        # Editors remove or empty a file while they save it.
        with _warning_on_error(f"{self.file} is ignored"), suppress(FileNotFoundError):
            state = self.file.stat().st_mtime_ns, _content(self.file)
            if state != self._seen and state[1]:
                self._seen, self._waiting = state, None
                self._waiting = Request(state[1])


_job = _Job()


def init(path: str | os.PathLike[str]) -> None:
    """Watch profiler_config.json in this folder, writing a template if there is none."""
    file = Path(path, "profiler_config.json").absolute()
    if _job.file not in (None, file):
        raise RuntimeError(f"dynamic_profile already watches {_job.file}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), file.open("x") as template:
        template.write(json.dumps(TEMPLATE, indent=4) + "\n")
    _job.file = file


def step() -> None:
    """Count a step of the job."""
    if _job.file is None:
        _warn("step() does nothing before init(). The msMonitor daemon is not supported.")
    else:
        _job.step()


def start(config_path: str | os.PathLike[str] | None = None) -> None:
    """Begin now, whatever start_step says, by this file or else by the watched one."""
    if _job.file is None:
        raise RuntimeError("Call dynamic_profile.init() before start().")
    if _job.profiler is not None:
        _warn("start() is ignored, since a recording is under way.")
        return
    file = Path(config_path or _job.file)
    with _warning_on_error(f"{file} is ignored"):
        _job.begin(Request(_content(file)))


def set_state(state_step: dict[str, Any]) -> None:
    """Tell a resumed job's step, as {"cur_step": 1000}."""
    steps = state_step.get("cur_step") if isinstance(state_step, dict) else None
    if not isinstance(steps, int) or steps < 0:
        raise ValueError(f"The state must be like {{'cur_step': 1000}}, not {state_step!r}.")
    _job.steps = steps


def follow_optimizer(path: str) -> None:
    """For PROF_CONFIG_PATH. Of several optimizers, the first to step counts while it lives."""
    leader: weakref.WeakSet[Optimizer] = weakref.WeakSet()

    def count(optimizer: Optimizer, *_: Any) -> None:
        if not leader:
            leader.add(optimizer)
        if optimizer in leader:
            step()

    try:
        init(path)
    except OSError as error:
        _warn(f"PROF_CONFIG_PATH={path} cannot be used. {error}")
    else:
        register_optimizer_step_post_hook(count)
