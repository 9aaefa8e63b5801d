"""A value of a kernel, as the C++ expression of its element at any index."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch_npu._triton.translate.ir import Type

Index = Sequence[str]

_STORAGE = {"i1": "u8", "f16": "u16", "bf16": "u16", "f32": "float", "f64": "double"}
_STORAGE |= {"ptr": "Pointer"} | {name: name for name in ("i8", "i16", "i32", "i64")}


class UnknownType(Exception):
    """An element type that has no counterpart in C++."""


def cpp_type(type: Type) -> str:
    """Return the C++ type that holds an element. Narrow floats are held as their bits."""
    if type.element.startswith("f8"):
        return "u8"
    if type.element not in _STORAGE:
        raise UnknownType(type.element)
    return _STORAGE[type.element]


def element_bytes(type: Type) -> int:
    """Return the size of an element in memory."""
    return max(type.bits // 8, 1)


def cpp_string(text: str) -> str:
    """Return a C++ literal of any text."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def long_dims(shape: Sequence[int]) -> frozenset[int]:
    """Return the dimensions that have more than one element."""
    return frozenset(dim for dim, size in enumerate(shape) if size > 1)


@dataclass(frozen=True, eq=False)
class Tile:
    """A tensor or a scalar.

    Note [Lazy tiles]
    Most tiles are never stored. Their expressions nest until something needs the elements, so a
    chain of elementwise operations becomes one loop, which the C++ compiler vectorizes. Only loads
    read memory, and they are stored at once, so an expression means the same wherever it is used.

    Note [Evenly spaced rows]
    A row of pointers that are evenly spaced is checked and moved as a whole. `evenly_spaced` has
    the dimensions along which that is known, since the tile is a linear function of the index. Each
    maps to the vectors, such as `offsets % n`, that must prove to be evenly spaced at run time.
    """

    type: Type
    at: Callable[[Index], str]
    varies: frozenset[int] = frozenset()  # the dimensions on which the elements depend
    evenly_spaced: Mapping[int, tuple[Tile, ...]] = field(default_factory=dict)
    operations: int = 0  # in the expression
    is_cheap: bool = True  # to compute again at each use
    array: str = ""  # the name of a contiguous array with all elements, if there is one
    may_be_tagged: bool = True  # if it holds pointers: see abi/triton_program.h

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def first(self) -> str:
        """The expression of the first element, or of a scalar."""
        return self.at(["0"] * len(self.shape))

    def spacing_conditions(self, dim: int) -> tuple[Tile, ...] | None:
        """Return the vectors on which even spacing along `dim` depends, or None if unknown."""
        if dim not in self.varies:
            return ()
        if dim in self.evenly_spaced:
            return self.evenly_spaced[dim]
        return (self,) if self.varies == {dim} and not self.type.is_float else None

    def viewed(self, shape: tuple[int, ...], places: Mapping[int, int]) -> Tile:
        """Return a view, where `places` maps each varying dimension to its place in `shape`."""
        places = {dim: places[dim] for dim in self.varies}
        order = [places[dim] for dim in sorted(places)]
        type = self.type.shaped(shape)

        def at(index: Index) -> str:
            return self.at(
                [index[places[d]] if d in places else "0" for d in range(len(self.shape))]
            )

        return replace(
            self,
            type=type,
            at=at,
            varies=frozenset(order),
            evenly_spaced={places[d]: v for d, v in self.evenly_spaced.items() if d in places},
            array=self.array if type.numel == self.type.numel and order == sorted(order) else "",
        )


def uniform(type: Type, expression: str) -> Tile:
    """Return a tile whose elements all equal a variable or a constant."""
    return Tile(type, lambda _: expression)


def in_array(type: Type, name: str, dims: frozenset[int] | None = None) -> Tile:
    """Return a tile that a contiguous array holds. With `dims`, the array has only those."""
    stored = long_dims(type.shape) if dims is None else dims
    strides, stride = {}, 1
    for dim in sorted(stored, reverse=True):
        strides[dim], stride = stride, stride * type.shape[dim]

    def at(index: Index) -> str:
        terms = [index[d] if step == 1 else f"({index[d]}) * {step}" for d, step in strides.items()]
        return f"{name}[{' + '.join(reversed(terms)) or 0}]"

    return Tile(type, at, stored, array=name if stride == type.numel else "")
