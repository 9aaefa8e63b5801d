"""Running a compiled function by replaying a graph, with one graph for each shape.

Inputs that have moved are copied in, and results are copied out. So nothing in a graph's memory
outlasts its replay: all graphs of a stream share one pool, whatever their order, and a result stays
valid for as long as its owner keeps it.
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
from torch_npu.npu import streams
from torch_npu.npu.graphs import NPUGraph, graph_pool_handle

Function = Callable[[list[Any]], Any]  # which empties the list

_MOST_HOST_VALUES = 4096
# A tensor over the same storage, at a further offset, that autograd does not take for a view.
_alias = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]


class _Lane:
    """What the graphs that are replayed on one stream share."""

    def __init__(self, index: int) -> None:
        self.stream = streams.current_stream(index)
        self.pool = graph_pool_handle()
        self.lock = threading.RLock()
        self.capture_stream = streams.Stream(index)
        try:
            self._has_limits = bool(_C.stream_core_limits(self.stream))
        except RuntimeError:  # an older CANN has none
            self._has_limits = False

    def core_limits(self) -> tuple[int, int] | None:
        return _C.stream_core_limits(self.stream) if self._has_limits else None

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Switch to the capture stream, with the core limits of the caller's stream."""
        with streams.stream(self.capture_stream), ExitStack() as stack:
            limits = self.core_limits()
            if limits and limits != _C.stream_core_limits(self.capture_stream):
                stack.enter_context(scopes.core_limits(limits))
            yield


@cache
def _lane(index: int, stream_id: int) -> _Lane:
    return _Lane(index)


def _without_repeats(tensor: Tensor) -> Tensor:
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
    """With the same strides and bits, whatever they are."""
    # Not new_empty_strided, which would first resolve the bits: that copy would be captured.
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
    def __init__(self, copied: Sequence[int], traits: Traits, inputs: list[Any]) -> None:
        self.graph = NPUGraph()
        self.copied = list(copied)
        self.copied_back = [i for i in copied if i in traits.written]
        self.in_place = [i for i in traits.movable if i not in copied]
        self.places = [keys.place(inputs[i]) for i in self.in_place]
        # A captured upload reads its source at each replay, when the caller may have reused it.
        self.pinned = {
            i: _empty_like(inputs[i], True) for i in traits.on_host if inputs[i].is_pinned()
        }
        for i, pinned in self.pinned.items():
            _without_repeats(pinned).copy_(_without_repeats(inputs[i]))

    def capture(self, function: Function, inputs: list[Any], pool: Any, mode: str) -> None:
        self.graph.capture_begin(pool, mode)
        try:
            arguments = [self.pinned.get(i, x) for i, x in enumerate(inputs)]
            for i in self.copied:
                arguments[i] = _empty_like(inputs[i])
            results = function(list(arguments))
        except BaseException:
            self.graph.reset()
            raise
        self.graph.capture_end()
        self.buffers = {i: _weak(_without_repeats(arguments[i])) for i in self.copied}
        self._describe(results, arguments)

    def _describe(self, results: Sequence[Any], arguments: list[Any]) -> None:
        """Note each result as a view of an input or of a block, which together are the `bases`."""
        bases = {storage_id(x): (i, x) for i, x in enumerate(arguments) if isinstance(x, Tensor)}
        self.blocks: list[Tensor] = []
        self.results: list[Any] = list(results)
        self.views: list[tuple[int, int, tuple[Any, ...]]] = []
        for place, result in enumerate(results):
            if not isinstance(result, Tensor):
                continue
            self.results[place] = None
            same = next((i for i, x in enumerate(arguments) if x is result), None)
            if same is not None:
                self.views.append((place, same, ()))
                continue
            if storage_id(result) not in bases:
                count = result.untyped_storage().nbytes() // result.itemsize
                block = _alias(result, [count], [1], -result.storage_offset())
                block = _with_bits(block, False, False)
                bases[storage_id(result)] = (len(arguments) + len(self.blocks), block)
                self.blocks.append(block if block.is_cpu else _C._weak_ref_tensor(block))
            index, base = bases[storage_id(result)]
            after = (
                result.storage_offset() * result.itemsize - base.storage_offset() * base.itemsize
            )
            layout = result.dtype, result.shape, result.stride(), after
            self.views.append((place, index, (*layout, result.is_conj(), result.is_neg())))

    def moved(self, inputs: list[Any]) -> list[int]:
        places = [keys.place(inputs[i]) for i in self.in_place]
        if places == self.places:
            return []
        pairs = zip(self.in_place, places, self.places, strict=True)
        return [i for i, now, then in pairs if now != then]

    def replay(self, inputs: list[Any]) -> list[Any]:
        for i, buffer in self.buffers.items():
            buffer.copy_(_without_repeats(inputs[i]))
        self.graph.replay()
        for i in self.copied_back:
            inputs[i].data.copy_(self.buffers[i])
        bases = inputs + [block.clone() for block in self.blocks]
        results = self.results.copy()
        for place, index, layout in self.views:
            results[place] = _view_of(bases[index], *layout) if layout else bases[index]
        return results


