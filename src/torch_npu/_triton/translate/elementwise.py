"""Constants, arithmetic, comparisons, casts and math functions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from torch_npu._triton.translate.casts import convert, float_to_integer
from torch_npu._triton.translate.emitter import Emitter, translates
from torch_npu._triton.translate.ir import Operation, Type, parse_type
from torch_npu._triton.translate.libdevice import extern_call, math_call
from torch_npu._triton.translate.precision import stays_wide
from torch_npu._triton.translate.tiles import Tile, cpp_type, element_bytes, uniform

# Each formula says how it reads its operands: as signed ("s") or as unsigned ("u") integers.
INTEGER_FORMULAS = {
    "arith.addi": ("s", "{0} + {1}"),
    "arith.subi": ("s", "{0} - {1}"),
    "arith.muli": ("s", "{0} * {1}"),
    "arith.shli": ("u", "shift_left({0}, {1})"),
    "arith.shrsi": ("s", "shift_right({0}, {1})"),
    "arith.shrui": ("u", "shift_right({0}, {1})"),
    "arith.divsi": ("s", "quotient({0}, {1})"),
    "arith.divui": ("u", "quotient({0}, {1})"),
    "arith.remsi": ("s", "remainder({0}, {1})"),
    "arith.remui": ("u", "remainder({0}, {1})"),
    "arith.andi": ("u", "{0} & {1}"),
    "arith.ori": ("u", "{0} | {1}"),
    "arith.xori": ("u", "{0} ^ {1}"),
    "arith.maxsi": ("s", "larger({0}, {1})"),
    "arith.maxui": ("u", "larger({0}, {1})"),
    "arith.minsi": ("s", "smaller({0}, {1})"),
    "arith.minui": ("u", "smaller({0}, {1})"),
    "math.absi": ("s", "magnitude({0})"),
    "tt.mulhiui": ("u", "high_product({0}, {1})"),
}
FLOAT_FORMULAS = {
    "arith.addf": "{0} + {1}",
    "arith.subf": "{0} - {1}",
    "arith.mulf": "{0} * {1}",
    "arith.divf": "{0} / {1}",
    "tt.precise_divf": "{0} / {1}",
    "arith.remf": "float_remainder({0}, {1})",
    "arith.negf": "-{0}",
    "arith.maxnumf": "max_number({0}, {1})",
    "arith.minnumf": "min_number({0}, {1})",
    "arith.maximumf": "max_or_nan({0}, {1})",
    "arith.minimumf": "min_or_nan({0}, {1})",
}
_MATH = "absf ceil cos erf exp exp2 floor fma log log2 rsqrt sin sqrt tanh"
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# An unordered comparison of floats is the negation of the opposite, ordered one.
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "no": "rd"}
_ORDERED = {name: f"{{0}} {sign} {{1}}" for name, sign in _RELATIONS.items()}
_ORDERED |= {"ne": "less_or_greater({0}, {1})", "rd": "are_ordered({0}, {1})"}


def mapped(type: Type, formula: Callable[..., str], *operands: Tile) -> Tile:
    """Return the lazy tile of a formula, which must use each operand's expression only once."""
    return Tile(
        type,
        lambda index: formula(*(operand.at(index) for operand in operands)),
        frozenset().union(*(operand.varies for operand in operands)),
        operations=1 + sum(operand.operations for operand in operands),
        is_cheap=False,
        may_be_tagged=any(x.type.element == "ptr" and x.may_be_tagged for x in operands),
    )


def _linear(result: Tile, terms: Sequence[Tile], factors: Sequence[Tile] = ()) -> Tile:
    """Mark index arithmetic: a linear function of `terms` wherever `factors` do not vary."""
    spaced = {}
    for dim in result.varies.difference(*(factor.varies for factor in factors)):
        conditions = [term.spacing_conditions(dim) for term in terms]
        if None not in conditions:
            spaced[dim] = tuple(dict.fromkeys(v for vectors in conditions for v in vectors or ()))
    is_cheap = all(operand.is_cheap for operand in (*terms, *factors))
    return replace(result, evenly_spaced=spaced, is_cheap=is_cheap)


def as_integer(value: str, type: Type, signedness: str) -> str:
    """Return a stored integer's expression as signed ("s") or unsigned ("u")."""
    if type.element == "i1":
        return value if signedness == "u" else f"(i8)-{value}"
    return value if signedness == "s" else f"(u{type.bits}){value}"


def _wrapped(value: str, type: Type) -> str:
    return f"(u8)(({value}) & 1)" if type.element == "i1" else f"({cpp_type(type)})({value})"


def _arithmetic_type(type: Type) -> str:
    return "f64" if type.element == "f64" else "f32"


def converted(tile: Tile, element: str, rounding: str = "rtne") -> Tile:
    """Return a tile of floats as another float type."""
    source = tile.type.element
    if source == element:
        return tile
    return mapped(
        tile.type.of(element), lambda x: f"({convert(x, source, element, rounding)})", tile
    )


