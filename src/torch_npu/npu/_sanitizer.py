"""The stream sanitizer. It finds data races between streams, even if they do no harm this run."""

import sys
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.cuda._sanitizer import CUDASanitizerErrors
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    is_traceable_wrapper_subclass_type,
)

from torch_npu import _C
from torch_npu.npu._race_checker import (
    Access,
    DataRace,
    MissingRecordStream,
    RaceChecker,
    Stack,
    current_stack,
    is_collective,
    layout_of,
    set_listening,
)
from torch_npu.npu.streams import _stream_with_id

# The garbage collector may free a tensor in the middle of a check.
_lock = threading.RLock()
# Operators whose names start with these touch no elements, whatever their schemas say.
_METADATA_OPERATORS = (
    *("new_", "empty", "sym_", "is_", "_unsafe_view", "unsafe_split", "_has_compatible_"),
    *("_has_same_", "record_stream", "requires_grad_", "retain_grad", "set_data"),
)


class NPUSanitizerErrors(CUDASanitizerErrors):
    """Raised before an operator that would race. `errors` lists the races."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


def _npu_tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _npu_tensors(item)
    elif type(value) in (torch.Tensor, torch.nn.Parameter):
        is_dense = value.layout == torch.strided and value.is_npu
        # FSDP resizes a storage to nothing while its tensors keep their shapes.
        if is_dense and value.numel() > 0 and _address_of(value):
            yield value


def _address_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


@cache
def _handle_of(index: int, stream_id: int) -> int:
    return _C.stream_handle(_stream_with_id(index, stream_id))


def _stream_of(device: torch.device) -> int:
    index = torch.accelerator.current_device_index() if device.index is None else device.index
    return _handle_of(index, _C.current_stream_id(index))


@cache
def uses_only_shapes(func: Any) -> bool:
    """Return whether the operator reads only its operands' metadata, and not their elements."""
    name = func.overloadpacket.__name__
    return (
        name.startswith(_METADATA_OPERATORS)
        or name.endswith("_like")
        or torch.Tag.inplace_view in func.tags
    )


class _Schema(NamedTuple):
    """What the sanitizer needs of an operator's schema, which is slow to read."""

    name: str
    is_collective: bool
    returns_views: bool
    # The position and name of each argument whose elements are used, and whether it is written.
    arguments: list[tuple[int, str, bool]]


@cache
def _schema_of(func: Any) -> _Schema:
    schema = func._schema
    arguments = [
        (position, argument.name, argument.is_write)
        for position, argument in enumerate(schema.arguments)
        if (argument.alias_info is None or argument.is_write) and not uses_only_shapes(func)
    ]
    returns_views = any(returned.alias_info for returned in schema.returns)
    return _Schema(str(func), is_collective(schema.name), returns_views, arguments)


class EventHandler(RaceChecker):
    """The sanitizer's race checker, which keeps what it finds until it is raised or flushed."""

    def __init__(self) -> None:
        super().__init__()
        self.collective_races: list[DataRace] = []
        self.record_stream_errors: list[MissingRecordStream] = []
        # By address, the stream that allocated a live storage and those that were recorded for it.
        self.owners: dict[int, tuple[int, set[int]]] = {}

    def report_race(self, race: DataRace) -> None:
        self.collective_races.append(race)

    def report_reuse(self, error: MissingRecordStream) -> None:
        self.record_stream_errors.append(error)
        print(f"NPU sanitizer: {error}", file=sys.stderr)

    def freed(self, address: int, owner: int, recorded: list[int]) -> None:
        self.owners.pop(address, None)
        super().freed(address, owner, recorded)

    def collective(self, name: str, stream: int, uses: list[Any]) -> None:
        super().collective(name, stream, uses)
        for address, _, _ in uses:
            if address in self.owners:
                self.owners[address][1].add(stream)

    def recorded_streams(self, tensor: torch.Tensor) -> set[int]:
        """Return a storage's recorded streams. An unseen one is assigned to the default stream."""
        address = _address_of(tensor)
        if address not in self.owners:
            self.owners[address] = _handle_of(tensor.device.index, 0), set()
        return self.owners[address][1]

    def flush_record_stream_warnings(self) -> list[MissingRecordStream]:
        """Return and clear the reports so far, plus those that reusing each tensor would give."""
        with _lock:
            reports, self.record_stream_errors = self.record_stream_errors, []
            reports += self.take_unsafe_frees()
            for address, (owner, recorded) in list(self.owners.items()):
                if memory := self.memories.get(address):
                    uses = self.unprotected_uses(memory, owner, recorded)
                    reports += [MissingRecordStream(use, owner, None) for use in uses]
            return reports


