"""Matrix products, which the emulator's own kernels compute."""

from torch_npu._triton.translate.elementwise import converted, mapped
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation
from torch_npu._triton.translate.tiles import Tile


def _widened(tile: Tile, element: str) -> Tile:
    if tile.type.is_float or tile.type.element == element:
        return converted(tile, element)
    return mapped(tile.type.of(element), f"({element}){{}}".format, tile)


def _may_overwrite_accumulator(operation: Operation) -> bool:
    """Return whether the accumulator is a loop's variable that nothing else reads."""
    accumulator = operation.operands[2]
    is_variable = accumulator.definition is None and accumulator.type is None
    return is_variable and accumulator.block is operation.block and len(accumulator.users) == 1


def multiply_add(emitter: Emitter, a: Tile, b: Tile, c: Tile, in_place: bool = False) -> Tile:
    """Return a @ b + c. Floats are multiplied and summed in at least float32."""
    element = c.type.element if c.type.bits >= 32 else "f32" if c.type.is_float else "i32"
    total = _widened(c, element)
    if not (in_place and total.array):
        total = emitter.fill(emitter.allocate(total.type), total)
    (m, k), n = a.shape[-2:], b.shape[-1]
    with emitter.temporaries():
        a, b = (emitter.contiguous(_widened(tile, element)) for tile in (a, b))
        with emitter.each([c.type.numel // (m * n)]) as (batch,):
            arrays = f"{a.array} + {batch} * {m * k}, {b.array} + {batch} * {k * n}"
            arrays += f", {total.array} + {batch} * {m * n}"
            emitter.line(f"program.services->dot_{element}({m}, {n}, {k}, {arrays});")
    return converted(total, c.type.element)


@translates("tt.dot")
def _dot(emitter: Emitter, operation: Operation, a: Tile, b: Tile, c: Tile) -> Tile:
    # A reduced input precision, such as TF32 or HF32, is a permission and not an order.
    if not c.type.is_float and (a.type.is_float or c.type.element != "i32"):
        raise operation.unsupported(f"of {a.type.element} into {c.type.element}")
    return multiply_add(emitter, a, b, c, _may_overwrite_accumulator(operation))
