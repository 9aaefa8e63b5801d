"""Loads, stores and atomic operations. The emulator checks every access that is not masked off."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch_npu._triton.translate.elementwise import (
    FLOAT_FORMULAS,
    float_formula,
    integer_formula,
    mapped,
    untagged,
)
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation, Type
from torch_npu._triton.translate.tiles import (
    Index,
    Tile,
    cpp_string,
    cpp_type,
    element_bytes,
    long_dims,
    uniform,
)

_INTEGER_UPDATES = {"and": "andi", "or": "ori", "xor": "xori", "add": "addi"}
_INTEGER_UPDATES |= {"max": "maxsi", "min": "minsi", "umax": "maxui", "umin": "minui"}
_FLOAT_UPDATES = {"fadd": "addf", "max": "maxnumf", "min": "minnumf"}


def _pointee(operation: Operation, pointers: Tile) -> Type:
    if pointers.type.element != "ptr":
        raise operation.unsupported("through a block pointer that was not rewritten")
    return pointers.type.of(pointers.type.pointee)


def _move(emitter: Emitter, operation: Operation, pointers: Tile, mask: str, tile: Tile) -> None:
    """Move a contiguous tile from or to memory. See Note [Evenly spaced rows]."""
    verb, dims = operation.name.removeprefix("tt."), long_dims(pointers.shape)
    last = max(dims)
    length, rows = pointers.shape[last], pointers.type.numel // pointers.shape[last]
    access = f"{{{cpp_string(operation.site)}, {rows}, {length}, {element_bytes(tile.type)}}}"

    def call(table: Tile, only_ends: str) -> str:
        return f"{verb}(program, {access}, {only_ends}, {table.array}, {mask}, {tile.array})"

    conditions = pointers.spacing_conditions(last)
    # Offsets that wrap around by 2**32 go unnoticed if a row has an even number of steps.
    if conditions is None or length == 2 or length % 2 or (conditions and rows == 1):
        emitter.line(f"{call(emitter.contiguous(pointers), 'false')};")
        return

    tests = ["true"]
    for vector in conditions:
        size = vector.shape[min(vector.varies)]
        array = emitter.contiguous(vector.viewed((size,), dict.fromkeys(vector.varies, 0))).array
        tests.append(f"is_evenly_spaced({array}, {size})")
    # The first round computes only the ends of each row. If that fails, the second computes all.
    table = emitter.allocate(pointers.type)
    step, count, column = (emitter.name(prefix) for prefix in ("step", "count", "i"))
    first_step = f"{' && '.join(tests)} ? {length - 1} : 1"
    with emitter.braces(f"for (i32 {step} = {first_step}, {count} = 0;; {step} = 1, {count} = 0)"):
        columns = f"for (i32 {column} = 0; {column} < {length}; {column} += {step})"
        with emitter.each(pointers.shape, dims - {last}) as row, emitter.braces(columns, 2):
            pointer = pointers.at([*row[:last], column, *row[last + 1 :]])
            emitter.set(f"{table.array}[{count}++]", pointer, pointers.operations)
        emitter.line(f"if ({call(table, f'{step} > 1')}) break;")


@contextmanager
def _each_element(
    emitter: Emitter, operation: Operation, pointers: Tile, mask: Tile | None
) -> Iterator[tuple[Index, str]]:
    """Yield the index and the host address of each element that is not masked off."""
    type, address = _pointee(operation, pointers), emitter.name("address")
    writes = "false" if operation.name == "tt.load" else "true"
    with (
        emitter.each(pointers.shape) as index,
        emitter.braces(f"if ({mask.at(index)})" if mask else ""),
    ):
        where = f"program, {cpp_string(operation.site)}, {pointers.at(index)}, {writes}"
        emitter.set(f"auto* const {address}", f"locate<{cpp_type(type)}>({where})")
        yield index, address


@translates("tt.load")
def _load(
    emitter: Emitter,
    operation: Operation,
    pointers: Tile,
    mask: Tile | None = None,
    other: Tile | None = None,
) -> Tile:
    type = _pointee(operation, pointers)
    result, other = emitter.storage(type), other or uniform(type, "0")
    with emitter.temporaries():
        if type.numel == 1:
            if mask:
                emitter.fill(result, other)
            with _each_element(emitter, operation, pointers, mask) as (index, address):
                emitter.set(result.at(index), f"read({address})")
        elif mask:
            flags = emitter.contiguous(mask).array
            with emitter.braces(f"if (__builtin_memchr({flags}, 0, {type.numel}))"):
                emitter.fill(result, other)
            _move(emitter, operation, pointers, flags, result)
        else:
            _move(emitter, operation, pointers, "nullptr", result)
    if type.element == "i1":
        return mapped(type, "(u8)({} != 0)".format, result)
    return result


@translates("tt.store")
def _store(
    emitter: Emitter, operation: Operation, pointers: Tile, values: Tile, mask: Tile | None = None
) -> None:
    if _pointee(operation, pointers).element == "ptr":
        values = untagged(values, values.type)
    with emitter.temporaries():
        if values.type.numel == 1:
            with _each_element(emitter, operation, pointers, mask) as (index, address):
                emitter.line(f"write<{cpp_type(values.type)}>({address}, {values.at(index)});")
        else:
            flags = emitter.contiguous(mask).array if mask else "nullptr"
            _move(emitter, operation, pointers, flags, emitter.contiguous(values))


def _updated(operation: Operation, old: Tile, operand: Tile) -> Tile:
    kind = operation.text.split(",")[0].strip()
    if kind == "exch":
        return operand
    if old.type.is_float and kind in _FLOAT_UPDATES:
        return float_formula(FLOAT_FORMULAS[f"arith.{_FLOAT_UPDATES[kind]}"].format, old, operand)
    if not old.type.is_float and kind in _INTEGER_UPDATES:
        return integer_formula(f"arith.{_INTEGER_UPDATES[kind]}", old, operand)
    raise operation.unsupported(f"{kind} of {old.type.element}")


@translates("tt.atomic_rmw")
def _atomic_update(
    emitter: Emitter, operation: Operation, pointers: Tile, operand: Tile, mask: Tile | None = None
) -> Tile:
    old = emitter.fill(emitter.storage(operand.type), uniform(operand.type, "0"))
    new = _updated(operation, old, operand)
    exchange = f"compare_exchange<{cpp_type(old.type)}>"
    with _each_element(emitter, operation, pointers, mask) as (index, address):
        emitter.set(old.at(index), f"read({address})")
        emitter.line(f"while (!{exchange}({address}, {old.at(index)}, {new.at(index)})) {{}}")
    return old


@translates("tt.atomic_cas")
def _compare_and_swap(
    emitter: Emitter, operation: Operation, pointers: Tile, expected: Tile, new: Tile
) -> Tile:
    old = emitter.fill(emitter.storage(new.type), expected)
    exchange = f"compare_exchange<{cpp_type(old.type)}>"
    with _each_element(emitter, operation, pointers, None) as (index, address):
        emitter.line(f"{exchange}({address}, {old.at(index)}, {new.at(index)});")
    return old
