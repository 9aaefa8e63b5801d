"""Runs a compiled function by replaying a captured graph, with one graph for each input shape.

Inputs whose address has changed are copied in, and outputs are copied out, so nothing in a graph's
memory outlives its replay. All graphs of a stream can therefore share one pool, in any order, and
an output stays valid for as long as the caller keeps it.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torch_npu import _C
from torch_npu._compiler import keys, overlap, scopes
from torch_npu._compiler.options import Options
from torch_npu._compiler.overlap import storage_id
from torch_npu._compiler.traits import Traits
from torch_npu._core import settings
from torch_npu._debug import compile_hooks
from torch_npu.npu import streams
from torch_npu.npu.graphs import NPUGraph, graph_pool_handle

Function = Callable[[list[Any]], Any]  # A boxed function, which empties its list of inputs.

_MAX_HOST_ELEMENTS = 4096
# Returns a tensor on the same storage, at a relative offset, that autograd does not treat as a
# view.
_alias = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]


class _StreamState:
    """The memory pool, lock and capture stream that all graphs replayed on one stream share."""

    def __init__(self, index: int) -> None:
        self.stream = streams.current_stream(index)
        self.pool = graph_pool_handle()
        self.lock = threading.RLock()
        self.capture_stream = streams.Stream(index)
        try:
            self._has_limits = bool(_C.stream_core_limits(self.stream))
        except RuntimeError:  # Older CANN releases have no core limits.
            self._has_limits = False

    def core_limits(self) -> tuple[int, int] | None:
        return _C.stream_core_limits(self.stream) if self._has_limits else None

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Switch to the capture stream, with the core limits of the caller's stream."""
        # Captured work does not run, but a race checker sees it use the caller's tensors.
        self.capture_stream.wait_stream(self.stream)
        with streams.stream(self.capture_stream), ExitStack() as stack:
            limits = self.core_limits()
            if limits and limits != _C.stream_core_limits(self.capture_stream):
                stack.enter_context(scopes.core_limits(limits))
            yield


@cache
def _stream_state(index: int, stream_id: int) -> _StreamState:
    return _StreamState(index)


