"""Records the body of a kernel as a list of steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch._inductor.ops_handler import DefaultHandler
from torch._inductor.virtualized import V
from torch.fx import Node

from torch_npu._inductor.triton.axes import Axes, Expr

HALVES = (torch.float16, torch.bfloat16)
# Maps a comparison of integers to an expression that is at least 0 where it holds.
_COMPARISONS = {
    "ge": lambda left, right: left - right,
    "gt": lambda left, right: left - right - 1,
    "le": lambda left, right: right - left,
    "lt": lambda left, right: right - left - 1,
}


@dataclass(eq=False)
class Step:
    """One of Inductor's loop-level operations. An operand is an earlier step or a constant."""

    operation: str
    operands: tuple[Any, ...]
    buffer: str = ""  # What it loads or stores.
    index: Expr = None
    conditions: list[Expr | None] = field(default_factory=list)  # See `conditions_of_mask`.


def _integer(node: Any, indices: dict[str, Expr]) -> Expr | None:
    if not isinstance(node, Node):
        return sympy.Integer(node) if isinstance(node, int) else None
    if node.target == "get_index":
        return indices[str(node.args[0])]
    if node.target in ("index_expr", "value_expr", "constant"):
        return _integer(node.args[1], indices)
    return None


def _conditions(mask: Any, indices: dict[str, Expr]) -> list[Expr | None]:
    if mask.target in ("and_", "logical_and"):
        return [part for operand in mask.args[1:] for part in _conditions(operand, indices)]
    if mask.target == "constant":
        return [sympy.Integer(0 if mask.args[1] else -1)]
    if mask.target in _COMPARISONS:
        left, right = (_integer(operand, indices) for operand in mask.args[1:])
        if left is not None and right is not None:
            return [_COMPARISONS[mask.target](left, right)]
    return [None]


def conditions_of_mask(block: Any, axes: Axes) -> list[Expr | None]:
    """Return expressions that are all at least 0 where the `masked` call in progress is active.

    None stands for a part of the mask that is no comparison of indices.
    """
    parts = _conditions(V.interpreter.current_node.args[0], block.body.indexing)
    return [None if part is None else axes.simplify(part) for part in parts]


def _compute_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


class _Recorder(DefaultHandler):
    """As in Inductor's Triton kernels, 16-bit values are float32 unless a cast insists."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.steps: dict[tuple[Any, ...], Step] = {}
        self.stored: dict[str, Step] = {}
        self.masks: list[Step] = []
        self.conditions: list[Expr | None] = []

    def _add(self, operation: str, *operands: Any, buffer: str = "", index: Expr = None) -> Step:
        index = None if index is None else self.axes.simplify(index)
        key = operation, buffer, index, *(x if isinstance(x, Step) else repr(x) for x in operands)
        return self.steps.setdefault(key, Step(operation, operands, buffer, index))

    def _default(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        return self._add(name, *args, *kwargs.values())

    def constant(self, value: Any, dtype: torch.dtype) -> Step:
        value = torch._prims_common.dtype_to_type(dtype)(value)
        return self._add("constant", value, _compute_type(dtype))

    def index_expr(self, expr: Expr, dtype: torch.dtype) -> Step:
        return self._add("index", _compute_type(dtype), index=expr)

    value_expr = index_expr

    def to_dtype(
        self, x: Step, dtype: torch.dtype, src_dtype: Any = None, use_compute_types: bool = True
    ) -> Step:
        return self._add("cast", x, _compute_type(dtype) if use_compute_types else dtype)

    def masked(self, mask: Step, body: Any, other: Any) -> Step:
        outer = self.masks, self.conditions
        self.masks = [*self.masks, mask]
        self.conditions = [*self.conditions, *conditions_of_mask(body, self.axes)]
        value = body()
        self.masks, self.conditions = outer
        return self._add("masked", mask, value, other)

    def load(self, name: str, index: Expr) -> Step:
        dtype = V.graph.get_dtype(name)
        if name in self.stored:
            value = self.stored[name]
            return self._add("reload", value, dtype) if dtype in HALVES else value
        step = self._add("load", *self.masks, buffer=name, index=index)
        step.conditions = self.conditions
        return self.to_dtype(step, dtype) if dtype in HALVES else step

    def store(self, name: str, index: Expr, value: Step, mode: Any = None) -> None:
        for target in (name, *V.graph.scheduler.name_to_buf[name].get_mutations()):
            self.stored[target] = value
        self._add(mode or "store", value, buffer=name, index=index)

    def store_reduction(self, name: str, index: Expr, value: Step) -> None:
        self.store(name, index, value)

    def reduction(self, dtype: Any, src_dtype: Any, reduction_type: str, value: Any) -> Step:
        return self._add("reduce", reduction_type, value)


def record(nodes: Sequence[Any], axes: Axes) -> list[Step]:
    """Return the steps of the scheduler's nodes."""
    recorder = _Recorder(axes)
    with V.set_ops_handler(recorder):
        for node in nodes:
            node._body(*axes.variables_of(node))
    return list(recorder.steps.values())


def last_uses(steps: Sequence[Step]) -> dict[Step, list[Step]]:
    """Map each step to the values that no later step needs."""
    users = {x: step for step in steps for x in step.operands if isinstance(x, Step)}
    finished: dict[Step, list[Step]] = {step: [] for step in steps}
    for value, user in users.items():
        finished[user].append(value)
    return finished
