"""Maps NVTX to mstx, and CUDA's profilers and their switches to the NPU's profiler."""

import atexit
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torch_npu._core import settings
from torch_npu._core.transfer_calls import announce
from torch_npu.contrib._transfer.arguments import to_npu
from torch_npu.contrib._transfer.replacements import eager, notice, replace, untraced
from torch_npu.npu.mstx import mstx


class _Recording:
    """Takes the place of the external tool, such as Nsight, that CUDA's profiler switches control.

    Under CUDA they do nothing unless that tool is attached. Here ASCEND_WORK_PATH attaches it.
    """

    def __init__(self) -> None:
        self._profiler: Any = None

    @property
    def is_running(self) -> bool:
        return self._profiler is not None

    def start(self) -> None:
        """Start recording operators, kernels and ranges, unless that has been done."""
        if self.is_running:
            return
        if not settings.text("ASCEND_WORK_PATH"):
            notice("The script turns CUDA's profiler on. To record the NPU, set ASCEND_WORK_PATH.")
        elif torch.autograd._profiler_enabled():
            notice("The script turns CUDA's profiler on, but another profiler is recording.")
        else:
            from torch_npu import profiler  # Importing it is slow.

            recorder = profiler.profile(
                record_shapes=True,
                on_trace_ready=profiler.tensorboard_trace_handler(),
                experimental_config=profiler._ExperimentalConfig(mstx=True),
            )
            recorder.start()
            self._profiler = recorder
            atexit.register(self.stop)

    def stop(self) -> None:
        """Stop recording, and write the results."""
        if self.is_running:
            atexit.unregister(self.stop)
            recorder, self._profiler = self._profiler, None
            recorder.stop()

    @contextmanager
    def profile(self) -> Iterator[None]:
        """Return a context that records. It leaves a recording that it did not start running."""
        was_running = self.is_running
        self.start()
        try:
            yield
        finally:
            if not was_running:
                self.stop()


recording = _Recording()


def _redirect_nvtx() -> None:
    # NVTX takes an empty message, and mstx does not.
    def range_push(msg: str) -> int:
        return mstx.range_push(msg or " ")

    def range_start(msg: str) -> int:
        return mstx.range_start(msg or " ")

    def mark(msg: str) -> None:
        mstx.mark(msg or " ")

    untraced_push, untraced_pop = untraced(range_push), untraced(mstx.range_pop)

    @contextmanager
    def nested_range(msg: str, *args: Any, **kwargs: Any) -> Iterator[None]:
        untraced_push(msg.format(*args, **kwargs))
        try:
            yield
        finally:
            untraced_pop()

    replace(
        torch.cuda.nvtx,
        mark=mark,
        range=nested_range,
        range_push=range_push,
        range_pop=mstx.range_pop,
        range_start=range_start,
        range_end=mstx.range_end,
    )


def _redirect_switches() -> None:
    replace(
        torch.cuda.profiler, start=recording.start, stop=recording.stop, profile=recording.profile
    )

    # A recording names each operator, which is what emit_nvtx is for.
    def __enter__(self: Any) -> Any:
        if not self.enabled:
            return None
        if self.entered:
            raise RuntimeError("An emit_nvtx context cannot be entered twice.")
        announce("torch.autograd.profiler.emit_nvtx")
        self.entered, self._context = True, recording.profile()
        self._context.__enter__()
        return self

    def __exit__(self: Any, *exception: Any) -> None:
        if self.enabled:
            self._context.__exit__(*exception)

    emit_nvtx: Any = torch.autograd.profiler.emit_nvtx
    emit_nvtx.__enter__, emit_nvtx.__exit__ = __enter__, __exit__


def _redirect_autograd_profiler() -> None:
    profile: Any = torch.autograd.profiler.profile
    make = profile.__init__

    @functools.wraps(make)
    def __init__(self: Any, *args: Any, use_cuda: bool = False, **options: Any) -> None:
        device = "cuda" if use_cuda else options.pop("use_device", None)
        if device == "cuda":
            announce("torch.autograd.profiler.profile(use_device='cuda')")
            options["use_kineto"] = True  # Only Kineto records the NPU.
        make(self, *args, **options | {"use_device": to_npu(device)})

    profile.__init__ = __init__


def _redirect_profiler() -> None:
    """Convert the profiler's arguments.

    `ProfilerActivity.CUDA` itself must stay as it is, since torch compares activities with it.
    """
    kinds = torch.profiler.ProfilerActivity

    def convert(activity: Any) -> Any:
        if isinstance(activity, dict):  # It maps each activity to its kinds of events.
            return {convert(key): value for key, value in activity.items()}
        return kinds.PrivateUse1 if activity == kinds.CUDA else activity

    profile: Any = torch.profiler.profile
    make, toggle = profile.__init__, profile.toggle_collection_dynamic

    @functools.wraps(make)
    def __init__(self: Any, *, activities: Any = None, **options: Any) -> None:
        if activities is not None:
            activities = list(map(convert, activities))
        make(self, activities=activities, **options)

    @functools.wraps(toggle)
    def toggle_collection_dynamic(self: Any, enable: bool, activities: Any) -> None:
        toggle(self, enable, list(map(convert, activities)))

    profile.__init__, profile.toggle_collection_dynamic = __init__, toggle_collection_dynamic
    for name in ("events", "key_averages"):  # The vendor's profiler lacks these.
        setattr(profile, name, eager(f"torch.profiler.profile.{name}", getattr(profile, name)))


def install() -> None:
    _redirect_nvtx()
    _redirect_switches()
    _redirect_autograd_profiler()
    _redirect_profiler()
