"""C++ expressions for the `math` dialect, and for the symbols of `tt.extern_elementwise`."""

from torch_npu._triton.translate.casts import FLOATS, convert

# triton/math.h has these for float32.
_VECTORIZED = {"exp", "exp2", "log", "log2", "tanh", "erf"}
# libm's results are exact or correctly rounded.
_EXACT = {"fabs", "floor", "ceil", "trunc", "round", "rint", "sqrt", "fma", "copysign", "fmod"}
# These are computed in float64, so that it makes no difference whether the compiler folds them.
_LIBM = _VECTORIZED | set(
    "sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh expm1 log10 log1p pow cbrt "
    "erfc".split()
)
_ALIASES = {"absf": "fabs", "powf": "pow", "roundeven": "rint", "precise_sqrt": "sqrt"}


def math_call(operation: str, operands: list[str], dtype: str) -> str | None:
    """Returns an operation such as "math.exp" on "f32" or "f64", or None if it is unknown."""
    name = operation.rpartition(".")[2]
    name = _ALIASES.get(name, name)
    arguments = ", ".join(operands)
    if name == "rsqrt":
        return f"(1 / {math_call('sqrt', operands, dtype)})"
    if name in _VECTORIZED and dtype == "f32":
        return f"triton::{name}_f32({arguments})"
    if name in _EXACT:
        return f"__builtin_{name}{'f' if dtype == 'f32' else ''}({arguments})"
    if name in _LIBM:
        return convert(f"__builtin_{name}({arguments})", "f64", dtype)
    return None


def extern_call(symbol: str, operands: list[str], types: list[str], result: str) -> str | None:
    """Returns a call of a libdevice symbol on values of TTIR's `types`, or None if it is unknown."""
    if result not in FLOATS or any(dtype not in FLOATS for dtype in types):
        return None
    name = symbol.removeprefix("__nv_").removeprefix("__hmf_").removesuffix("Dh")
    wide = "f64" if result == "f64" else "f32"
    values = [convert(value, dtype, wide) for value, dtype in zip(operands, types, strict=True)]
    call = math_call(name, values, wide) or math_call(name.removesuffix("f"), values, wide)
    return call and convert(call, wide, result)
