"""Makes both of torch's ONNX exporters trace the formulas of the fused operators."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from torch_npu.onnx._formulas import COMPOSITES, FORMULAS


def add_decompositions(original: Callable[..., dict[Any, Any]]) -> Callable[..., dict[Any, Any]]:
    def create_table(onnx_registered_ops: set[Any]) -> dict[Any, Any]:
        """An operator in the user's `custom_translation_table` is among the registered ones."""
        ours = {op: formula for op, formula in FORMULAS.items() if op not in onnx_registered_ops}
        return original(onnx_registered_ops) | ours

    return create_table


def _tracer_kernel(formula: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings():  # A formula reads only sizes that choose its meaning.
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            return formula(*args, **kwargs)

    return kernel


def trace_formulas(original: Callable[..., Any]) -> Callable[..., Any]:
    def trace(*args: Any, **kwargs: Any) -> Any:
        # The kernels exist only meanwhile, so that torch.jit.trace keeps the fused operators.
        with torch.library._scoped_library("npu", "IMPL") as library:
            composites = [getattr(torch.ops.npu, name).default for name in COMPOSITES]
            for op in (*FORMULAS, *composites):
                kernel = _tracer_kernel(FORMULAS.get(op, op.decompose))
                library.impl(op, kernel, "Tracer")
                if "input" in op.overloadpacket.overloads():  # It only renames the first argument.
                    library.impl(op.overloadpacket.input, kernel, "Tracer")
            return original(*args, **kwargs)

    return trace
