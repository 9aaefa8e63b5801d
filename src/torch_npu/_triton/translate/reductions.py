"""Operations that combine elements: reductions, scans, histograms, and mapped functions."""

import math
from collections.abc import Sequence

from torch_npu._triton.translate.elementwise import as_integer, rounded, widened
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation, types_in
from torch_npu._triton.translate.precision import is_sum
from torch_npu._triton.translate.shapes import permuted, reshaped
from torch_npu._triton.translate.tiles import Tile, uniform


def _scalar(emitter: Emitter, tile: Tile, element: str) -> Tile:
    return emitter.variable(tile.type.shaped(()), element)


def _combine(
    emitter: Emitter, operation: Operation, tiles: Sequence[Tile], places: Sequence[str], to: str
) -> None:
    """Apply the operation's function to two places of the arrays, and store its results."""
    arguments = [_scalar(emitter, t, f"{t.array}[{place}]") for place in places for t in tiles]
    for tile, result in zip(tiles, emitter.region(operation.regions[0], arguments), strict=True):
        emitter.set(f"{tile.array}[{to}]", result.first)


def _copies(emitter: Emitter, tiles: Sequence[Tile]) -> list[Tile]:
    return [emitter.fill(emitter.allocate(tile.type), tile) for tile in tiles]


@translates("tt.reduce")
def _reduce(emitter: Emitter, operation: Operation, *operands: Tile) -> list[Tile]:
    if is_sum(operation):
        return [rounded(operation, *_fold(emitter, operation, widened(operands[0])))]
    return _fold(emitter, operation, *operands)


def _fold(emitter: Emitter, operation: Operation, *operands: Tile) -> list[Tile]:
    """Fold the upper half onto the lower until one slice is left, in loops that vectorize.

    Triton requires the function to be associative and commutative. Sums are thus pairwise.
    """
    axis, shape = int(operation.attribute("axis")), operands[0].shape
    kept = shape[:axis] + shape[axis + 1 :]
    if shape[axis] == 1:
        return [reshaped(emitter, emitter.evaluated(tile), kept) for tile in operands]
    results = [emitter.storage(tile.type.shaped(kept)) for tile in operands]
    if shape[axis] < 32 and axis == len(shape) - 1:  # Short rows vectorize only across each other.
        operands = tuple(permuted(tile, [axis, *range(axis)]) for tile in operands)
        axis, shape = 0, operands[0].shape
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    left, i = emitter.name("left"), emitter.name("i")
    with emitter.temporaries():
        work = _copies(emitter, operands)
        with emitter.each([outer]) as (row,):
            start = f"{row} * {length * inner}L"
            with emitter.braces(f"for (i64 {left} = {length}; {left} > 1; {left} -= {left} / 2)"):
                emitter.line("INDEPENDENT_ITERATIONS")
                head = f"for (i64 {i} = 0; {i} < {left} / 2 * {inner}; ++{i})"
                with emitter.braces(head, length * inner):
                    low = f"{start} + {i}"
                    high = f"{low} + ({left} - {left} / 2) * {inner}"
                    _combine(emitter, operation, work, [low, high], low)
            with emitter.each([inner]) as (column,):
                for result, tile in zip(results, work, strict=True):
                    target = f"{result.array}[{row} * {inner} + {column}]" if kept else result.first
                    emitter.set(target, f"{tile.array}[{start} + {column}]")
    return results


@translates("tt.scan")
def _scan(emitter: Emitter, operation: Operation, *operands: Tile) -> list[Tile]:
    axis, shape = int(operation.attribute("axis")), operands[0].shape
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    results = _copies(emitter, operands)
    if length == 1:
        return results
    is_reversed = operation.attribute("reverse") == "true"
    with emitter.each([outer, length - 1, inner]) as (row, step, column):
        position = f"{length - 2} - {step}" if is_reversed else f"{step} + 1"
        place = f"({row} * {length} + {position}) * {inner} + {column}"
        previous = f"{place} {'+' if is_reversed else '-'} {inner}"
        _combine(emitter, operation, results, [previous, place], place)
    return results


@translates("tt.histogram")
def _histogram(
    emitter: Emitter, operation: Operation, values: Tile, mask: Tile | None = None
) -> Tile:
    type = operation.last_type
    counts = emitter.fill(emitter.allocate(type), uniform(type, "0"))
    with emitter.each(values.shape) as index:
        value = emitter.variable(type.of("i64"), as_integer(values.at(index), values.type, "u"))
        is_counted = f"(u64){value.first} < {type.numel} && {mask.at(index) if mask else 'true'}"
        emitter.line(f"if ({is_counted}) ++{counts.array}[{value.first}];")
    return counts


@translates("tt.map_elementwise")
def _map(emitter: Emitter, operation: Operation, *operands: Tile) -> list[Tile]:
    pack, shape = int(operation.attribute("pack")), operands[0].shape
    arrays = [emitter.contiguous(tile) for tile in operands]
    # The results come first, or they would share memory with the function's temporaries.
    results = [emitter.allocate(type) for type in types_in(operation.text.rpartition("->")[2])]
    with emitter.each([math.prod(shape) // pack]) as (group,):
        places = [f"{group} * {pack} + {offset}" for offset in range(pack)]
        arguments = [_scalar(emitter, t, f"{t.array}[{place}]") for t in arrays for place in places]
        returned = emitter.region(operation.regions[0], arguments)
        for number, value in enumerate(returned):
            emitter.set(f"{results[number // pack].array}[{places[number % pack]}]", value.first)
    return results
