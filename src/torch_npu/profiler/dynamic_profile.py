"""Profiles a job that is already running, whenever its profiler_config.json changes.

An error in that file gives a warning and no recording. It never ends the job.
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
    except UserWarning:  # The program has turned warnings into errors.
        print(message, file=sys.stderr)


@contextmanager
def _warning_on_error(consequence: str) -> Iterator[None]:
    try:
        yield
    except torch.AcceleratorError:
        raise  # One of the job's kernels failed; the profiler only synchronized.
    except Exception as error:
        _warn(f"{consequence}. {error}")


def _content(file: Path) -> bytes:
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # Reading a pipe would block the job.
        raise ValueError("It is not a regular file.")
    if status.st_size > _LARGEST_FILE:
        raise ValueError("It is larger than 1 MiB.")
    return file.read_bytes()


class _Job:
    """The job's step count, its pending request and its running profiler."""

    def __init__(self) -> None:
        self.file: Path | None = None
        self.steps = 0
        self.profiler: profile | None = None
        self._seen: tuple[int, bytes] | None = None
        self._pending: Request | None = None

    def step(self) -> None:
        self.steps += 1
        if self.profiler is not None:
            self._advance(self.profiler)
            # Do not start another recording in this step: the optimizer's own profiler range may
            # still be open, and must not end inside it.
            return
        self._poll_file()
        if self._pending is not None and self._pending.start_step <= self.steps:
            request, self._pending = self._pending, None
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
            if multiprocessing.parent_process():  # A forked worker skips atexit handlers.
                multiprocessing.util.Finalize(None, self.finish, exitpriority=0)

    def finish(self) -> None:
        """Save the partial recording if the job ends in the middle of one."""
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

    def _poll_file(self) -> None:
        assert self.file is not None
        # An editor may briefly remove or empty the file while saving it.
        with _warning_on_error(f"{self.file} is ignored"), suppress(FileNotFoundError):
            state = self.file.stat().st_mtime_ns, _content(self.file)
            if state != self._seen and state[1]:
                self._seen, self._pending = state, None
                self._pending = Request(state[1])


_job = _Job()


def init(path: str | os.PathLike[str]) -> None:
    """Watch a folder's profiler_config.json for requests to record.

    Args:
        path (str or path): the folder. It is created if needed, and so is a template of the file. A
            process can watch only one folder.

    Example:
        >>> dynamic_profile.init("profiler_config")
        >>> for batch in torch.ones(3, 8, device="npu"):
        ...     loss = batch.sum()
        ...     dynamic_profile.step()
    """
    file = Path(path, "profiler_config.json").absolute()
    if _job.file not in (None, file):
        raise RuntimeError(f"dynamic_profile already watches {_job.file}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), file.open("x") as template:
        template.write(json.dumps(TEMPLATE, indent=4) + "\n")
    _job.file = file


def step() -> None:
    """Count one step of the job. Advance the recording in progress, or else poll the file."""
    if _job.file is None:
        _warn("step() does nothing before init(). The msMonitor daemon is not supported.")
    else:
        _job.step()


def start(config_path: str | os.PathLike[str] | None = None) -> None:
    """Start recording now, whatever `start_step` says. Call `init` first.

    Args:
        config_path (str or path, optional): the configuration file. Default: the watched one.
    """
    if _job.file is None:
        raise RuntimeError("Call dynamic_profile.init() before start().")
    if _job.profiler is not None:
        _warn("start() is ignored, since a recording is under way.")
        return
    file = Path(config_path or _job.file)
    with _warning_on_error(f"{file} is ignored"):
        _job.begin(Request(_content(file)))


def set_state(state_step: dict[str, Any]) -> None:
    """Set the step count, for a job that resumes from a checkpoint.

    Args:
        state_step (dict): the number of steps already done, as in `{"cur_step": 1000}`.
    """
    steps = state_step.get("cur_step") if isinstance(state_step, dict) else None
    if not isinstance(steps, int) or steps < 0:
        raise ValueError(f"The state must be like {{'cur_step': 1000}}, not {state_step!r}.")
    _job.steps = steps


def follow_optimizer(path: str) -> None:
    """Call `init(path)`, and then `step` after each optimizer step. PROF_CONFIG_PATH uses this.

    Of several optimizers, only the first to step is counted, for as long as it exists.
    """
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
