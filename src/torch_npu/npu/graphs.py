"""Capturing a stream's work once, and replaying it with one call."""

import gc
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any

import torch

from torch_npu import _C
from torch_npu._core.settings import flag
from torch_npu.npu._memory_pools import PoolId, new_pool_id
from torch_npu.npu.memory import empty_cache, host_empty_cache
from torch_npu.npu.streams import Stream, StreamContext
from torch_npu.npu.streams import is_current_stream_capturing as is_current_stream_capturing
from torch_npu.npu.utils import current_device, synchronize

if TYPE_CHECKING:
    from torch_npu.npu._graph_updates import UpdatableOperators

_MODES = {"global": 1, "thread_local": 2, "relaxed": 3}


def graph_pool_handle() -> PoolId:
    """Return an id under which several graphs can share their memory."""
    return new_pool_id()


def graph_task_group_begin(stream: torch.Stream) -> None:
    """In a capture, start a group of operators that can be replaced later."""
    _C.begin_task_group(stream)


def graph_task_group_end(stream: torch.Stream) -> _C._NPUTaskGroupHandle:
    return _C.end_task_group(stream)


def graph_task_update_begin(stream: torch.Stream, handle: _C._NPUTaskGroupHandle) -> None:
    """The operators that this stream gets next replace the group's, one for one."""
    _C.begin_task_update(stream, handle)


def graph_task_update_end(stream: torch.Stream) -> None:
    _C.end_task_update(stream)


class NPUGraph(_C.Graph):
    def capture_begin(self, pool: PoolId | None = None, capture_error_mode: str = "global") -> None:  # type: ignore[override]
        """Capture the current stream, which must not be the default one."""
        if capture_error_mode not in _MODES:
            raise ValueError(
                f"capture_error_mode must be one of {', '.join(_MODES)}, not {capture_error_mode!r}"
            )
        super().capture_begin(pool or (0, 0), _MODES[capture_error_mode])

    def reset(self) -> None:
        super().reset()
        vars(self).pop("graph_dispatch_mode", None)

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Write the graph's tasks as JSON, for chrome://tracing."""
        super().debug_dump(os.fspath(debug_path))

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Check the generator. A capture finds by itself those that it draws from."""
        if generator.device.type != "npu":
            raise ValueError(f"Expected an NPU generator, but got one for {generator.device}")

    @cached_property
    def graph_dispatch_mode(self) -> "UpdatableOperators":
        from torch_npu.npu._graph_updates import UpdatableOperators

        return UpdatableOperators()

    def update(self, cpu_update_input: Sequence[Mapping[str, Any]]) -> None:
        """Give new host arguments to the operators that `auto_dispatch_capture` found.

        Pass one mapping for each of them, or one for all. Each replay waits for one update.
        """
        self.graph_dispatch_mode.update(cpu_update_input)


@cache
def _capture_stream(index: int) -> Stream:
    return Stream(index)


class graph:
    """A context that captures its NPU work, on a side stream, into the graph."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: PoolId | None = None,
        stream: torch.Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        self.npu_graph = npu_graph
        self.pool = pool
        self.capture_stream = stream or _capture_stream(current_device())
        self.auto_dispatch_capture = auto_dispatch_capture
        self.capture_error_mode = capture_error_mode

    def __enter__(self) -> None:
        synchronize(self.capture_stream.device)
        if flag("TORCH_NPUGRAPH_GC") or torch.compiler.config.force_cudagraph_gc:
            gc.collect()
        empty_cache()
        host_empty_cache()
        with ExitStack() as stack:
            stack.enter_context(StreamContext(self.capture_stream))
            self.npu_graph.capture_begin(self.pool, self.capture_error_mode)
            stack.push(self._end_capture)
            if self.auto_dispatch_capture:
                stack.enter_context(self.npu_graph.graph_dispatch_mode)
            self._open = stack.pop_all()

    def _end_capture(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure is None:
            return self.npu_graph.capture_end()
        # Half a graph must not be replayed, and its faults must not hide the first one.
        with suppress(RuntimeError):
            self.npu_graph.reset()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open.__exit__(kind, error, traceback)


def make_graphed_callables(
    callables: Any,
    sample_args: Any,
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: PoolId | None = None,
) -> Any:
    """Return the functions or modules with their forward and backward passes replayed as graphs.

    Pass one callable and a tuple of its arguments, or tuples of both in their running order.
    """
    from torch_npu.npu._graphed_callables import graph_all

    options = num_warmup_iters, allow_unused_input, pool or graph_pool_handle()
    if isinstance(callables, tuple):
        return graph_all(callables, sample_args, *options)
    return graph_all((callables,), (sample_args,), *options)[0]
