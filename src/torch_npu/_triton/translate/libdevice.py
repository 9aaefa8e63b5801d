"""C++ expressions for the `math` dialect, and for the symbols of `tt.extern_elementwise`.

The symbols are NVIDIA's (`__nv_*`) and Ascend's (`__hmf_*`). The functions that the expressions
call are in triton/math.h and triton/libdevice.h.
"""

import re

from torch_npu._triton.translate.casts import FLOATS, NARROW_FLOATS, convert, float_to_integer

# These have a vectorized form for float32.
_VECTORIZED = ("exp", "exp2", "log", "log2", "tanh", "erf")

# In the tables of formulas, {0} is the first operand, {all} is all of them, and {f} is the suffix
# of libm's functions for the operands' type. These formulas work in that type.
_IN_OWN_TYPE = {
    **{
        name: f"__builtin_{name}{{f}}({{all}})"
        for name in (
            *("fabs", "copysign", "floor", "ceil", "trunc", "round", "rint", "nextafter", "logb"),
            *("sqrt", "fma", "fmod", "remainder", "fdim", "ldexp"),
        )
    },
    "rsqrt": "(1 / __builtin_sqrt{f}({0}))",
    "recip": "(1 / {0})",
    "fdivide": "({0} / {1})",
    "relu": "triton::relu({0})",
    "saturate": "__builtin_fmin{f}(__builtin_fmax{f}({0}, 0), 1)",
}

# These work in float64. A float32 result is then the same whether or not the compiler folds it.
_IN_FLOAT64 = {
    **{
        name: f"__builtin_{name}({{all}})"
        for name in (
            *_VECTORIZED,
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
            *("sinh", "cosh", "asinh", "acosh", "atanh"),
            *("expm1", "log10", "log1p", "pow", "cbrt", "hypot", "erfc", "tgamma"),
        )
    },
    **{
        name: f"triton::{name}({{all}})"
        for name in (
            *("j0", "j1", "jn", "y0", "y1", "yn"),
            *("sinpi", "cospi", "erfcx", "erfinv", "erfcinv"),
        )
    },
    "exp10": "__builtin_pow(10, {0})",
    "lgamma": "triton::log_gamma({0})",
    "cyl_bessel_i0": "triton::bessel_i(0, {0})",
    "cyl_bessel_i1": "triton::bessel_i(1, {0})",
    "normcdf": "(__builtin_erfc({0} / -triton::kSqrtTwo) / 2)",
    "normcdfinv": "(triton::erfcinv(2.0 * {0}) * -triton::kSqrtTwo)",
    "rcbrt": "(1 / __builtin_cbrt({0}))",
    "rhypot": "(1 / __builtin_hypot({all}))",
    "norm3d": "__builtin_hypot(__builtin_hypot({0}, {1}), {2})",
    "rnorm3d": "(1 / __builtin_hypot(__builtin_hypot({0}, {1}), {2}))",
    "norm4d": "__builtin_hypot(__builtin_hypot({0}, {1}), __builtin_hypot({2}, {3}))",
    "rnorm4d": "(1 / __builtin_hypot(__builtin_hypot({0}, {1}), __builtin_hypot({2}, {3})))",
    "frsqrt_rn": "(1 / __builtin_sqrt({0}))",
}

# The results of these are cast to the result's type.
_ON_BITS = {
    "isnan": "__builtin_isnan({0})",
    "isinf": "(__builtin_isinf({0}) != 0)",
    "finite": "__builtin_isfinite({0})",
    "signbit": "(__builtin_copysign{f}(1, {0}) < 0)",
    "ilogb": "__builtin_ilogb{f}({0})",
    "llrint": "triton::float_to_integer<triton::i64>(__builtin_rint{f}({0}))",
    "llround": "triton::float_to_integer<triton::i64>(__builtin_round{f}({0}))",
    "float_as_int": "triton::bit_cast<triton::i32>({0})",
    "int_as_float": "triton::bit_cast<float>(triton::i32({0}))",
    "double_as_longlong": "triton::bit_cast<triton::i64>({0})",
    "longlong_as_double": "triton::bit_cast<double>(triton::i64({0}))",
    "double2hiint": "(triton::bit_cast<triton::i64>({0}) >> 32)",
    "hiloint2double": "triton::bit_cast<double>(triton::u64({0}) << 32 | triton::u32({1}))",
    "rcp64h": "triton::bit_cast<double>(triton::bit_cast<triton::u64>(1 / {0}) >> 32 << 32)",
    "abs": "__builtin_llabs({0})",
    "clz": "(triton::leading_zeros(triton::u32({0})) - 32)",
    "clzll": "triton::leading_zeros({0})",
    "popc": "__builtin_popcount({0})",
    "popcll": "__builtin_popcountll({0})",
    "ffs": "__builtin_ffsll({0})",
    "brev": "(triton::reverse_bits({0}) >> 32)",
    "brevll": "triton::reverse_bits({0})",
    "byte_perm": "triton::permute_bytes({all})",
    "mulhi": "(triton::i64({0}) * {1} >> 32)",
    "umulhi": "(triton::u64(triton::u32({0})) * triton::u32({1}) >> 32)",
    "mul64hi": "(__int128_t({0}) * {1} >> 64)",
    "umul64hi": "(__uint128_t(triton::u64({0})) * triton::u64({1}) >> 64)",
    "mul24": "triton::multiply_24({all})",
    "umul24": "(({0} & 0xffffffU) * ({1} & 0xffffffU))",
    "sad": "(__builtin_llabs(triton::i64({0}) - {1}) + {2})",
    "usad": "(__builtin_llabs(triton::i64(triton::u32({0})) - triton::u32({1})) + {2})",
    "hadd": "((triton::i64({0}) + {1}) >> 1)",
    "rhadd": "((triton::i64({0}) + {1} + 1) >> 1)",
    "uhadd": "((triton::u64(triton::u32({0})) + triton::u32({1})) >> 1)",
    "urhadd": "((triton::u64(triton::u32({0})) + triton::u32({1}) + 1) >> 1)",
    "integer_power": "triton::integer_power({all})",
}

