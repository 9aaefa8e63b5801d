"""Runs either Triton's front end on a kernel again, with the passes that it gets on a card."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from torch_npu._triton.judge.flags import Options


def _keys(source: Any) -> dict[str, Any]:
    """Map each `tl.constexpr` parameter to its key, which in upstream Triton is a path."""
    parameters = getattr(getattr(source, "fn", None), "params", ())
    return {
        parameter.name: key
        for parameter in parameters
        for key in (parameter.name, (parameter.num,))
        if parameter.is_constexpr and key in source.constants
    }


def constants_of(source: Any) -> dict[str, Any]:
    """Return the `tl.constexpr` arguments of an `ASTSource`. An `IRSource` has none."""
    values = {name: source.constants[key] for name, key in _keys(source).items()}
    return {name: getattr(value, "value", value) for name, value in values.items()}


def card_ttir(source: Any, metadata: Options, changes: Mapping[str, int]) -> str:
    """Return an `ASTSource` as TTIR that keeps its block pointers, with some constants changed."""
    from triton._C.libtriton import ir, passes
    from triton.compiler.compiler import make_backend

    keys, source = _keys(source), copy.copy(source)
    source.constants = source.constants | {keys[name]: value for name, value in changes.items()}
    backend = make_backend(metadata["target"])
    options = backend.parse_options(dict(metadata))
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    is_upstream = "target" in inspect.signature(source.make_ir).parameters
    functions = backend.get_codegen_implementation(*[options] if is_upstream else [])
    arguments = [options, functions, backend.get_module_map(), context]
    module = source.make_ir(*[metadata["target"]] if is_upstream else [], *arguments)
    manager = ir.pass_manager(context)
    passes.common.add_inliner(manager)
    passes.ttir.add_combine(manager)
    passes.common.add_canonicalizer(manager)
    passes.ttir.add_reorder_broadcast(manager)
    passes.common.add_cse(manager)
    passes.common.add_licm(manager)
    passes.common.add_symbol_dce(manager)
    passes.ttir.add_loop_unroll(manager)
    manager.run(module, *["judge"] if "arg1" in manager.run.__doc__ else [])
    return str(module)
