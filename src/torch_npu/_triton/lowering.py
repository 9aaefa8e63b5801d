"""The stages in which upstream Triton turns a kernel into the TTIR that the translator takes."""

from typing import Any

from triton._C.libtriton import ir, passes

# triton-ascend has this precision. Like TF32, it permits rounding that the emulator does not do.
ir.INPUT_PRECISION.HF32 = ir.INPUT_PRECISION.TF32

CODEGEN_FUNCTIONS = {"min_dot_size": lambda left, right: (1, 1, 1)}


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
