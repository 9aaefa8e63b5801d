"""Matrix products of microscaling (MX) formats, in which each group along k shares a scale."""

from dataclasses import replace

from torch_npu._triton.translate.dot import multiply_add
from torch_npu._triton.translate.elementwise import converted, float_formula, mapped
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation
from torch_npu._triton.translate.tiles import Index, Tile, long_dims


def _stretched(emitter: Emitter, tile: Tile, dim: int, size: int) -> Tile:
    """Repeat each element along `dim`, so that it has this size."""
    stored, repeats = emitter.contiguous(tile), size // tile.shape[dim]
    shape = tuple(size if d == dim else length for d, length in enumerate(tile.shape))

    def at(index: Index) -> str:
        return stored.at([f"({i}) / {repeats}" if d == dim else i for d, i in enumerate(index)])

    return Tile(tile.type.shaped(shape), at, long_dims(shape))


def _unpacked(emitter: Emitter, pairs: Tile, dim: int) -> Tile:
    """Return the FP4 values of bytes that each hold two, with the first in the low bits."""
    twice = _stretched(emitter, pairs, dim, 2 * pairs.shape[dim])
    return replace(
        twice,
        type=twice.type.of("f32"),
        at=lambda index: f"f4E2M1FN_to_f32({twice.at(index)} >> ({index[dim]}) % 2 * 4)",
    )


def _scales_along(emitter: Emitter, scale: Tile, operand: Tile, k: int) -> Tile:
    """Return a scale for each element. The scales of both operands have k last."""
    last = len(scale.shape) - 1
    if k != last:
        *batch, rows, columns = scale.shape
        places = {dim: dim for dim in range(k)} | {k: last, last: k}
        scale = scale.viewed((*batch, columns, rows), places)
    return _stretched(emitter, scale, k, operand.shape[k])


def _standard_operand(
    emitter: Emitter, operation: Operation, side: str, values: Tile, scale: Tile | None
) -> Tile:
    last = len(values.shape) - 1
    k, other = (last, last - 1) if side == "lhs" else (last - 1, last)
    if (format := operation.attribute(side)) == "e2m1":
        along_k = operation.attribute(f"{side}_k_pack", "true") == "true"
        values = _unpacked(emitter, values, k if along_k else other)
    elif not values.type.is_float:
        raise operation.unsupported(f"of the format {format}")
    values = converted(values, "f32")
    if scale is None:
        return values
    if not scale.type.is_float:
        scale = mapped(scale.type.of("f32"), "f8E8M0FNU_to_f32({})".format, scale)
    factors = _scales_along(emitter, converted(scale, "f32"), values, k)
    return float_formula("{} * {}".format, values, factors)


def _ascend_operand(emitter: Emitter, values: Tile, scale: Tile | None, k: int) -> Tile:
    """In triton-ascend, a scale is a signed exponent, and is applied in the operand's own type."""
    if scale is None:
        return values
    powers = mapped(scale.type.of("bf16"), "(u16)(({} + 127) * 128)".format, scale)
    factors = _scales_along(emitter, converted(powers, values.type.element), values, k)
    return float_formula("{} * {}".format, values, factors)


@translates("tt.dot_scaled")
def _dot_scaled(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    rest = iter(operands)
    groups = operation.text.partition(" lhs = ")[0].split(",")
    if len(groups) > 3:  # triton-ascend writes `%a, %b, %c, %a_scale, %b_scale`.
        a, b, c = next(rest), next(rest), next(rest)
        last = len(a.shape) - 1
        a = _ascend_operand(emitter, a, next(rest), last)
        b = _ascend_operand(emitter, b, next(rest, None), last - 1)
        return multiply_add(emitter, a, b, c)
    # Upstream Triton writes `%a scale %a_scale, %b scale %b_scale, %c`.
    a, b = (
        _standard_operand(
            emitter, operation, side, next(rest), next(rest) if " scale " in group else None
        )
        for side, group in zip(("lhs", "rhs"), groups, strict=False)
    )
    return multiply_add(emitter, a, b, next(rest))