class NPUSanitizerDispatchMode(TorchDispatchMode):
    """Passes each operator's reads and writes to the race checker."""

    def __init__(self, event_handler: EventHandler) -> None:
        super().__init__()
        self.event_handler = event_handler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(map(is_traceable_wrapper_subclass_type, types)):
            return NotImplemented  # A DTensor then calls this again, with its local tensors.
        checker, kwargs = self.event_handler, kwargs or {}
        if func is torch.ops.aten.record_stream.default:
            for tensor in _npu_tensors(args[0]):
                checker.recorded_streams(tensor).add(_C.stream_handle(args[1]))
            return func(*args, **kwargs)
        if _schema_of(func).is_collective:
            result = func(*args, **kwargs)
        else:
            result = self._run_checked(func, args, kwargs)
        # A collective raises after it is queued, so that the other ranks do not wait for it.
        if checker.collective_races:
            races, checker.collective_races = checker.collective_races, []
            raise NPUSanitizerErrors(list(races))
        return result

    def check_kernel(self, name: str, roles: str, arguments: Sequence[Any]) -> None:
        """Check a Triton kernel, which is launched without the dispatcher. See `launch_triton`."""
        pointers = [pair for pair in zip(roles, arguments, strict=True) if pair[0] in "rw"]
        uses = [
            (tensor, f"pointer argument {count}", role == "w")
            for count, (role, pointer) in enumerate(pointers, 1)
            for tensor in _npu_tensors(pointer)
        ]
        self._check(f"Triton kernel {name}", self._next_number(), uses, None)

    def _next_number(self) -> int:
        with _lock:
            self.event_handler.operators += 1
            return self.event_handler.operators

    def _run_checked(self, func: Any, args: Any, kwargs: Any) -> Any:
        checker, schema = self.event_handler, _schema_of(func)
        number = self._next_number()
        # Inputs are checked before the operator runs, since it may synchronize its stream.
        inputs = [
            (tensor, f"`{name}`", writes)
            for position, name, writes in schema.arguments
            for tensor in _npu_tensors(args[position] if position < len(args) else kwargs.get(name))
        ]
        stack = current_stack() if inputs else None
        self._check(schema.name, number, inputs, stack)
        if (target := kwargs.get("device")) is not None and target.type == "npu":
            with _lock:
                checker.clocks.update_seq_num(_stream_of(target), number)
        result = func(*args, **kwargs)

        if schema.returns_views:
            return result
        # A result is new unless it is a view of an argument, or a collective has written it.
        known = set(map(_address_of, _npu_tensors([args, *kwargs.values()])))
        fresh = [
            tensor
            for tensor in _npu_tensors(result)
            if _address_of(tensor) not in known and _address_of(tensor) not in checker.memories
        ]
        for tensor in fresh:
            checker.owners[_address_of(tensor)] = _stream_of(tensor.device), set()
        if "empty" not in func.__name__:
            self._check(
                schema.name, number, [(tensor, "its result", True) for tensor in fresh], stack
            )
        return result

    def _check(
        self,
        operator: str,
        number: int,
        uses: list[tuple[torch.Tensor, str, bool]],
        stack: Stack | None,
    ) -> None:
        if not uses:
            return
        checker, stack = self.event_handler, stack or current_stack()
        streams = {device: _stream_of(device) for device in {tensor.device for tensor, *_ in uses}}
        with _lock:
            accesses = []
            for tensor, name, writes in uses:
                checker.recorded_streams(tensor)
                stream = streams[tensor.device]
                access = Access(writes, layout_of(tensor), stream, number, operator, name, stack)
                accesses.append((checker.memories[_address_of(tensor)], access))
            if races := [race for access in accesses for race in checker.races_of(*access)]:
                raise NPUSanitizerErrors(list(races))
            for stream in streams.values():
                checker.clocks.update_seq_num(stream, checker.operators)
            for memory, access in accesses:
                checker.note(memory, access)


class NPUSanitizer:
    """The sanitizer's state in this process. Its one instance is `npu_sanitizer`."""

    def __init__(self) -> None:
        self.dispatch: NPUSanitizerDispatchMode | None = None
        self.event_handler: EventHandler | None = None
        self.enabled = False

    def enable(self) -> None:
        """Start checking this thread's operators, unless the sanitizer is enabled already."""
        if not self.enabled:
            self.event_handler = EventHandler()
            self.dispatch = NPUSanitizerDispatchMode(self.event_handler)
            self.dispatch.__enter__()
            self.enabled = True
            set_listening(self._listen, True)

    def _listen(self, what: str, *arguments: Any) -> None:
        if self.event_handler is not None:
            with _lock:
                getattr(self.event_handler, what)(*arguments)

    def disable(self) -> None:
        """Stop checking, and forget all recorded accesses."""
        set_listening(self._listen, False)
        if self.dispatch is not None:
            self.dispatch.__exit__(None, None, None)
        self.dispatch, self.event_handler, self.enabled = None, None, False

    def before_kernel(self, name: str, roles: str, arguments: Sequence[Any]) -> None:
        """Check a Triton kernel, unless this thread is unchecked or inside a checked operator."""
        if self.dispatch is not None and self.dispatch in _get_current_dispatch_mode_stack():
            self.dispatch.check_kernel(name, roles, arguments)

    def stream_was_erased(self, tensor: torch.Tensor, stream: torch.Stream) -> None:
        """Forget a `record_stream` that `erase_stream` has undone."""
        if self.event_handler is not None:
            self.event_handler.recorded_streams(tensor).discard(_C.stream_handle(stream))


npu_sanitizer = NPUSanitizer()


def enable_npu_sanitizer() -> None:
    """Check this thread's operators, and their backward passes, for data races from now on.

    A race raises `NPUSanitizerErrors` before the second operator runs. A missing `record_stream` is
    reported on stderr.
    """
    npu_sanitizer.enable()
