"""The stages in which upstream Triton turns a kernel into the TTIR that the translator takes."""

from typing import Any

import triton.language as tl
from triton._C.libtriton import ir, passes

# triton-ascend has this precision. Like TF32, it permits rounding that the emulator does not do.
ir.INPUT_PRECISION.HF32 = ir.INPUT_PRECISION.TF32


def _convert_fp8e4b15(value: Any, wanted: Any, rounding: Any = None, _semantic: Any = None) -> Any:
    """Convert from or to the one float type that MLIR lacks.

    It is float16 without the exponent's highest bit and the seven lowest bits, and ends at 1.75.
    """
    build = _semantic

    def constant(number: int) -> Any:
        return build.scalar_constant(number, tl.uint16)

    if value.dtype.is_fp8e4b15():
        bits = build.cast(build.bitcast(value, tl.uint8), tl.uint16)
        sign = build.shl(build.and_(bits, constant(0x80)), constant(8))
        magnitude = build.shl(build.and_(bits, constant(0x7F)), constant(7))
        return build.cast(build.bitcast(build.or_(sign, magnitude), tl.float16), wanted.scalar)
    is_wider = value.dtype.primitive_bitwidth > 16
    bits = build.bitcast(build.cast(value, tl.float16, "rtz" if is_wider else None), tl.uint16)
    sign = build.lshr(build.and_(bits, constant(0x8000)), constant(8))
    magnitude = build.and_(bits, constant(0x7FFF))
    magnitude = build.minimum(magnitude, constant(0x3F00), tl.PropagateNan.NONE)
    if rounding != ir.ROUNDING_MODE.RTZ:  # Ties round away from zero, as they do on CUDA.
        magnitude = build.add(magnitude, constant(0x40), False)
    bits = build.or_(sign, build.lshr(magnitude, constant(7)))
    return build.bitcast(build.cast(bits, tl.uint8), tl.float8e4b15)


CODEGEN_FUNCTIONS = {
    "convert_custom_types": _convert_fp8e4b15,
    "min_dot_size": lambda left, right: (1, 1, 1),
}


def simplify(module: Any, metadata: dict[str, Any]) -> Any:
    """Inline all calls, and reduce block pointers and tensor descriptors to plain pointers."""
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    passes.common.add_inliner(manager)
    if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):  # After 3.7, the frontend does it.
        passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_cse(manager)
    passes.common.add_licm(manager)
    passes.common.add_symbol_dce(manager)
    passes.ttir.add_loop_unroll(manager)
    manager.run(module, *(["simplify"] if "arg1" in manager.run.__doc__ else []))  # 3.5 has no tag.
    metadata["name"] = module.get_entry_func_name()
    return module


def serialize(module: Any, metadata: dict[str, Any]) -> bytes:
    """Return the module's text. Triton does not verify its cache, so that holds no C++."""
    if "name" not in metadata or metadata["ir_override"]:  # The module comes from a file.
        simplify(module, metadata)
    metadata["shared"] = 0
    return str(module).encode()