def integer_formula(name: str, *operands: Tile) -> Tile:
    """Apply one of INTEGER_FORMULAS."""
    (signedness, formula), type = INTEGER_FORMULAS[name], operands[0].type

    def element(*values: str) -> str:
        return _wrapped(formula.format(*(as_integer(x, type, signedness) for x in values)), type)

    result = mapped(type, element, *operands)
    if type.bits < 32:  # These wrap around too soon to count as linear.
        return result
    if name in ("arith.addi", "arith.subi"):
        return _linear(result, operands)
    if name == "arith.shli":
        return _linear(result, operands[:1], operands[1:])
    if name == "arith.muli":
        left, right = (_linear(result, [a], [b]) for a, b in (operands, operands[::-1]))
        return replace(left, evenly_spaced={**left.evenly_spaced, **right.evenly_spaced})
    return result


def float_formula(formula: Callable[..., str], *operands: Tile) -> Tile:
    """Apply a formula to floats. Narrow ones are computed in float32, and then rounded."""
    type = operands[0].type
    wide = [widened(operand) for operand in operands]
    return converted(mapped(wide[0].type, lambda *x: f"({formula(*x)})", *wide), type.element)


def widened(tile: Tile) -> Tile:
    """Return a tile of floats in the type in which they are computed."""
    return converted(tile, _arithmetic_type(tile.type))


def rounded(operation: Operation, wide: Tile) -> Tile:
    """Return an operation's result in its own type, unless a card would not round it yet."""
    return wide if stays_wide(operation) else converted(wide, operation.last_type.element)


def advanced(pointers: Tile, offsets: Tile, scale: int) -> Tile:
    """Return the pointers plus `scale` bytes for each offset."""

    def element(pointer: str, offset: str) -> str:
        return f"({pointer} + (Pointer){as_integer(offset, offsets.type, 's')} * {scale})"

    return _linear(mapped(pointers.type, element, pointers, offsets), [pointers, offsets])


def _literal(text: str, type: Type) -> str:
    if text in ("true", "false"):
        return f"(u8){int(text == 'true')}"
    if not type.is_float:
        return f"({cpp_type(type)}){int(text, 0) % 2**64}ULL"
    if text.startswith("0x"):
        return f"bit_cast<{cpp_type(type)}>((u{type.bits}){text}ULL)"
    # The text has enough digits to identify the value, so rounding it twice does no harm.
    wide = f"({float(text).hex()})" if type.element == "f64" else f"(float)({float(text).hex()})"
    return converted(uniform(Type(_arithmetic_type(type)), wide), type.element).first


@translates("arith.constant")
def _constant(emitter: Emitter, operation: Operation) -> Tile:
    text = re.sub(r"\{.*\}", "", operation.text).partition(" : ")[0].strip()
    type = Type("i1") if text in ("true", "false") else operation.last_type
    if operation.strings:
        raise operation.unsupported("with a table of values")
    items = [_literal(item, type) for item in re.findall(r"[\w.+-]+", text.removeprefix("dense"))]
    if len(items) == 1:
        return emitter.variable(type, items[0])
    table = emitter.allocate(type)
    for place, item in enumerate(items):
        emitter.set(f"{table.array}[{place}]", item)
    return table


@translates("ub.poison", "llvm.mlir.undef")
def _undefined(emitter: Emitter, operation: Operation) -> Tile:
    return emitter.variable(operation.last_type)


