"""Writes a kernel's C++ function, and calls the translation of each operation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TypeVar

from torch_npu._triton.translate.ir import Block, Operation, Type, Value
from torch_npu._triton.translate.tiles import (
    Index,
    Tile,
    UnknownType,
    cpp_type,
    element_bytes,
    in_array,
    long_dims,
    uniform,
)

_ALIGNMENT = 64
_LONGEST_EXPRESSION = 48  # operations
_ASSUMED_ITERATIONS = 16  # of a loop whose length is unknown

_Handler = Callable[..., "Tile | Sequence[Tile] | None"]
_H = TypeVar("_H", bound=_Handler)
HANDLERS: dict[str, _Handler] = {}


def translates(*names: str) -> Callable[[_H], _H]:
    """Register `handler(emitter, operation, *operands)`, which returns the results' tiles."""

    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


class Emitter:
    """The function so far. All variables are declared at its top, so that it may use goto."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.statements: list[str] = []
        self.values: dict[Value, Tile] = {}
        self.scratch_bytes = 0
        self.cost = 0
        self._numbers = itertools.count()
        self._scratch_used = 0
        self._depth = 1
        self._repeats = 1

    def name(self, prefix: str) -> str:
        """Return an unused identifier."""
        return f"{prefix}_{next(self._numbers)}"

    def line(self, statement: str) -> None:
        self.statements.append("  " * self._depth + statement)

    @contextmanager
    def braces(self, head: str, repeats: int = 1) -> Iterator[None]:
        """Write a compound statement, whose body runs about `repeats` times."""
        self.line(f"{head} {{".lstrip())
        self._depth, self._repeats = self._depth + 1, self._repeats * repeats
        yield
        self._depth, self._repeats = self._depth - 1, self._repeats // repeats
        self.line("}")

    @contextmanager
    def unknown_loop(self, head: str) -> Iterator[None]:
        """Write a loop whose length only the run decides."""
        with self.braces(head, _ASSUMED_ITERATIONS):
            yield

    @contextmanager
    def each(self, shape: Sequence[int], dims: frozenset[int] | None = None) -> Iterator[Index]:
        """Write loops over the dimensions, and yield the index. It is 0 in those left out."""
        looped = sorted(long_dims(shape) if dims is None else dims)
        index = [self.name("i") if dim in looped else "0" for dim in range(len(shape))]
        heads = (f"for (i32 {index[d]} = 0; {index[d]} < {shape[d]}; ++{index[d]})" for d in looped)
        repeats = math.prod(shape[dim] for dim in looped)
        with self.braces(" ".join(heads), repeats) if looped else nullcontext():
            yield index

    def set(self, target: str, expression: str, operations: int = 0) -> None:
        """Write an assignment."""
        self.line(f"{target} = {expression};")
        self.cost += self._repeats * (operations + 1)

    def variable(self, type: Type, expression: str = "") -> Tile:
        """Return a uniform tile that a new variable holds."""
        name = self.name("v")
        self.declarations.append(f"  {cpp_type(type)} {name} = 0;")
        if expression:
            self.set(name, expression)
        return uniform(type, name)

    def allocate(self, type: Type, dims: frozenset[int] | None = None) -> Tile:
        """Return a tile in a new, uninitialized array of the program's scratch memory."""
        name, element = self.name("t"), cpp_type(type)
        self.declarations.append(
            f"  {element}* const {name} = ({element}*)(scratch + {self._scratch_used});"
        )
        count = type.numel if dims is None else math.prod(type.shape[dim] for dim in dims)
        self._scratch_used += -(-count * element_bytes(type) // _ALIGNMENT) * _ALIGNMENT
        self.scratch_bytes = max(self.scratch_bytes, self._scratch_used)
        return in_array(type, name, dims)

    def storage(self, type: Type) -> Tile:
        """Return a tile that can be written: an array, or a variable for a scalar."""
        return self.allocate(type) if type.shape else self.variable(type)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Reuse the memory of the arrays that are allocated within, once the block has ended."""
        used = self._scratch_used
        yield
        self._scratch_used = used

    def fill(self, target: Tile, source: Tile) -> Tile:
        """Write the source's elements into a target from `allocate` or `storage`."""
        if target.array and source.array:
            size = target.type.numel * element_bytes(target.type)
            self.line(f"__builtin_memcpy({target.array}, {source.array}, {size});")
        else:
            with self.each(target.shape, target.varies) as index:
                self.set(target.at(index), source.at(index), source.operations)
        return target

    def contiguous(self, tile: Tile) -> Tile:
        """Return the tile with an `array`, which the caller must not modify."""
        return tile if tile.array else self.fill(self.allocate(tile.type), tile)

    def evaluated(self, tile: Tile) -> Tile:
        """Compute each distinct element now, and return a tile that only reads them."""
        if not tile.varies:
            return replace(self.variable(tile.type, tile.first), may_be_tagged=tile.may_be_tagged)
        stored = self.fill(self.allocate(tile.type, tile.varies), tile)
        # A stored vector is quicker to test for even spacing than what it was computed from.
        known = {d: v for d, v in tile.evenly_spaced.items() if not v or len(tile.varies) > 1}
        return replace(stored, evenly_spaced=known, may_be_tagged=tile.may_be_tagged)

    def reusable(self, tile: Tile) -> Tile:
        """Return a tile whose elements may be read many times."""
        return tile if tile.is_cheap else self.evaluated(tile)

    def assign(self, targets: Sequence[Tile], sources: Sequence[Tile]) -> None:
        """Write all targets at once, so that the sources may depend on them."""
        overwritten = {target.array for target in targets} | {""}
        with self.temporaries():
            copies = [
                (target, self.evaluated(source) if source.array in overwritten else source)
                for target, source in zip(targets, sources, strict=True)
                if not (target is source or (target.array and target.array == source.array))
            ]
            for target, source in copies:
                self.fill(target, source)

    def _define(self, value: Value, tile: Tile) -> None:
        """Keep a tile lazy unless its elements would be computed twice. See Note [Lazy tiles]."""
        is_used_once = len(value.users) == 1 and value.users[0].block is value.block
        if tile.operations and (not tile.varies or tile.operations > _LONGEST_EXPRESSION):
            tile = self.evaluated(tile)
        elif value.users and not is_used_once:
            tile = self.reusable(tile)
        self.values[value] = tile

    def operation(self, operation: Operation) -> None:
        """Translate one operation."""
        if operation.name not in HANDLERS:
            raise operation.unsupported()
        operands = [self.values[operand] for operand in operation.operands]
        try:
            made = HANDLERS[operation.name](self, operation, *operands)
            tiles = [made] if isinstance(made, Tile) else made or []
            for result, tile in zip(operation.results, tiles, strict=True):
                self._define(result, tile)
        except UnknownType as error:
            raise operation.unsupported(f"with the type {error}") from None

    def block(self, block: Block, arguments: Sequence[Tile] = ()) -> list[Tile]:
        """Translate a block but for its terminator, and return the terminator's operands."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        terminator = terminator_of(block)
        for operation in block.operations:
            if operation is not terminator:
                self.operation(operation)
        return [self.values[operand] for operand in terminator.operands] if terminator else []

    def region(self, blocks: Sequence[Block], arguments: Sequence[Tile]) -> list[Tile]:
        """Translate a function's or an operation's body, and return what it returns."""
        if len(blocks) == 1:
            return self.block(blocks[0], arguments)
        labels = {block.label: self.name("block") for block in blocks}
        parameters = {
            block.label: [self.storage(value.type) for value in block.arguments if value.type]
            for block in blocks[1:]
        }
        end = self.name("end")
        results: list[Tile] = []
        for block in blocks:
            self.line(f"{labels[block.label]}:;")
            returned = self.block(block, parameters.get(block.label, arguments))
            successors = block.operations[-1].successors()
            if not successors:
                results = results or [self.storage(tile.type) for tile in returned]
                self.assign(results, returned)
                self.line(f"goto {end};")
            for number, (label, passed) in enumerate(successors, start=1):
                with self.braces(f"if ({returned[0].first})" if number < len(successors) else ""):
                    self.assign(parameters[label], [self.values[value] for value in passed])
                    self.line(f"goto {labels[label]};")
        self.line(f"{end}:;")
        return results


def terminator_of(block: Block) -> Operation | None:
    """Return the operation that ends a block. MLIR does not print a yield of nothing."""
    last = block.operations[-1] if block.operations else None
    ends = (".return", ".yield", "scf.condition", "cf.br", "cf.cond_br")
    return last if last and last.name.endswith(ends) else None
