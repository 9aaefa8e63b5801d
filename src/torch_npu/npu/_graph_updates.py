"""Implements auto_dispatch_capture, which makes captured operators updatable.

Each operator with a handler is captured as a task group, which waits for an event that its update
records.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torch_npu import _C
from torch_npu.npu._npugraph_handlers.npugraph_handler import (
    _NPU_GRAPH_OP_HANDLERS,
    NpuGraphOpHandler,
)
from torch_npu.npu.streams import ExternalEvent, Stream, StreamContext, current_stream
from torch_npu.npu.utils import current_device


@dataclass
class DispatchRecord:
    """One captured call, with everything that is needed to launch it again with new arguments."""

    op_cache_entry: torch._ops.OpOverload
    args: list[Any]
    kwargs: dict[str, Any]
    handler: type[NpuGraphOpHandler]
    handle: _C._NPUTaskGroupHandle
    event: ExternalEvent


@cache
def _update_stream(index: int) -> Stream:
    # This comes from the high-priority pool, so it is seldom the stream that replays the graph,
    # which waits for the update.
    return Stream(index, priority=-1)


class UpdatableOperators(TorchDispatchMode):
    """The dispatch mode that records a capture's updatable operators, and later updates them."""

    def __init__(self) -> None:
        super().__init__()
        self.graph_dispatch_records: list[DispatchRecord] = []
        self.update_stream = _update_stream(current_device())

    def __enter__(self) -> Any:
        self.update_stream = _update_stream(current_device())
        return super().__enter__()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        handlers = _NPU_GRAPH_OP_HANDLERS
        handler = handlers.get(func.__name__) or handlers.get(func.overloadpacket.__name__)
        if handler is None:
            return func(*args, **kwargs)
        func, args, kwargs = handler.prepare_capture(func, args, kwargs)
        schema = func._schema
        if not schema.is_mutable:
            raise TypeError(
                f"{func} makes new tensors, which an update could not put into the graph. "
                f"Let {handler.__name__}.prepare_capture switch to an out= form."
            )
        stream, event = current_stream(), ExternalEvent()
        event.wait(stream)
        _C.begin_task_group(stream)
        try:
            result = func(*args, **kwargs)
        finally:
            handle = _C.end_task_group(stream)

        tensors = [argument.name for argument in schema.arguments if "Tensor" in str(argument.type)]
        # Defaults are filled in, so that an update can replace any argument.
        kept = [
            handler.record_wrap_kwarg(
                argument.name,
                args[i] if i < len(args) else kwargs.get(argument.name, argument.default_value),
                tensors,
            )
            for i, argument in enumerate(schema.arguments)
            if not argument.kwarg_only
        ]
        keywords = {
            argument.name: handler.record_wrap_kwarg(
                argument.name, kwargs.get(argument.name, argument.default_value), tensors
            )
            for argument in schema.arguments
            if argument.kwarg_only
        }
        record = DispatchRecord(func, kept, keywords, handler, handle, event)
        self.graph_dispatch_records.append(record)
        return handler.postprocess_result(result, kwargs)

    def update(self, updates: Sequence[Mapping[str, Any]]) -> None:
        """Launch each recorded operator again with new arguments. See `NPUGraph.update`."""
        records = self.graph_dispatch_records
        if not records:
            raise RuntimeError(
                "The graph has no operator to update. Capture it with auto_dispatch_capture=True, "
                "and register a handler for the operator."
            )
        if len(updates) not in (1, len(records)):
            raise ValueError(f"The graph takes 1 or {len(records)} updates, not {len(updates)}.")
        stream = self.update_stream
        with StreamContext(stream):
            for i, record in enumerate(records):
                changes = updates[i % len(updates)]
                record.handler.update_args(record, changes)
                record.kwargs.update((key, changes[key]) for key in record.kwargs.keys() & changes)
                _C.begin_task_update(stream, record.handle)
                try:
                    record.op_cache_entry(*record.args, **record.kwargs)
                except BaseException:
                    # CANN refuses the incomplete update too, which must not hide the cause.
                    with suppress(RuntimeError):
                        _C.end_task_update(stream)
                    raise
                _C.end_task_update(stream)
            # Record the events last, so that a failed update cannot release a half-updated replay.
            for record in records:
                record.event.record(stream)