def _unexpanded(tensor: Tensor) -> Tensor:
    """Return a view in which each broadcast dimension has size 1, so that it can be written."""
    if 0 not in tensor.stride():
        return tensor
    sizes = [
        size if stride else min(size, 1)
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return _alias(tensor, sizes, tensor.stride(), 0)  # type: ignore[no-any-return]


def _with_bits(tensor: Tensor, is_conj: bool, is_neg: bool) -> Tensor:
    torch._C._set_conj(tensor, is_conj)
    torch._C._set_neg(tensor, is_neg)
    return tensor


def _view_of(
    base: Tensor, dtype: torch.dtype, size: Any, stride: Any, bytes_after: int, *bits: bool
) -> Tensor:
    if dtype == base.dtype:
        return _with_bits(_alias(base, size, stride, bytes_after // dtype.itemsize), *bits)
    offset = (base.storage_offset() * base.itemsize + bytes_after) // dtype.itemsize
    view = base.new_empty(0, dtype=dtype).set_(base.untyped_storage(), offset, size, stride)
    return _with_bits(view, *bits)


def _empty_like(tensor: Tensor, pin_memory: bool = False) -> Tensor:
    """Return an empty tensor with exactly the same strides, and conjugate and negative bits."""
    # new_empty_strided would first resolve those bits, and that copy would be captured.
    empty = torch.empty_strided(
        tensor.shape,
        tensor.stride(),
        dtype=tensor.dtype,
        device=tensor.device,
        pin_memory=pin_memory,
    )
    return _with_bits(empty, tensor.is_conj(), tensor.is_neg())


def _weak(tensor: Tensor) -> Tensor:
    return _with_bits(_C._weak_ref_tensor(tensor), tensor.is_conj(), tensor.is_neg())


class _Recording:
    """One captured graph, with the buffers through which its inputs and outputs are copied."""

    def __init__(self, copied: Sequence[int], traits: Traits, inputs: list[Any]) -> None:
        self.graph = NPUGraph()
        self.copied = list(copied)
        self.copied_back = [i for i in copied if i in traits.written]
        self.in_place = [i for i in traits.movable if i not in copied]
        self.addresses = [keys.address_of(inputs[i]) for i in self.in_place]
        # A captured host-to-device copy reads its source at each replay. The caller may have reused
        # a pinned input by then, so the graph gets its own.
        self.pinned = {
            i: _empty_like(inputs[i], True) for i in traits.on_host if inputs[i].is_pinned()
        }
        for i, pinned in self.pinned.items():
            _unexpanded(pinned).copy_(_unexpanded(inputs[i]))

    def capture(self, function: Function, inputs: list[Any], pool: Any, mode: str) -> None:
        self.graph.capture_begin(pool, mode)
        try:
            arguments = [self.pinned.get(i, x) for i, x in enumerate(inputs)]
            for i in self.copied:
                arguments[i] = _empty_like(inputs[i])
            outputs = function(list(arguments))
        except BaseException:
            self.graph.reset()
            raise
        self.graph.capture_end()
        self.buffers = {i: _weak(_unexpanded(arguments[i])) for i in self.copied}
        self._describe(outputs, arguments)

    def _describe(self, outputs: Sequence[Any], arguments: list[Any]) -> None:
        """Describe each output as a view of a base: an input, or a block of the graph's memory."""
        bases = {storage_id(x): (i, x) for i, x in enumerate(arguments) if isinstance(x, Tensor)}
        self.blocks: list[Tensor] = []
        self.outputs: list[Any] = list(outputs)
        self.views: list[tuple[int, int, tuple[Any, ...]]] = []
        for position, output in enumerate(outputs):
            if not isinstance(output, Tensor):
                continue
            self.outputs[position] = None
            same = next((i for i, x in enumerate(arguments) if x is output), None)
            if same is not None:
                self.views.append((position, same, ()))
                continue
            if storage_id(output) not in bases:
                count = output.untyped_storage().nbytes() // output.itemsize
                block = _alias(output, [count], [1], -output.storage_offset())
                block = _with_bits(block, False, False)
                bases[storage_id(output)] = (len(arguments) + len(self.blocks), block)
                self.blocks.append(block if block.is_cpu else _C._weak_ref_tensor(block))
            index, base = bases[storage_id(output)]
            after = (
                output.storage_offset() * output.itemsize - base.storage_offset() * base.itemsize
            )
            layout = output.dtype, output.shape, output.stride(), after
            self.views.append((position, index, (*layout, output.is_conj(), output.is_neg())))

    def moved(self, inputs: list[Any]) -> list[int]:
        """Return the positions of the inputs that are no longer at their captured address."""
        addresses = [keys.address_of(inputs[i]) for i in self.in_place]
        if addresses == self.addresses:
            return []
        pairs = zip(self.in_place, addresses, self.addresses, strict=True)
        return [i for i, now, then in pairs if now != then]

    def replay(self, inputs: list[Any]) -> list[Any]:
        for i, buffer in self.buffers.items():
            buffer.copy_(_unexpanded(inputs[i]))
        self.graph.replay()
        for i in self.copied_back:
            inputs[i].data.copy_(self.buffers[i])
        bases = inputs + [block.clone() for block in self.blocks]
        outputs = self.outputs.copy()
        for position, index, layout in self.views:
            outputs[position] = _view_of(bases[index], *layout) if layout else bases[index]
        return outputs


class Replayer:
    """The first call with a shape runs the function, the second captures it, the rest replay."""

    def __init__(self, function: Function, traits: Traits, options: Options) -> None:
        self._function = function
        self._traits = traits
        self._options = options
        self._first_addresses: dict[Any, list[Any]] = {}
        self._recordings: dict[Any, _Recording] = {}
        self._capture_blocker = ""
        if traits.capture_blocker:
            self._disable_replay(traits.capture_blocker)

    def __call__(self, inputs: list[Any]) -> Any:
        device = self._traits.device
        if self._capture_blocker or device is None:
            return self._function(inputs)
        state = _stream_state(device.index, _C.current_stream_id(device.index))
        with state.lock, torch.no_grad():
            recording = None if streams.is_current_stream_capturing() else self._find(state, inputs)
            if recording is not None:
                outputs = recording.replay(inputs)
                inputs.clear()
                return outputs
        return self._function(inputs)

    def _find(self, state: _StreamState, inputs: list[Any]) -> _Recording | None:
        traits = self._traits
        if any(inputs[i].numel() > _MAX_HOST_ELEMENTS for i in traits.on_host):
            self._disable_replay("it takes a large CPU tensor")
            return None
        if any(inputs[i].is_cpu for i in traits.movable):
            return None  # Attention that was not captured returns its dropout's seed on the CPU.
        overlaps = overlap.find(inputs, traits.fixed + traits.movable, traits.written)
        if any(i in traits.movable for group in overlaps for i, _ in group):
            return None  # A write to a copied input would not reach the input that overlaps it.
        key = state, keys.settings(), state.core_limits(), keys.of_inputs(inputs, traits)
        if (recording := self._recordings.get(key)) is not None:
            moved = recording.moved(inputs)
            if not moved and not self._options.force_recapture:
                return recording
            return self._record(state, key, inputs, [*recording.copied, *moved])

        if len(self._recordings) >= self._options.capture_limit:
            _warn(f"at new shapes, since it has {len(self._recordings)} graphs already")
            return None
        addresses = [keys.address_of(inputs[i]) for i in traits.movable]
        first = self._first_addresses.pop(key, None)
        if first is not None:
            pairs = zip(traits.movable, addresses, first, strict=True)
            return self._record(state, key, inputs, [i for i, now, then in pairs if now != then])
        if len(self._first_addresses) > 16 * self._options.capture_limit:
            self._first_addresses.clear()  # Forget the shapes that were seen only once.
        self._first_addresses[key] = addresses
        return None

    def _record(
        self, state: _StreamState, key: Any, inputs: list[Any], copied: list[int]
    ) -> _Recording | None:
        options = self._options
        pool = options.use_graph_pool or (
            state.pool if options.reuse_graph_pool_in_same_fx else None
        )
        # Inputs that share a storage now may not do so later. They are copied, so that each output
        # is a view of only one input.
        storages = [storage_id(inputs[i]) for i in (*self._traits.movable, *self._traits.fixed)]
        shared = [i for i in self._traits.movable if storages.count(storage_id(inputs[i])) > 1]
        recording = _Recording(sorted({*copied, *shared}), self._traits, inputs)
        try:
            with state.capturing():
                recording.capture(self._function, inputs, pool, options.capture_error_mode)
        except torch.OutOfMemoryError:
            self._disable_replay("the device has no memory for its graph")
            return None
        except RuntimeError as error:
            self._disable_replay(str(error).splitlines()[0])
            compile_hooks.notify("capture failed", self._capture_blocker)
            return None
        self._recordings[key] = recording
        return recording

    def _disable_replay(self, reason: str) -> None:
        self._capture_blocker = reason
        _warn(f"at all: {reason}")


def _warn(where: str) -> None:
    settings.warn(f"A compiled function is not replayed {where}")
