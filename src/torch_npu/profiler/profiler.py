"""Subclasses of PyTorch's profilers that take the vendor's arguments and write its files."""

import gc
import json
import os
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.profiler import profiler as torch_profiler
from torch.profiler._memory_profiler import MemoryProfileTimeline

from torch_npu import _C
from torch_npu.npu.utils import current_device, is_emulated
from torch_npu.profiler import _memory_timeline, _results
from torch_npu.profiler._results import analyse
from torch_npu.profiler._trace import Settings, Trace
from torch_npu.profiler.experimental_config import ProfilerLevel, _ExperimentalConfig
from torch_npu.profiler.profiler_interface import (
    ProfilerActivity,
    TorchActivity,
    supported_activities,
)
from torch_npu.profiler.scheduler import ProfilerAction

__all__ = ["analyse", "profile", "supported_activities", "tensorboard_trace_handler"]

_RECORDED_VARIABLES = (
    "ASCEND_GLOBAL_LOG_LEVEL",
    "HCCL_RDMA_TC",
    "HCCL_RDMA_SL",
    "ACLNN_CACHE_LIMIT",
)

_this_thread = threading.local()


def _rank() -> int | None:
    if torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    rank = os.environ.get("RANK", "").strip()
    return int(rank) if rank.isdecimal() else None


def _new_settings(**chosen: Any) -> Settings:
    return Settings("emulator" if is_emulated() else "card", _rank(), pid=os.getpid(), **chosen)


def _default_folder() -> Path | None:
    work_path = os.environ.get("ASCEND_WORK_PATH", "").strip()
    return Path(work_path, "profiling_data") if work_path else None


def _with_parent_created(output_path: str) -> Path:
    Path(output_path).parent.mkdir(parents=True, exist_ok=True)
    return Path(output_path)


