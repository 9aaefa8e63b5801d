"""Says which ATen operators go into Triton kernels. All others remain one aclnn call each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config, lowering
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

Decompositions = Mapping[Any, Callable[..., Any]]

# A card refuses float64, FP8 and unsigned integers. Its narrowing casts differ from torch's.
DTYPES = frozenset(
    (torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64, torch.bool)
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# triton-ascend lacks the other functions, or only approximates them, such as expm1 by exp(x) - 1.
_POINTWISE = _names("""
    abs add addcdiv addcmul atan bitwise_and bitwise_not bitwise_or bitwise_xor ceil clamp_max
    clamp_min convert_element_type cos div eq erf exp exp2 floor fma ge glu gt isinf isnan le log
    log1p log2 logical_and logical_not logical_or logical_xor lt maximum minimum mul ne neg pow
    reciprocal relu rsqrt sigmoid sign sin sqrt square sub tan tanh true_divide where
""")
_COPIES = _names("""
    clone constant_pad_nd copy full iota lift_fresh_copy repeat scalar_tensor select_scatter
    slice_scatter
""")
_REDUCTIONS = _names("amax amin any max mean min sum var var_mean")
# Huawei's compiler takes booleans for unsigned integers, which it cannot order.
_ORDERING = _names("amax amin clamp_max clamp_min ge gt le lt max maximum min minimum")
# These compute nothing, whatever the dtype.
_FREE = _names("""
    _assert_tensor_metadata _local_scalar_dense _unsafe_view device_put empty empty_strided
    inductor_force_stride_order new_empty new_empty_strided sym_numel sym_size sym_stride
    sym_storage_offset
""")
# Inductor calls these itself, or needs to see their effect on an input.
_LOWERED = _names("addmm baddbmm bmm convolution copy_ mm resize_ set_")
_NAMESPACES = ("aten", "prims", "quantized_decomposed")

# A kernel gives each core whole results, whereas aclnn also divides one long reduction among them.
_FEW_RESULTS = 32
_MANY_ELEMENTS = 1 << 18


def _is_free(operator: Any) -> bool:
    is_view = operator.is_view and operator is not torch.ops.aten.view.dtype
    return bool(is_view or operator._opname in _FREE)


def _is_fusible(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
    name = operator._opname.removeprefix("_foreach_")
    tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, Tensor)]
    outputs = [x for x in tree_leaves(result) if isinstance(x, Tensor)]
    if operator not in lowering.lowerings or operator in lowering.fallbacks:
        return False
    if not all(x.dtype in DTYPES and x.layout == torch.strided for x in tensors):
        return False
    if name in _ORDERING and tensors[0].dtype == torch.bool:
        return False
    if name in ("max", "min") and len(outputs) > 1:  # It also returns the indices.
        return False
    if name in _REDUCTIONS:
        elements, results = (optimization_hint(x.numel()) for x in (tensors[0], outputs[0]))
        return results >= _FEW_RESULTS or elements <= _MANY_ELEMENTS
    if name == "div":
        return kwargs.get("rounding_mode") is None and outputs[0].is_floating_point()
    if name == "cat":  # Inductor would copy each of many tensors with a kernel of its own.
        return len(args[0]) <= config.max_pointwise_cat_inputs
    if name == "pow":
        return outputs[0].is_floating_point()
    if name == "slice_scatter":
        step = args[5] if len(args) > 5 else kwargs.get("step", 1)
        return isinstance(step, int) and step == 1
    return name in _POINTWISE or name in _COPIES


def _uses_npu(values: Any) -> bool:
    devices = (x.device if isinstance(x, Tensor) else x for x in tree_leaves(values))
    return any(isinstance(x, torch.device) and x.type == "npu" for x in devices)


def stays_with_aclnn(node: Node) -> bool:
    """Return whether Inductor must call the node's operator instead of generating code for it."""
    operator: Any = node.target
    if operator.namespace not in _NAMESPACES or _is_free(operator) or operator._opname in _LOWERED:
        return False
    args, kwargs = map_arg((node.args, node.kwargs), lambda operand: operand.meta.get("val"))
    result = node.meta.get("val")
    return _uses_npu((args, kwargs, result)) and not _is_fusible(operator, args, kwargs, result)


class _Trial(TorchDispatchMode):
    """Runs a decomposition down to its last pieces, and raises at one that no kernel can hold."""

    def __init__(self, table: Decompositions) -> None:
        super().__init__()
        self.table = table

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim":
            return func(*args, **kwargs)
        with self:
            result = self.table[func](*args, **kwargs) if func in self.table else NotImplemented
            if result is NotImplemented:
                result = func.decompose(*args, **kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
            is_on_npu = _uses_npu((args, kwargs, result))
            if is_on_npu and not (_is_free(func) or _is_fusible(func, args, kwargs, result)):
                raise NotImplementedError(f"{func} stays with aclnn")
        return result


@cache
def _trial_tensors() -> FakeTensorMode:
    return FakeTensorMode()


def _example(value: Any) -> Any:
    """Replace symbols by their traced values, so that a trial adds no guards."""
    if isinstance(value, Tensor):
        shape, strides = (list(map(optimization_hint, x)) for x in (value.shape, value.stride()))
        return torch.empty_strided(shape, strides, dtype=value.dtype, device=value.device)
    if isinstance(value, torch.SymFloat):
        return value.node.hint or 1.0
    return optimization_hint(value) if isinstance(value, torch.SymInt) else value


@dataclass(repr=False)  # Inductor prints each entry of the table for its cache's key.
class _Decomposition:
    table: Decompositions
    operator: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        decompose = self.table[self.operator]
        if _uses_npu((args, kwargs)):
            try:
                with _disable_current_modes(), _trial_tensors():
                    example_args, example_kwargs = tree_map(_example, (args, kwargs))
                    with _Trial(self.table):
                        decompose(*example_args, **example_kwargs)
            except Exception:  # If the call itself is at fault, the operator raises its own error.
                return NotImplemented
        return decompose(*args, **kwargs)


def fusible_decompositions(table: Decompositions) -> dict[Any, Callable[..., Any]]:
    """Return a table that decomposes a call only if all the pieces can go into kernels."""
    operators = [key for key in table if isinstance(key, torch._ops.OpOverload)]
    # This one becomes one index_put, whereas CANN's index_copy may transpose a whole KV cache.
    operators = [key for key in operators if key is not torch.ops.aten.index_copy.default]
    return {**table, **{operator: _Decomposition(table, operator) for operator in operators}}
