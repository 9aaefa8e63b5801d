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
    """Return a new pool id. Graphs that are captured with the same `pool` share their memory."""
    return new_pool_id()


def graph_task_group_begin(stream: torch.Stream) -> None:
    """During a capture, start a task group: a range of operators that can be updated later.

    Args:
        stream: The stream that is being captured.
    """
    _C.begin_task_group(stream)


def graph_task_group_end(stream: torch.Stream) -> _C._NPUTaskGroupHandle:
    """End the task group that `graph_task_group_begin` started.

    Args:
        stream: The stream that is being captured.

    Returns:
        The group's handle, for `graph_task_update_begin`.
    """
    return _C.end_task_group(stream)


def graph_task_update_begin(stream: torch.Stream, handle: _C._NPUTaskGroupHandle) -> None:
    """Start updating a task group. The stream's next operators replace the group's, one for one.

    They must launch the same aclnn entries as the captured ones.

    Args:
        stream: The stream on which the new operators are called.
        handle: The result of `graph_task_group_end`.
    """
    _C.begin_task_update(stream, handle)


def graph_task_update_end(stream: torch.Stream) -> None:
    """Finish the update that `graph_task_update_begin` started.

    Args:
        stream: The stream that was passed to `graph_task_update_begin`.
    """
    _C.end_task_update(stream)


class NPUGraph(_C.Graph):
    """A recording of NPU work that can be replayed with one call, like `torch.cuda.CUDAGraph`.

    Each replay reads and writes the same tensors as the capture did. Capture with
    `torch.npu.graph`.

    Example:
        >>> x = torch.zeros(8, device="npu")
        >>> graph = torch.npu.NPUGraph()
        >>> with torch.npu.graph(graph):
        ...     y = x + 1
        >>> _ = x.fill_(2)
        >>> graph.replay()  # y now holds 3s.
    """

    def capture_begin(self, pool: PoolId | None = None, capture_error_mode: str = "global") -> None:  # type: ignore[override]
        """Start capturing the current stream, which must not be the default stream.

        Args:
            pool: The id of a memory pool to share, from `graph_pool_handle` or another graph's
                `pool()`. By default the graph gets its own.
            capture_error_mode: Which threads' unsafe CANN calls fail during the capture: "global"
                for all threads, "thread_local" for this one, or "relaxed" for none.
        """
        if capture_error_mode not in _MODES:
            raise ValueError(
                f"capture_error_mode must be one of {', '.join(_MODES)}, not {capture_error_mode!r}"
            )
        super().capture_begin(pool or (0, 0), _MODES[capture_error_mode])

    def reset(self) -> None:
        """Wait for the device, and discard the captured graph."""
        super().reset()
        vars(self).pop("graph_dispatch_mode", None)

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Write the graph's tasks as JSON, for chrome://tracing.

        Args:
            debug_path: The file to write.
        """
        super().debug_dump(os.fspath(debug_path))

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Only validate the generator, since a capture registers the ones it uses by itself.

        Args:
            generator: A generator of an NPU.
        """
        if generator.device.type != "npu":
            raise ValueError(f"Expected an NPU generator, but got one for {generator.device}")

    @cached_property
    def graph_dispatch_mode(self) -> "UpdatableOperators":
        """The dispatch mode that records the updatable operators under `auto_dispatch_capture`."""
        from torch_npu.npu._graph_updates import UpdatableOperators

        return UpdatableOperators()

    def update(self, cpu_update_input: Sequence[Mapping[str, Any]]) -> None:
        """Give new host arguments to the operators that `auto_dispatch_capture` recorded.

        Each replay waits for one update.

        Args:
            cpu_update_input: One mapping from keys to new values for each recorded operator, or a
                single mapping for all of them. The operator's `NpuGraphOpHandler` defines the keys.
        """
        self.graph_dispatch_mode.update(cpu_update_input)


@cache
def _capture_stream(index: int) -> Stream:
    return Stream(index)


class graph:
    """A context that captures the NPU work inside it into an `NPUGraph`.

    Entering it waits for the device and empties the allocator's cache. If an exception leaves the
    block, the graph is discarded.

    Args:
        npu_graph: The graph to capture into.
        pool: The id of a memory pool to share with other graphs.
        stream: The stream to capture on. By default, a side stream of the current device.
        auto_dispatch_capture: Whether operators with an `NpuGraphOpHandler` are recorded for
            `NPUGraph.update`.
        capture_error_mode: See `NPUGraph.capture_begin`.
    """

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
        # An incomplete graph must not be replayed, and an error in discarding it must not hide the
        # original one.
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
    """Return versions of functions or modules whose forward and backward passes replay graphs.

    Later calls must pass tensors with the shapes and dtypes of the samples. A module is changed in
    place, and runs eagerly while its `training` flag differs from that at the capture. Under
    autocast, set `cache_enabled=False`.

    Args:
        callables: A function or module, or a tuple of them in the order in which they will run.
        sample_args: A tuple of tensor arguments, or one such tuple for each callable.
        num_warmup_iters: How many eager iterations run before the capture.
        allow_unused_input: Whether an input that requires gradients may go unused.
        pool: The id of a memory pool to share with other graphs.

    Returns:
        One callable, or a tuple of them if `callables` is a tuple.
    """
    from torch_npu.npu._graphed_callables import graph_all

    options = num_warmup_iters, allow_unused_input, pool or graph_pool_handle()
    if isinstance(callables, tuple):
        return graph_all(callables, sample_args, *options)
    return graph_all((callables,), (sample_args,), *options)[0]