_ALIASES = {
    "absf": "fabs",
    "powf": "pow",
    "powi": "pow",
    "fpowi": "pow",
    "roundeven": "rint",
    "nearbyint": "rint",
    "scalbn": "ldexp",
    "precise_sqrt": "sqrt",
    "isfinite": "finite",
    "float_as_uint": "float_as_int",
    "uint_as_float": "int_as_float",
    "double2loint": "double_as_longlong",
    "llabs": "abs",
    "ffsll": "ffs",
}

# Symbols such as fadd_rz and float2int_rd end in their rounding mode.
_ROUNDED_OPERATIONS = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "rcp": "1 / a",
    "sqrt": "__builtin_sqrt{f}(a)",
    "fma": "__builtin_fma{f}(a, b, c)",
}
_MODES = {"rn": "kToNearest", "rz": "kTowardZero", "rd": "kDownward", "ru": "kUpward"}
_TO_INTEGRAL = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_NUMBER = "(float|double|u?int|u?ll)"

_C_TYPES = {"f32": "float", "f64": "double", "i1": "triton::u8"}
_SYMBOL = re.compile(r"__(?:nv|hmf)_(?:fast_)?(\w+?)(?:Dh|Db|_fp16|_fp32)?")


def math_call(operation: str, operands: list[str], dtype: str) -> str | None:
    """Return an operation such as "math.exp" on "f32" or "f64", or None if it is unknown."""
    name = operation.rpartition(".")[2]
    name = _ALIASES.get(name, name)
    if name in _VECTORIZED and dtype == "f32":
        return f"triton::{name}_f32({operands[0]})"
    if name in _IN_FLOAT64:
        return convert(_fill(_IN_FLOAT64[name], operands, dtype), "f64", dtype)
    formula = _IN_OWN_TYPE.get(name) or _ON_BITS.get(name)
    return formula and _fill(formula, operands, dtype)


def extern_call(symbol: str, operands: list[str], types: list[str], result: str) -> str | None:
    """Return a call of `symbol` on values of TTIR's `types`, or None if it is unknown."""
    match = _SYMBOL.fullmatch(symbol)
    if match is None:
        return None
    name = _function_name(match[1], types, result)
    dtype = "f64" if "f64" in types else "f32"
    values = [
        convert(value, source, "f32") if source in NARROW_FLOATS else value
        for value, source in zip(operands, types, strict=True)
    ]
    if name == "nextafter" and result in NARROW_FLOATS:
        return f"triton::next_after_16<triton::{result}_to_f32>({', '.join(operands)})"
    wide = "f32" if result in NARROW_FLOATS else result
    call = math_call(name, values, dtype) or _rounded(name, values, dtype, wide)
    if call is None:
        return None
    call = f"static_cast<{_c_type(wide)}>({call})"
    return convert(call, wide, result) if result in FLOATS else call


def _function_name(name: str, types: list[str], result: str) -> str:
    """Return the tables' name for a symbol, which may end in a letter for its type."""
    candidates = [_ALIASES.get(stem, stem) for stem in (name, re.sub("[fd]$", "", name))]
    known = (c for c in candidates if c in _IN_OWN_TYPE or c in _IN_FLOAT64 or c in _ON_BITS)
    name = next(known, name)
    if name == "pow" and result not in FLOATS:
        return "integer_power"
    if name == "ilogb" and result in FLOATS:
        return "logb"
    if name == "ldexp" and types[1] in FLOATS:
        # Huawei's compiler lowers an ldexp of two floats to their plain product.
        return "fmul_rn"
    return name


def _rounded(name: str, values: list[str], dtype: str, result: str) -> str | None:
    """Return an operation or a conversion whose name ends in a rounding mode."""
    operation, _, mode = name.rpartition("_")
    if mode not in _MODES:
        return None
    if conversion := re.fullmatch(f"{_NUMBER}2{_NUMBER}", operation):
        source, target = conversion.groups()
        if result not in FLOATS:
            integral = _fill(_IN_OWN_TYPE[_TO_INTEGRAL[mode]], values, dtype)
            return float_to_integer(integral, dtype, int(result[1:]), not target.startswith("u"))
        unsigned = {"uint": "triton::u32", "ull": "triton::u64"}.get(source, "")
        body = f"static_cast<{_c_type(result)}>({unsigned}(a))"
    elif arithmetic := re.fullmatch(f"[fd]?({'|'.join(_ROUNDED_OPERATIONS)})f?", operation):
        body = _fill(_ROUNDED_OPERATIONS[arithmetic[1]], [], dtype)
    else:
        return None
    parameters = ", ".join(f"auto {letter}" for letter in "abc"[: len(values)])
    function = f"[]({parameters}) {{ return {body}; }}"
    if mode == "rn":
        return f"{function}({', '.join(values)})"
    return f"triton::with_rounding(triton::{_MODES[mode]}, {function}, {', '.join(values)})"


def _fill(formula: str, operands: list[str], dtype: str) -> str:
    enclosed = [f"({operand})" for operand in operands]
    return formula.format(*enclosed, all=", ".join(operands), f="f" if dtype == "f32" else "")


def _c_type(dtype: str) -> str:
    return _C_TYPES.get(dtype, f"triton::{dtype}")