@translates(*INTEGER_FORMULAS)
def _integer_arithmetic(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    return integer_formula(operation.name, *operands)


@translates(*FLOAT_FORMULAS)
def _float_arithmetic(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    formula = FLOAT_FORMULAS[operation.name].format
    return rounded(operation, float_formula(formula, *map(widened, operands)))


@translates("tt.clampf")
def _clamp(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    kind = "or_nan" if operation.attribute("propagateNan") == "all" else "number"
    return float_formula(f"min_{kind}(max_{kind}({{0}}, {{1}}), {{2}})".format, *operands)


@translates("tt.precise_sqrt", *(f"math.{name}" for name in _MATH.split()))
def _math(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    def call(*values: str) -> str:
        found = math_call(operation.name, list(values), _arithmetic_type(operands[0].type))
        if found is None:
            raise operation.unsupported()
        return found

    type = operands[0].type
    if operation.name == "math.absf" and type.bits < 32 and not type.element.endswith("UZ"):
        # A conversion to FP8 would saturate an infinity.
        return mapped(
            type, lambda x: _wrapped(f"{x} & {2 ** (type.bits - 1) - 1}", type), *operands
        )
    return rounded(operation, float_formula(call, *map(widened, operands)))


@translates("tt.extern_elementwise")
def _extern(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    symbol, type = operation.attribute("symbol"), operation.last_type
    types = [operand.type.element for operand in operands]

    def call(*values: str) -> str:
        found = extern_call(symbol, list(values), types, type.element)
        if found is None:
            raise operation.unsupported(f"of {symbol}({', '.join(types)})")
        return f"({cpp_type(type)})({found})"

    return mapped(type, call, *operands)


@translates("tt.elementwise_inline_asm")
def _inline_assembly(emitter: Emitter, operation: Operation, *operands: Tile) -> None:
    raise operation.unsupported("(tl.inline_asm_elementwise), whose instructions are a GPU's")


@translates("arith.cmpi")
def _compare_integers(emitter: Emitter, operation: Operation, left: Tile, right: Tile) -> Tile:
    predicate = operation.text.split(",")[0].strip()
    signedness = "s" if predicate[0] == "s" else "u"

    def element(*values: str) -> str:
        a, b = (as_integer(value, left.type, signedness) for value in values)
        return f"(u8)({a} {_RELATIONS[predicate[-2:]]} {b})"

    return mapped(left.type.of("i1"), element, left, right)


@translates("arith.cmpf")
def _compare_floats(emitter: Emitter, operation: Operation, *operands: Tile) -> Tile:
    predicate = operation.text.split(",")[0].strip()
    if predicate[0] == "o":
        formula = f"(u8)({_ORDERED[predicate[1:]]})"
    else:
        formula = f"(u8)!({_ORDERED[_OPPOSITES[predicate[1:]]]})"
    wide = [converted(operand, _arithmetic_type(operand.type)) for operand in operands]
    return mapped(operands[0].type.of("i1"), formula.format, *wide)


@translates("arith.select")
def _select(emitter: Emitter, operation: Operation, condition: Tile, a: Tile, b: Tile) -> Tile:
    result = mapped(a.type, f"choose<{cpp_type(a.type)}>({{}}, {{}}, {{}})".format, condition, a, b)
    return result if a.type.is_float or a.type.bits < 32 else _linear(result, [a, b], [condition])


def _saturates(cast: Operation) -> bool:
    """Return whether a cast has triton-ascend's `overflow_mode="saturate"`, which follows it."""
    return any(user.attribute("overflow_mode") == "saturate" for user in cast.results[0].users)


@translates("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def _resize_integer(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    type, signedness = operation.last_type, "u" if operation.name.endswith("ui") else "s"
    if type.bits < value.type.bits and _saturates(operation):
        end, wide = 2 ** (type.bits - 1), cpp_type(value.type)
        clamp = f"smaller<{wide}>(larger<{wide}>({{}}, {-end}), {end - 1})"
        value = mapped(value.type, clamp.format, value)
    result = mapped(type, lambda x: _wrapped(as_integer(x, value.type, signedness), type), value)
    return _linear(result, [value]) if 32 <= value.type.bits <= type.bits else result


@translates("arith.extf", "arith.truncf", "tt.fp_to_fp")
def _resize_float(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    return converted(value, operation.last_type.element, operation.attribute("rounding", "rtne"))


@translates("arith.sitofp", "arith.uitofp")
def _integer_to_float(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    type, signedness = operation.last_type, operation.name[len("arith.")]
    # Through float32, a narrow float would be rounded twice.
    wide = type if type.bits >= 32 else type.of("f64" if value.type.bits >= 32 else "f32")
    result = mapped(wide, lambda x: _wrapped(as_integer(x, value.type, signedness), wide), value)
    return converted(result, type.element)


@translates("arith.fptosi", "arith.fptoui")
def _float_to_integer(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    type, signed = operation.last_type, operation.name.endswith("si")
    bits = type.bits
    if bits < 32 and not _saturates(
        operation
    ):  # A card converts to int32, and drops the high bits.
        bits, signed = 32, True

    def element(x: str) -> str:
        return _wrapped(float_to_integer(x, value.type.element, bits, signed), type)

    return mapped(type, element, value)


@translates("tt.bitcast", "arith.bitcast")
def _bitcast(emitter: Emitter, operation: Operation, value: Tile) -> Tile:
    type = operation.last_type
    if type.element == "ptr":
        return replace(value, type=type)
    return mapped(type, f"bit_cast<{cpp_type(type)}>(({cpp_type(value.type)}){{}})".format, value)


@translates("tt.addptr")
def _add_pointer(emitter: Emitter, operation: Operation, pointers: Tile, offsets: Tile) -> Tile:
    return advanced(pointers, offsets, element_bytes(parse_type(pointers.type.pointee)))


def untagged(pointers: Tile, type: Type) -> Tile:
    """Return the pointers' addresses. See Note [Tagged pointers] in abi/triton_program.h."""
    address = "({} & kAddressMask)" if pointers.may_be_tagged else "{}"
    return _linear(mapped(type, f"({cpp_type(type)}){address}".format, pointers), [pointers])


@translates("tt.ptr_to_int")
def _pointer_to_integer(emitter: Emitter, operation: Operation, pointers: Tile) -> Tile:
    return untagged(pointers, operation.last_type)


@translates("tt.int_to_ptr")
def _integer_to_pointer(emitter: Emitter, operation: Operation, addresses: Tile) -> Tile:
    return _linear(mapped(operation.last_type, "(Pointer){}".format, addresses), [addresses])
