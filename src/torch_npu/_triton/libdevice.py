"""What upstream Triton's generic `triton.language.extra.libdevice` means on "npu".

A function gives the TTIR that triton-ascend would, wherever that is one operation, so that
Huawei's compiler can judge the kernel. Other functions and dtypes use NVIDIA's symbols, which the
translator knows too.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from triton.language import core, math
from triton.language.extra import libdevice as generic
from triton.language.extra.cuda import libdevice as nvidia

# These are operations of TTIR itself.
_NATIVE = (
    *("abs", "ceil", "floor", "fma", "sqrt", "sqrt_rn", "rsqrt", "div_rn", "fdiv"),
    *("exp", "exp2", "log", "log2", "sin", "cos", "erf"),
)

_PREDICATES = ("isnan", "isinf")

# Ascend's symbol for each dtype. All operands have that dtype.
_SYMBOLS = {
    **{
        name: {core.float32: f"__hmf_{name}f", core.float16: f"__hmf_{name}Dh"}
        for name in ("log1p", "tan", "atan", "tanh")
    },
    **{
        name: dict.fromkeys((core.float32, core.float16, core.bfloat16), f"__hmf_{name}")
        for name in _PREDICATES
    },
    "round": {core.float32: "__hmf_roundf"},
    "pow": {
        **dict.fromkeys((core.float32, core.float16, core.bfloat16), "__hmf_powf"),
        **dict.fromkeys((core.int8, core.int16, core.int32, core.int64), "__hmf_powi"),
    },
}

_ALIASES = {
    **{
        f"fast_{name}f": name for name in ("exp", "log", "log2", "sin", "cos", "tan", "tanh", "pow")
    },
    "fast_dividef": "fdiv",
}


@cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") or not hasattr(generic, name):
        raise AttributeError(f"libdevice has no function {name!r}")

    def function(*operands: Any, _semantic: Any = None) -> Any:
        tensors = [_semantic.to_tensor(operand) for operand in operands]
        return _call(_ALIASES.get(name, name), tensors, _semantic)

    function.__name__ = function.__qualname__ = name
    builtin: Callable[..., Any] = core.builtin(function)
    return builtin


def _call(name: str, operands: list[Any], semantic: Any) -> Any:
    types = tuple(operand.dtype for operand in operands)
    dtype = types[0]
    if len(set(types)) == 1 and dtype in _SYMBOLS.get(name, ()):
        overload = (_SYMBOLS[name][dtype], core.int1 if name in _PREDICATES else dtype)
        return core.extern_elementwise(
            "", "", operands, {types: overload}, True, _semantic=semantic
        )
    if dtype in (core.float16, core.bfloat16):
        return _call_in_float32(name, operands, semantic)
    if name in ("sqrt_rn", "div_rn") and dtype == core.float64:
        return getattr(nvidia, name)(*operands, _semantic=semantic)
    if name in _NATIVE:
        return getattr(math, name)(*operands, _semantic=semantic)
    if name in ("finitef", "isfinited"):
        return semantic.less_than(
            math.abs(*operands, _semantic=semantic), semantic.to_tensor(float("inf"))
        )
    try:
        return getattr(nvidia, name)(*operands, _semantic=semantic)
    except (AttributeError, KeyError):
        raise TypeError(f"libdevice.{name} does not take ({', '.join(map(str, types))})") from None


def _call_in_float32(name: str, operands: list[Any], semantic: Any) -> Any:
    """Call a function on 16-bit floats, which triton-ascend allows."""
    dtype = operands[0].dtype
    if name == "nextafter":
        overloads = {(dtype, dtype): ("__hmf_nextafter_fp16", dtype)}
        return core.extern_elementwise("", "", operands, overloads, True, _semantic=semantic)
    widened = [semantic.cast(x, core.float32) if x.dtype == dtype else x for x in operands]
    result = _call(name, widened, semantic)
    return semantic.cast(result, dtype) if result.dtype == core.float32 else result
