"""The operations that triton-ascend adds for tiles: slices, sorting, hints and synchronization."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torch_npu._triton.translate.elementwise import FLOAT_FORMULAS, converted, float_formula
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation, Type
from torch_npu._triton.translate.tiles import Index, Tile, cpp_string, long_dims, uniform


def _window(
    emitter: Emitter, operation: Operation, tile: Tile, shape: tuple[int, ...], *dynamic: Tile
) -> Tile:
    """Return the view that the operation's `[offsets] [sizes] [strides]` name, which must fit."""
    values: Iterator[Tile] = iter(dynamic)
    offsets, *rest = (
        [next(values).first if "%" in item else item for item in items.split(", ")]
        for items in re.findall(r"\[(.*?)\]", operation.text)[:3]
    )
    strides = rest[1] if rest else ["1"] * len(offsets)
    if len(shape) != len(tile.shape):
        raise operation.unsupported("that drops a dimension")
    starts = []
    for offset, size, stride, limit in zip(offsets, shape, strides, tile.shape, strict=True):
        room = f"{limit} - {size - 1} * {stride}"
        checked = f"checked_index(program, {cpp_string(operation.site)}, {offset}, {room})"
        starts.append(emitter.variable(Type("i32"), checked).first)

    def at(index: Index) -> str:
        places = zip(starts, index, strides, strict=True)
        return tile.at([f"({start} + ({i}) * {stride})" for start, i, stride in places])

    varies = tile.varies & long_dims(shape)
    spaced = {dim: () for dim in varies if tile.evenly_spaced.get(dim) == ()}
    type = tile.type.shaped(shape)
    return replace(tile, type=type, at=at, varies=varies, evenly_spaced=spaced, array="")


@translates("tensor.extract_slice")
def _extract_slice(emitter: Emitter, operation: Operation, tile: Tile, *dynamic: Tile) -> Tile:
    return _window(emitter, operation, tile, operation.last_type.shape, *dynamic)


@translates("tensor.extract")
def _extract(emitter: Emitter, operation: Operation, tile: Tile, *index: Tile) -> Tile:
    element = _window(emitter, operation, tile, (1,) * len(index), *index)
    return emitter.variable(tile.type.shaped(()), element.first)


@translates("tensor.insert_slice", "tensor.insert")
def _insert(
    emitter: Emitter, operation: Operation, part: Tile, whole: Tile, *dynamic: Tile
) -> Tile:
    if not part.shape:
        part = uniform(part.type.shaped((1,) * len(whole.shape)), part.first)
    result = emitter.fill(emitter.allocate(whole.type), whole)
    emitter.fill(_window(emitter, operation, result, part.shape, *dynamic), part)
    return result


@translates("tensor.from_elements")
def _from_elements(emitter: Emitter, operation: Operation, *elements: Tile) -> Tile:
    result = emitter.allocate(operation.last_type)
    for place, element in enumerate(elements):
        emitter.set(f"{result.array}[{place}]", element.first)
    return result


@translates("tt.flip")
def _flip(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    dim = int(re.findall(r", (\d+)", operation.text)[0])

    def at(index: Index) -> str:
        return tile.at(
            [*index[:dim], f"({tile.shape[dim] - 1} - ({index[dim]}))", *index[dim + 1 :]]
        )

    return replace(tile, at=at, array="")


@translates("tt.sort")
def _sort(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    """Shellsort each row, which the front end makes sure is the dimension. NaN is the largest."""
    result, length = emitter.fill(emitter.allocate(tile.type), tile), tile.shape[-1]
    scalar = tile.type.shaped(())
    moved, gap, i, j = emitter.variable(scalar), *map(emitter.name, ("gap", "i", "j"))
    with emitter.each([tile.type.numel // length]) as (row,):

        def item(place: str) -> str:
            return f"{result.array}[{row} * {length} + {place}]"

        pair = [moved, uniform(scalar, item(f"{j} - {gap}"))]
        low, high = (converted(x, "f32").first if scalar.is_float else x.first for x in pair)
        if ", true" in operation.text:
            low, high = high, low
        is_misplaced = f"{j} >= {gap} && {low} == {low} && !({low} >= {high})"
        with emitter.unknown_loop(f"for (i32 {gap} = {length}; {gap} > 1;)"):
            emitter.line(f"{gap} = {gap} / 3 + 1;")
            with emitter.braces(f"for (i32 {i} = {gap}; {i} < {length}; ++{i})", length):
                emitter.set(moved.first, item(i))
                with emitter.braces(f"for (i32 {j} = {i}; {is_misplaced}; {j} -= {gap})"):
                    emitter.set(item(j), item(f"{j} - {gap}"))
                    emitter.set(item(f"{j} - {gap}"), moved.first)
    return result


@translates("tt.mod")
def _remainder(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    """Huawei's compiler truncates the quotient, as upstream Triton does."""
    return float_formula(FLOAT_FORMULAS["arith.remf"].format, *operands)


@translates("tt.annotation")
def _annotation(emitter: Emitter, operation: Operation, tile: Tile) -> None:
    """A cast looks for its own `overflow_mode`. The other hints only guide a card's compiler."""


@translates("tt.custom")
def _synchronize(emitter: Emitter, operation: Operation, *operands: Tile) -> None:
    """One thread runs a program's cube and vector parts in order, so these need no signals."""
    name = operation.strings[0]
    if name == "sync_block_all":
        message = "tl.sync_block_all is not supported in a grid of several programs, because the "
        message += "emulator does not run them all at once"
        fail = f"fail(program, {cpp_string(operation.site)}, {cpp_string(message)})"
        several = " || ".join(f"program.count[{axis}] > 1" for axis in range(3))
        emitter.line(f"if ({several}) program.services->{fail};")
    elif name not in ("sync_block_set", "sync_block_wait"):
        raise operation.unsupported(name)
