"""Operations that make indices, or that rearrange a tile's elements."""

from dataclasses import replace

from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation, Type
from torch_npu._triton.translate.tiles import (
    Index,
    Tile,
    cpp_string,
    in_array,
    long_dims,
    uniform,
)


def reshaped(emitter: Emitter, tile: Tile, shape: tuple[int, ...]) -> Tile:
    """Return the elements, in their order, with another shape."""
    old, new = sorted(long_dims(tile.shape)), sorted(long_dims(shape))
    if not tile.varies or [tile.shape[dim] for dim in old] == [shape[dim] for dim in new]:
        return tile.viewed(shape, dict(zip(old, new, strict=False)))
    return in_array(tile.type.shaped(shape), emitter.contiguous(tile).array)


def permuted(tile: Tile, order: list[int]) -> Tile:
    """Return a view whose dimension i is the tile's dimension order[i]."""
    shape = tuple(tile.shape[dim] for dim in order)
    return tile.viewed(shape, {dim: place for place, dim in enumerate(order)})


@translates("tt.get_program_id", "tt.get_num_programs")
def _grid(emitter: Emitter, operation: Operation) -> Tile:
    field = "id" if operation.name == "tt.get_program_id" else "count"
    return emitter.variable(Type("i32"), f"program.{field}[{'xyz'.index(operation.text[1])}]")


@translates("tt.make_range")
def _range(emitter: Emitter, operation: Operation) -> Tile:
    type, start = operation.last_type, int(operation.attribute("start"))
    return Tile(type, lambda index: f"({index[0]} + {start})", long_dims(type.shape), {0: ()})


@translates("tt.splat")
def _splat(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    return uniform(value.type.shaped(operation.last_type.shape), value.first)


@translates("tt.unsplat")
def _unsplat(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    return emitter.variable(tile.type.shaped(()), tile.first)


@translates("tt.expand_dims", "tt.reshape")
def _reshape(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    return reshaped(emitter, tile, operation.last_type.shape)


@translates("tt.broadcast")
def _broadcast(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    return emitter.reusable(tile).viewed(operation.last_type.shape, {d: d for d in tile.varies})


@translates("tt.trans")
def _transpose(emitter: Emitter, operation: Operation, tile: Tile) -> Tile:
    return permuted(emitter.reusable(tile), operation.integers("order"))


@translates("tt.join")
def _join(emitter: Emitter, operation: Operation, *halves: Tile) -> Tile:
    result = emitter.allocate(halves[0].type.shaped((*halves[0].shape, 2)))
    with emitter.each(halves[0].shape) as index:
        for place, half in enumerate(halves):
            emitter.set(result.at([*index, str(place)]), half.at(index), half.operations)
    return result


@translates("tt.split")
def _split(emitter: Emitter, operation: Operation, tile: Tile) -> list[Tile]:
    last = len(tile.shape) - 1

    def half(place: str) -> Tile:
        return replace(
            tile,
            type=tile.type.shaped(tile.shape[:last]),
            at=lambda index: tile.at([*index, place]),
            varies=tile.varies - {last},
            evenly_spaced={},
            array="",
        )

    return [half("0"), half("1")]


@translates("tt.cat")
def _concatenate(emitter: Emitter, operation: Operation, *parts: Tile) -> Tile:
    result = emitter.allocate(operation.last_type)
    for number, part in enumerate(parts):
        emitter.fill(
            in_array(part.type, f"({result.array} + {number * parts[0].type.numel})"), part
        )
    return result


@translates("tt.gather")
def _gather(emitter: Emitter, operation: Operation, source: Tile, indices: Tile) -> Tile:
    axis, source = int(operation.attribute("axis")), emitter.reusable(source)
    result = emitter.allocate(source.type.shaped(indices.shape))
    site = cpp_string(operation.site)

    def place(index: Index) -> Index:
        checked = f"checked_index(program, {site}, {indices.at(index)}, {source.shape[axis]})"
        return [*index[:axis], checked, *index[axis + 1 :]]

    with emitter.each(result.shape) as index:
        emitter.set(result.at(index), source.at(place(index)), indices.operations)
    return result
