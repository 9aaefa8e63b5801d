"""Printing, assertions, and operations that only guide a GPU's compiler."""

from torch_npu._triton.translate.elementwise import as_integer, converted
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation
from torch_npu._triton.translate.tiles import Index, Tile, cpp_string, element_bytes


def _formatted(tile: Tile, index: Index, is_hex: bool, is_signed: bool) -> tuple[str, str]:
    """Return printf's conversion for an element, and its argument."""
    type, value = tile.type, tile.at(index)
    if type.element == "ptr":
        return "0x%llx", f"{value} & kAddressMask"
    if is_hex:
        size = element_bytes(type)
        return f"0x%0{2 * size}llx", f"(u64)bit_cast<u{8 * size}>({value})"
    if type.is_float:
        return "%f", converted(tile, "f64").at(index)
    if is_signed:
        return "%lld", f"(i64){value}"
    return "%llu", f"(u64){as_integer(value, type, 'u')}"


@translates("tt.print")
def _print(emitter: Emitter, operation: Operation, *operands: Tile) -> None:
    """Print a line for each element, in the form that Triton uses on a GPU."""
    prefix = operation.strings[0].replace("%", "%%")

    def write(pattern: str, *arguments: str) -> None:
        text = cpp_string(f"pid (%d, %d, %d){pattern}\n")
        ids = (f"program.id[{axis}]" for axis in range(3))
        emitter.line(f"program.services->print({', '.join([text, *ids, *arguments])});")

    if not operands:
        write(prefix)
    signs = operation.integers("isSigned") or [1] * len(operands)
    for number, (tile, is_signed) in enumerate(zip(operands, signs, strict=True)):
        place = ", ".join(f"%{len(str(size - 1))}d" for size in tile.shape)
        label = f"(operand {number}) " if len(operands) > 1 else ""
        with emitter.each(tile.shape) as index:
            is_hex = operation.attribute("hex") == "true"
            conversion, value = _formatted(tile, index, is_hex, bool(is_signed))
            write(f" idx ({place}){prefix}{label}{conversion}", *index, value)


@translates("tt.assert")
def _assert(emitter: Emitter, operation: Operation, condition: Tile) -> None:
    site = cpp_string(operation.site)
    message = cpp_string(f"the assertion `{operation.strings[0]}` failed")
    with emitter.each(condition.shape, condition.varies) as index:
        emitter.line(
            f"if (!{condition.at(index)}) program.services->fail(program, {site}, {message});"
        )


@translates("llvm.intr.assume", "gpu.barrier", "ttg.barrier", "ttg.local_barrier")
def _hint(emitter: Emitter, operation: Operation, *operands: Tile) -> None:
    """One thread runs a whole program, so it needs no barrier, and relies on no assumption."""
