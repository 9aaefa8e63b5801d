"""The stream sanitizer. It finds data races between streams, even if they do no harm this run."""

import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch.cuda._sanitizer import CUDASanitizerErrors, zip_arguments
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torch_npu import _C
from torch_npu.npu._race_checker import Access, Footprint, Memory, RaceChecker, current_stack
from torch_npu.npu.streams import current_stream, default_stream

# The garbage collector may free a tensor in the middle of a check.
_lock = threading.RLock()


class NPUSanitizerErrors(CUDASanitizerErrors):
    """Raised before an operator that would race. `errors` lists the races."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


def _npu_tensors(value: Any) -> Iterator[torch.Tensor]:
    for leaf in tree_leaves(value):
        is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter) and leaf.layout == torch.strided
        if is_plain and leaf.device.type == "npu" and leaf.numel() > 0:
            yield leaf


@cache
def uses_only_shapes(func: Any) -> bool:
    """Return whether the operator reads only its operands' metadata, and not their elements."""
    name = func.overloadpacket.__name__
    return (
        name.startswith(("new_", "empty", "sym_", "is_"))
        or name.endswith("_like")
        or torch.Tag.inplace_view in func.tags
    )


class NPUSanitizerDispatchMode(TorchDispatchMode):
    """Passes each operator's reads and writes to the race checker."""

    def __init__(self, event_handler: RaceChecker) -> None:
        super().__init__()
        self.event_handler = event_handler

    def memory_of(self, tensor: torch.Tensor, is_new: bool = False) -> Memory:
        """Return a storage's record. A preexisting storage is assigned to the default stream."""
        memories, address = self.event_handler.memories, tensor.untyped_storage().data_ptr()
        if address not in memories:
            owner = (current_stream if is_new else default_stream)(tensor.device)
            memories[address] = Memory(_C.stream_handle(owner))
        return memories[address]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.record_stream.default:
            for tensor in _npu_tensors(args[0]):
                self.memory_of(tensor).recorded.add(_C.stream_handle(args[1]))
            return func(*args, **kwargs)

        with _lock:
            self.event_handler.operators += 1
            number = self.event_handler.operators
        # Inputs are checked before the operator runs, since it may synchronize its stream.
        inputs = [
            (tensor, f"`{argument.name}`", argument.is_write)
            for argument, value in zip_arguments(func._schema, args, kwargs)
            if (argument.alias_info is None or argument.is_write) and not uses_only_shapes(func)
            for tensor in _npu_tensors(value)
        ]
        self._check(func, number, inputs)
        if (target := kwargs.get("device")) is not None and target.type == "npu":
            with _lock:
                stream = _C.stream_handle(current_stream(target))
                self.event_handler.clocks.update_seq_num(stream, number)
        result = func(*args, **kwargs)

        fresh = (
            [] if any(r.alias_info for r in func._schema.returns) else list(_npu_tensors(result))
        )
        known = {tensor.untyped_storage().data_ptr() for tensor, _, _ in inputs}
        fresh = [tensor for tensor in fresh if tensor.untyped_storage().data_ptr() not in known]
        for tensor in fresh:
            self.memory_of(tensor, is_new=True)
        if "empty" not in func.__name__:
            self._check(func, number, [(tensor, "its result", True) for tensor in fresh])
        return result

    def _check(self, func: Any, number: int, uses: list[tuple[torch.Tensor, str, bool]]) -> None:
        if not uses:
            return
        checker, stack = self.event_handler, current_stack()
        accesses = []
        for tensor, name, writes in uses:
            stream = _C.stream_handle(current_stream(tensor.device))
            access = Access(writes, stream, number, str(func), name, stack)
            accesses.append((self.memory_of(tensor), Footprint.of(tensor), access))
        with _lock:
            if races := [race for access in accesses for race in checker.races_of(*access)]:
                raise NPUSanitizerErrors(list(races))
            for memory, footprint, access in accesses:
                checker.clocks.update_seq_num(access.stream, number)
                checker.note(memory, footprint, access)


class NPUSanitizer:
    """The sanitizer's state in this process. Its one instance is `npu_sanitizer`."""

    def __init__(self) -> None:
        self.dispatch: NPUSanitizerDispatchMode | None = None
        self.event_handler: RaceChecker | None = None
        self.enabled = False

    def enable(self) -> None:
        """Start checking this thread's operators, unless the sanitizer is enabled already."""
        if not self.enabled:
            self.event_handler = RaceChecker()
            self.dispatch = NPUSanitizerDispatchMode(self.event_handler)
            self.dispatch.__enter__()
            self.enabled = True
            _C.set_sanitizer_listener(self._listen)

    def _listen(self, what: str, *handles: int) -> None:
        if self.event_handler is not None:
            with _lock:
                getattr(self.event_handler, what)(*handles)

    def disable(self) -> None:
        """Stop checking, and forget all recorded accesses."""
        _C.set_sanitizer_listener(None)
        if self.dispatch is not None:
            self.dispatch.__exit__(None, None, None)
        self.dispatch, self.event_handler, self.enabled = None, None, False

    def stream_was_erased(self, tensor: torch.Tensor, stream: torch.Stream) -> None:
        """Forget a `record_stream` that `erase_stream` has undone."""
        if self.dispatch is not None:
            self.dispatch.memory_of(tensor).recorded.discard(_C.stream_handle(stream))


npu_sanitizer = NPUSanitizer()


def enable_npu_sanitizer() -> None:
    """Check this thread's operators, and their backward passes, for data races from now on.

    A race raises `NPUSanitizerErrors` before the second operator runs. A missing `record_stream` is
    reported on stderr.
    """
    npu_sanitizer.enable()