class _Recorder(torch_profiler._KinetoProfile):
    """The base class of `profile`, which has a schedule, and `_KinetoProfile`, which has none."""

    # Kineto allows one session at a time, and a profiler holds it from its warm-up on.
    _session_owner: "_Recorder | None" = None

    def __init__(
        self,
        activities: Iterable[TorchActivity] | None,
        experimental_config: _ExperimentalConfig | None,
        **options: Any,
    ) -> None:
        requested = set(activities or ()) or supported_activities()
        if others := requested - supported_activities():
            raise ValueError(f"The activities are ProfilerActivity.CPU and NPU, not {others}.")
        config = experimental_config or _ExperimentalConfig()
        if not isinstance(config, _ExperimentalConfig):
            raise TypeError("experimental_config must be a torch_npu.profiler._ExperimentalConfig.")
        if config.not_collected:
            warnings.warn(
                f"The profile will lack {', '.join(config.not_collected)}: this torch_npu times "
                "work with events, and reads no hardware counters or data of CANN's profiler.",
                stacklevel=3,
            )
        self._config = config
        has_level = config.profiler_level != ProfilerLevel.Level_none
        self._chosen = {
            "host": ProfilerActivity.CPU in requested,
            "device": ProfilerActivity.NPU in requested and has_level,
            "frames": "all" if options["with_stack"] else "modules",
            "profile_memory": bool(options["profile_memory"]),
            "mstx": config.tx_enabled,
            "mstx_domain_include": config.mstx_domain_include,
            "mstx_domain_exclude": config.mstx_domain_exclude,
            "export_type": config.export_type,
            "not_collected": config.not_collected,
        }
        if config.tx_enabled:
            requested.add(ProfilerActivity.NPU)
        elif not has_level and ProfilerActivity.CPU in requested:
            requested.discard(ProfilerActivity.NPU)
        # Outside TorchScript, torch finds the modules only in the Python stack.
        options["with_stack"] = options["with_stack"] or options["with_modules"]
        self._metadata: dict[str, Any] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._is_recording = False
        self._collection_start = 0
        super().__init__(activities=requested, **options)

    def prepare_trace(self) -> None:
        """Prepare a recording. This raises RuntimeError if another profiler is running."""
        if _Recorder._session_owner is not None or torch.autograd._profiler_enabled():
            raise RuntimeError("Another profiler is running. Stop it before starting this one.")
        # Otherwise torch warns that it discards the events of the previous cycle.
        self.profiler = self._scratch = None
        super().prepare_trace()
        _Recorder._session_owner = self

    def start_trace(self) -> None:
        """Start the recording that `prepare_trace` prepared."""
        self._settings = _new_settings(**self._chosen)
        super().start_trace()
        self._thread_state = _C.ProfilerState()
        self._is_recording = True
        if self._config.with_gc:
            gc.callbacks.append(self._record_collection)

    def stop_trace(self) -> None:
        """Wait for the device, and stop recording."""
        if not self._is_recording:
            raise RuntimeError("The profiler is not recording. Call start() first.")
        self._is_recording = False
        _Recorder._session_owner = None
        del self._thread_state
        if self._config.with_gc:
            gc.callbacks.remove(self._record_collection)
        try:
            super().stop_trace()
        except Exception:
            # Torch synchronizes before it stops, so a device fault would leave it recording.
            if torch.autograd._profiler_enabled():
                super().stop_trace()
            raise

    def add_metadata(self, key: str, value: str) -> None:
        """Add a string to the recording's profiler_metadata.json.

        Args:
            key (str): the entry's name.
            value (str): its value.
        """
        if not isinstance(value, str):
            raise TypeError(f"Metadata {key!r} must be text. add_metadata_json takes JSON.")
        self._metadata[str(key)] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Add a JSON value to the recording's profiler_metadata.json.

        Args:
            key (str): the entry's name.
            value (str): its value, encoded as JSON.
        """
        try:
            self._metadata[str(key)] = json.loads(value)
        except json.JSONDecodeError as error:
            raise ValueError(f"Metadata {key!r} is not JSON: {error}") from None

    def export_chrome_trace(self, output_path: str, use_python_export: bool = True) -> None:
        """Write the finished recording as a timeline for Perfetto or chrome://tracing.

        Args:
            output_path (str): the JSON file. It is compressed if its name ends with `.gz`.
            use_python_export (bool): passed by torch's own handlers. Python always writes the file.
        """
        self._trace().write_timeline(_with_parent_created(output_path))

    def export_stacks(self, output_path: str, metric: str = "self_cpu_time_total") -> None:
        """Write each call stack with its time in microseconds, as input for flamegraph.pl.

        The profiler needs `with_stack=True` or `with_modules=True`.

        Args:
            output_path (str): the file to write.
            metric (str): "self_cpu_time_total" or "self_npu_time_total".
        """
        if metric not in ("self_cpu_time_total", "self_npu_time_total"):
            raise ValueError(
                f"metric is self_cpu_time_total or self_npu_time_total, not {metric!r}."
            )
        if not self.with_stack:
            raise ValueError("export_stacks needs with_stack=True or with_modules=True.")
        totals: Counter[str] = Counter()
        for op in self._trace().of("operator"):
            names = [*reversed(op.stack), op.name]
            if metric == "self_npu_time_total":
                names.insert(0, f"timed_on_{self._settings.timed_on}")
            line = ";".join("_".join(name.replace(";", ",").split()) for name in names)
            totals[line] += op.host_self if metric == "self_cpu_time_total" else op.device_self
        lines = [f"{line} {ns // 1000}\n" for line, ns in totals.items() if ns >= 1000]
        _with_parent_created(output_path).write_text("".join(lines), encoding="utf-8")

    def export_memory_timeline(self, output_path: str, device: str | None = None) -> None:
        """Write a device's memory use over time, by category.

        The profiler needs `record_shapes`, `profile_memory` and `with_stack`.

        Args:
            output_path (str): a name that ends with `.html` gives a chart. Any other gives the JSON
                that `torch.profiler` writes for that name.
            device (str, optional): such as "npu:0". Default: the current device.
        """
        self._check_finished()
        device, path = device or f"npu:{current_device()}", _with_parent_created(output_path)
        if path.suffix == ".html":
            times, sizes = MemoryProfileTimeline(self._memory_profile())._coalesce_timeline(device)
            title = device + (" (emulated)" if is_emulated() else "")
            _memory_timeline.write_page(path, times, sizes, title)
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # Torch's warning recommends torch.cuda.
            super().export_memory_timeline(str(path), device)

    def _record_collection(self, phase: str, _: dict[str, int]) -> None:
        now = time.time_ns()
        if phase == "start":
            self._collection_start = now
        elif now - self._collection_start >= (self._config.gc_detect_threshold or 0) * 1e6:
            span = threading.get_native_id(), self._collection_start, now
            self._settings.collections.append(span)

    def _check_finished(self) -> None:
        if self.profiler is None or self.profiler.kineto_results is None:
            raise RuntimeError(
                "There is no finished recording. Export after stop(), or in on_trace_ready if "
                "there is a schedule."
            )

    def _kineto_file(self) -> Path:
        """Return Kineto's file. It is kept, since Kineto can export a recording only once."""
        self._check_finished()
        if self._scratch is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="torch_npu_profile_")
            super().export_chrome_trace(f"{self._scratch.name}/kineto.json")
        return Path(self._scratch.name, "kineto.json")

    def _trace(self) -> Trace:
        return Trace(self._kineto_file(), self._settings)

    def _save(self, parent: Path, worker: str | None = None) -> Path:
        variables = {name: os.environ.get(name, "") for name in _RECORDED_VARIABLES}
        assert self.profiler is not None
        metadata = {"ENV_VARIABLES": variables, "trace_id": self.profiler.trace_id} | self._metadata
        return _results.save(self._kineto_file(), self._settings, metadata, parent, worker)


