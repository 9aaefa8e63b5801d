"""triton-ascend's tensor descriptors and indexed accesses, as loads and stores of pointers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from torch_npu._triton.translate.elementwise import advanced, integer_formula, mapped
from torch_npu._triton.translate.emitter import HANDLERS, Emitter, translates
from torch_npu._triton.translate.ir import Operation, Type
from torch_npu._triton.translate.tiles import Tile, element_bytes, long_dims, uniform

_Shape = tuple[int, ...]


def _coordinates(shape: _Shape, offsets: Sequence[Tile]) -> list[Tile]:
    """Return, for each dimension, every element's index in it plus the dimension's offset."""

    def along(dim: int) -> Tile:
        start, varies = offsets[dim].first, long_dims(shape) & {dim}
        return Tile(Type("i64", shape), lambda i: f"((i64){start} + {i[dim]})", varies, {dim: ()})

    return [along(dim) for dim in range(len(shape))]


def _spread(emitter: Emitter, index: Tile, shape: _Shape, first_dim: int) -> Tile:
    """Return the indices as a tile of `shape`, in which their dimensions start at `first_dim`."""
    wide = emitter.evaluated(mapped(index.type.of("i64"), "(i64){}".format, index))
    return wide.viewed(shape, {dim: first_dim + dim for dim in wide.varies})


def _contiguous_strides(sizes: Sequence[Tile]) -> list[str]:
    factors = [f"(i64){size.first}" for size in sizes]
    return [f"({' * '.join(['1', *factors[dim + 1 :]])})" for dim in range(len(sizes))]


def _pointers(base: Tile, coordinates: Sequence[Tile], strides: Sequence[str]) -> Tile:
    type = coordinates[0].type
    pointers = uniform(base.type.shaped(type.shape), base.first)
    for coordinate, stride in zip(coordinates, strides, strict=True):
        offsets = integer_formula("arith.muli", coordinate, uniform(type, stride))
        pointers = advanced(pointers, offsets, element_bytes(Type(base.type.pointee)))
    return pointers


def _within(coordinates: Sequence[Tile], ends: Sequence[Tile]) -> Tile:
    """Return the mask of the elements whose coordinates are all in the range from 0 to the end."""
    type = coordinates[0].type.of("i1")
    tests = (
        mapped(type, "(u8)((u64){} < (u64){})".format, coordinate, uniform(type, end.first))
        for coordinate, end in zip(coordinates, ends, strict=True)
    )
    return reduce(lambda a, b: integer_formula("arith.andi", a, b), tests)


def _access(name: str, emitter: Emitter, operation: Operation, *operands: Tile) -> Tile | None:
    result = HANDLERS[name](emitter, replace(operation, name=name), *operands)
    return result if isinstance(result, Tile) else None


def _constant(operation: Operation, place: int) -> int:
    definition = operation.operands[place].definition
    assert definition is not None
    return int(definition.text.split()[0])


@translates("tt.make_tensor_descriptor")
def _descriptor(emitter: Emitter, operation: Operation, base: Tile, *layout: Tile) -> Tile:
    return base


@translates("tt.descriptor_load", "tt.descriptor_store")
def _through_descriptor(
    emitter: Emitter, operation: Operation, base: Tile, *operands: Tile
) -> Tile | None:
    """triton-ascend masks nothing here: a block that crosses the tensor's edge reaches past it."""
    made, shape = operation.operands[0].definition, operation.last_type.shape
    if made is None or made.name != "tt.make_tensor_descriptor":
        raise operation.unsupported("of a descriptor that passes through a loop or a condition")
    strides = [emitter.values[stride].first for stride in made.operands[-len(shape) :]]
    pointers = _pointers(base, _coordinates(shape, operands), strides)
    name = operation.name.replace("descriptor_", "")
    return _access(name, emitter, operation, pointers, *operands[len(shape) :])


@translates("tt.index_select_simd")
def _index_select(
    emitter: Emitter, operation: Operation, base: Tile, index: Tile, *layout: Tile
) -> Tile | None:
    shape, dim = operation.last_type.shape, int(re.findall(r", (\d+),", operation.text)[0])
    coordinates = _coordinates(shape, layout[len(shape) :])
    coordinates[dim] = _spread(emitter, index, shape, dim)
    pointers = _pointers(base, coordinates, _contiguous_strides(layout[: len(shape)]))
    return _access("tt.load", emitter, operation, pointers)


@translates("tt.embedding_gather")
def _embedding(
    emitter: Emitter, operation: Operation, base: Tile, index: Tile, rows: Tile, *layout: Tile
) -> Tile | None:
    """After the block's width, `layout` has the block's offsets and the whole result's sizes."""
    shape = operation.last_type.shape
    coordinates, sizes = _coordinates(shape, layout[1:]), layout[-len(shape) :]
    row = _spread(emitter, index, shape, 0)
    pointers = _pointers(base, [row, coordinates[-1]], [sizes[-1].first, "1"])
    mask = _within([row, *coordinates], [rows, *sizes])
    return _access("tt.load", emitter, operation, pointers, mask)


@translates("tt.gather_out_to_ub")
def _gather(
    emitter: Emitter, operation: Operation, base: Tile, index: Tile, end: Tile, *layout: Tile
) -> Tile | None:
    """After the dimension, `layout` has strides, the indices' sizes and offsets, and `other`."""
    shape, rank = index.shape, len(index.shape)
    strides, sizes, offsets, other = (layout[1 + n * rank :][:rank] for n in range(4))
    coordinates, chosen = _coordinates(shape, offsets), _spread(emitter, index, shape, 0)
    mask = _within([chosen, *coordinates], [end, *sizes])
    coordinates[_constant(operation, 3)] = chosen
    pointers = _pointers(base, coordinates, [stride.first for stride in strides])
    fill = (uniform(value.type.shaped(shape), value.first) for value in other)
    return _access("tt.load", emitter, operation, pointers, mask, *fill)


@translates("tt.index_put")
def _index_put(
    emitter: Emitter, operation: Operation, base: Tile, index: Tile, values: Tile, *layout: Tile
) -> None:
    """After the dimension, `layout` has the destination's sizes and the block's offsets."""
    shape, dim = values.shape, _constant(operation, 3)
    sizes, coordinates = layout[1 : 1 + len(shape)], _coordinates(shape, layout[-len(shape) :])
    coordinates[dim] = _spread(emitter, index, shape, dim)
    pointers = _pointers(base, coordinates, _contiguous_strides(sizes))
    _access("tt.store", emitter, operation, pointers, values, _within(coordinates, sizes))
