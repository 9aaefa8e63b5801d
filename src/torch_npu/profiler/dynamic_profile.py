"""Profiling a job that is already running, when its profiler_config.json changes.

A mistake in that file warns and records nothing: it must not end the job.
"""

import atexit
import json
import os
import warnings
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from torch_npu.profiler import _results
from torch_npu.profiler._dynamic_config import TEMPLATE, Request
from torch_npu.profiler.profiler import profile
from torch_npu.profiler.scheduler import ProfilerAction

__all__ = ["init", "set_state", "start", "step"]


def _warn(text: str) -> None:
    warnings.warn(f"dynamic_profile: {text}", stacklevel=2)


def _read(file: Path) -> Request | None:
    try:
        return Request(file.read_bytes())
    except (OSError, ValueError) as error:
        _warn(f"{file} is ignored. {error}")
        return None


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
        try:
            profiler = request.profiler(self.steps)
            profiler.start()
        except (OSError, RuntimeError) as error:
            _warn(f"nothing is recorded. {error}")
            return
        self.profiler = profiler
        atexit.register(self.finish)

    def finish(self) -> None:
        """Saves what there is, if the job ends in the middle of a recording."""
        profiler, self.profiler = self.profiler, None
        if profiler is not None:
            profiler.stop()
            _results.wait_for_background()

    def _advance(self, profiler: profile) -> None:
        try:
            profiler.step()
        except OSError as error:
            _warn(f"the recording could not be saved. {error}")
        if profiler.current_action == ProfilerAction.NONE:
            self.profiler = None
            atexit.unregister(self.finish)
            profiler.stop()

    def _look_at_file(self) -> None:
        assert self.file is not None
        try:
            state = self.file.stat().st_mtime_ns, self.file.read_bytes()
        except FileNotFoundError:  # editors remove or empty a file while they save it
            return
        except OSError as error:
            _warn(f"{self.file} is ignored. {error}")
            return
        if state != self._seen and state[1]:
            self._seen = state
            self._waiting = _read(self.file)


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
    elif request := _read(Path(config_path or _job.file)):
        _job.begin(request)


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