class Replayer:
    """The first call with a shape runs the function, the second captures it, the rest replay."""

    def __init__(self, function: Function, traits: Traits, options: Options) -> None:
        self._function = function
        self._traits = traits
        self._options = options
        self._first_places: dict[Any, list[Any]] = {}
        self._recordings: dict[Any, _Recording] = {}
        self._obstacle = ""
        if traits.obstacle:
            self._give_up(traits.obstacle)

    def __call__(self, inputs: list[Any]) -> Any:
        device = self._traits.device
        if self._obstacle or device is None:
            return self._function(inputs)
        lane = _lane(device.index, _C.current_stream_id(device.index))
        with lane.lock, torch.no_grad():
            recording = None if streams.is_current_stream_capturing() else self._find(lane, inputs)
            if recording is not None:
                results = recording.replay(inputs)
                inputs.clear()
                return results
        return self._function(inputs)

    def _find(self, lane: _Lane, inputs: list[Any]) -> _Recording | None:
        traits = self._traits
        if any(inputs[i].numel() > _MOST_HOST_VALUES for i in traits.on_host):
            self._give_up("it takes a large CPU tensor")
            return None
        overlaps = overlap.find(inputs, traits.fixed + traits.movable, traits.written)
        if any(i in traits.movable for group in overlaps for i, _ in group):
            return None  # a write to a copy would not reach the input that overlaps it
        key = lane, keys.settings(), lane.core_limits(), keys.of_inputs(inputs, traits)
        if (recording := self._recordings.get(key)) is not None:
            moved = recording.moved(inputs)
            if not moved and not self._options.force_recapture:
                return recording
            return self._record(lane, key, inputs, [*recording.copied, *moved])

        if len(self._recordings) >= self._options.capture_limit:
            _warn(f"at new shapes, since it has {len(self._recordings)} graphs already")
            return None
        places = [keys.place(inputs[i]) for i in traits.movable]
        first = self._first_places.pop(key, None)
        if first is not None:
            pairs = zip(traits.movable, places, first, strict=True)
            return self._record(lane, key, inputs, [i for i, now, then in pairs if now != then])
        if len(self._first_places) > 16 * self._options.capture_limit:
            self._first_places.clear()  # shapes that never came again
        self._first_places[key] = places
        return None

    def _record(
        self, lane: _Lane, key: Any, inputs: list[Any], copied: list[int]
    ) -> _Recording | None:
        options = self._options
        pool = options.use_graph_pool or (
            lane.pool if options.reuse_graph_pool_in_same_fx else None
        )
        # Inputs that share a storage now may not do so later, so a result must belong to one alone.
        storages = [storage_id(inputs[i]) for i in (*self._traits.movable, *self._traits.fixed)]
        shared = [i for i in self._traits.movable if storages.count(storage_id(inputs[i])) > 1]
        recording = _Recording(sorted({*copied, *shared}), self._traits, inputs)
        try:
            with lane.capturing():
                recording.capture(self._function, inputs, pool, options.capture_error_mode)
        except RuntimeError as error:
            self._give_up(str(error).splitlines()[0])
            return None
        self._recordings[key] = recording
        return recording

    def _give_up(self, reason: str) -> None:
        self._obstacle = reason
        _warn(f"at all: {reason}")


def _warn(where: str) -> None:
    settings.warn(f"A compiled function is not replayed {where}")