class _KinetoProfile(_Recorder):
    """A profiler without a schedule, which records from `start()` to `stop()`.

    Its arguments have the same meaning as those of `profile`.
    """

    def __init__(
        self,
        *,
        activities: Iterable[TorchActivity] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
    ) -> None:
        super().__init__(
            activities,
            experimental_config,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            with_modules=with_modules,
            custom_trace_id_callback=custom_trace_id_callback,
        )

    def stop(self) -> None:
        """Stop recording. If ASCEND_WORK_PATH is set, save the recording there."""
        super().stop()
        if folder := _default_folder():
            self._save(folder)


class profile(_Recorder, torch_profiler.profile):
    """A context manager that records operators on the host and their work on the NPU.

    On the emulator, device times are those of the CPU, and say nothing about a card's speed.

    Args:
        activities (iterable, optional): `ProfilerActivity.CPU`, `NPU` or both, the default.
        schedule (callable, optional): maps a step number to a `ProfilerAction`; see `schedule`. By
            default every step is recorded.
        on_trace_ready (callable, optional): called with the profiler after each recording; see
            `tensorboard_trace_handler`. Without it, recordings are saved only if ASCEND_WORK_PATH
            is set.
        record_shapes (bool): record the shapes and dtypes of the operators' inputs.
        profile_memory (bool): record allocations and frees.
        with_stack (bool): record Python call stacks.
        with_flops (bool): estimate the FLOPs of matmuls and convolutions, as PyTorch does.
        with_modules (bool): record the `nn.Module` that calls each operator.
        experimental_config (_ExperimentalConfig, optional): further settings.
        execution_trace_observer, custom_trace_id_callback: as for `torch.profiler.profile`.
        use_cuda (bool, optional): has no effect, and gives a warning.

    Example:
        >>> with torch_npu.profiler.profile() as recorder:
        ...     total = torch.ones(8, device="npu").sum()
        >>> recorder.export_chrome_trace("trace.json")
    """

    def __init__(
        self,
        *,
        activities: Iterable[TorchActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        execution_trace_observer: torch_profiler._ITraceObserver | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        if use_cuda is not None:
            warnings.warn("use_cuda has no effect on an NPU. Use activities.", stacklevel=2)
        self._is_started = False
        self._step_start = 0
        super().__init__(
            activities,
            experimental_config,
            schedule=schedule,
            on_trace_ready=on_trace_ready,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            with_modules=with_modules,
            execution_trace_observer=execution_trace_observer,
            custom_trace_id_callback=custom_trace_id_callback,
        )

    def start(self) -> None:
        """Start the profiler, as entering the `with` block does."""
        if self._is_started:
            raise RuntimeError("This profiler has already been started.")
        super().start()
        self._is_started = True
        self._step_start = time.time_ns()

    def step(self) -> None:
        """End the current step, and move on to the schedule's next action."""
        if not self._is_started:
            warnings.warn("step() is not counted while the profiler is stopped.", stacklevel=2)
            return
        self._end_step()
        super().step()
        self._step_start = time.time_ns()

    def stop(self) -> None:
        """Stop the profiler and finish any recording in progress. A second call does nothing."""
        if self._is_started:
            self._is_started = False
            self._end_step()
            super().stop()

    @classmethod
    def enable_profiler_in_child_thread(
        cls,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
    ) -> None:
        """Record the calling thread's operators too, in the profiler that is running.

        The thread shares that profiler's settings. The arguments have the meanings that they have
        for `profile`, and one that is true here but not there gives a warning.
        """
        running = _Recorder._session_owner
        if running is None or not running._is_recording:
            warnings.warn("No profiler is recording, so this thread joins none.", stacklevel=2)
            return
        asked = {
            "record_shapes": record_shapes,
            "profile_memory": profile_memory,
            "with_stack": with_stack,
            "with_flops": with_flops,
            "with_modules": with_modules,
        }
        if missing := [name for name, on in asked.items() if on and not getattr(running, name)]:
            warnings.warn(
                f"A thread shares the running profiler's settings: give it {', '.join(missing)}.",
                stacklevel=2,
            )
        if not torch.autograd._profiler_enabled():
            _this_thread.state_before = _C.ProfilerState()
            running._thread_state.apply()

    @classmethod
    def disable_profiler_in_child_thread(cls) -> None:
        """Undo `enable_profiler_in_child_thread` for the calling thread."""
        if state := vars(_this_thread).pop("state_before", None):
            state.apply()

    def _end_step(self) -> None:
        if self._is_recording:
            self._settings.steps.append((self.step_num, self._step_start, time.time_ns()))

    def _trace_ready(self) -> None:
        if self.on_trace_ready:
            self.on_trace_ready(self)
        elif folder := _default_folder():
            self._save(folder)


def tensorboard_trace_handler(
    dir_name: str | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[torch_profiler._KinetoProfile], None]:
    """Return an `on_trace_ready` callback that saves each recording in a folder of its own.

    The folder's name is WORKER_TIME_ascend_pt. The callback also works with `torch.profiler`.

    Args:
        dir_name (str, optional): the parent folder. Default: `profiling_data` in ASCEND_WORK_PATH
            if that is set, and otherwise the working directory.
        worker_name (str, optional): the start of the name. Default: the host name and process id.
        analyse_flag (bool): whether to write the timeline and tables. `analyse` can do that later.
        async_mode (bool): whether to write them in another process, while training continues.
    """
    parent = Path(dir_name or _default_folder() or ".").absolute()
    if worker_name and os.sep in worker_name:
        raise ValueError(
            f"worker_name is part of a folder's name, so it cannot be {worker_name!r}."
        )
    parent.mkdir(parents=True, exist_ok=True)  # A bad path fails now, before the recording.

    def save(profiler: torch_profiler._KinetoProfile) -> None:
        if isinstance(profiler, _Recorder):
            folder = profiler._save(parent, worker_name)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                recording = Path(scratch, "kineto.json")
                profiler.export_chrome_trace(str(recording))
                settings = _new_settings(profile_memory=profiler.profile_memory)
                folder = _results.save(recording, settings, {}, parent, worker_name)
        if analyse_flag:
            (_results.analyse_in_background if async_mode else _results.analyse_folder)(folder)

    return save
