"""C++ expressions that convert floats. The functions that they call are in triton/floats.h."""

NARROW_FLOATS = ("f16", "bf16", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ")
FLOATS = ("f32", "f64", *NARROW_FLOATS)


def convert(value: str, source: str, target: str, rounding: str = "rtne") -> str:
    """Convert between two of TTIR's float types, to nearest even ("rtne") or to zero ("rtz")."""
    if source not in FLOATS or target not in FLOATS or rounding not in ("rtne", "rtz"):
        raise NotImplementedError(f"a conversion from {source} to {target} ({rounding})")
    if source == target:
        return value
    if source in NARROW_FLOATS:
        return convert(f"triton::{source}_to_f32({value})", "f32", target, rounding)
    if target == "f64":
        return f"static_cast<double>({value})"
    suffix = "_rtz" if rounding == "rtz" else ""
    if target == "f32":
        return f"triton::f64_to_f32_rtz({value})" if suffix else f"static_cast<float>({value})"
    if source == "f64":
        value = f"triton::f64_to_f32_odd({value})"
    return f"triton::f32_to_{target}{suffix}({value})"


def float_to_integer(value: str, source: str, bits: int, signed: bool) -> str:
    """Truncate a float to an integer of that width. It saturates, and NaN becomes 0."""
    if source != "f64":
        value = convert(value, source, "f32")
    if bits == 1:
        return f"(({value}) <= -1)" if signed else f"(({value}) >= 1)"
    return f"triton::float_to_integer<triton::{'i' if signed else 'u'}{bits}>({value})"
