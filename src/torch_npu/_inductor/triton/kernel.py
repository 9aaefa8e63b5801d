"""Inductor's Triton kernel, with its indices, masks and loops in the form that a card needs.

Each program loops over its share of the tiles, so that the grid need not grow with the tensors.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sympy
import torch
from torch._inductor.codegen import triton
from torch._inductor.codegen.simd import IterationRangesRoot
from torch._inductor.utils import IndentedBuffer, Placeholder, sympy_product
from torch._inductor.virtualized import V
from torch.utils._ordered_set import OrderedSet

from torch_npu._inductor.triton.axes import Expr
from torch_npu._inductor.triton.overrides import Overrides, Printer
from torch_npu._inductor.triton.plan import Plan

# A loop's counter passes its end by up to one block, which must not overflow either.
_MOST_32_BIT_ITERATIONS = 2**31 - 2**16


class Kernel(triton.TritonKernel):
    """A pointwise kernel has the tile axes y and x, and a reduction has x and r0_."""

    overrides = Overrides
    kexpr = Printer().doprint

    def __init__(self, plan: Plan, features: Any) -> None:
        self.plan = plan
        if features.is_reduction():
            self.tile = {"x": plan.outer, "r0_": plan.inner}
        else:
            self.tile = {"y": plan.outer} if plan.outer is not None else {}
            self.tile["x"] = plan.inner
        self.conditions: list[Expr] = []
        self.is_transposing = False
        self.small_values: set[Any] = set()  # Those that are known to fit int32.
        super().__init__(
            {prefix: plan.size(axis) for prefix, axis in self.tile.items()},
            features=features,
            override_persistent_reduction=plan.tiling.is_persistent,
            override_cooperative_reduction=False,
        )

    def construct_range_trees(self, *args: Any, **kwargs: Any) -> list[IterationRangesRoot]:
        """Add the loop r1_, which counts through the reduced axes that the tile lacks."""
        trees = super().construct_range_trees(*args, **kwargs)
        if self.plan.reduces_columns:
            trees[0].tensor_dim, trees[1].tensor_dim = 1, 0
        if axes := self.plan.axes.reduced[:-1]:
            count = sympy_product(map(self.plan.size, axes))
            scalar: Any = {"kernel": self, "tensor_dim": None, "grid_dim": None, "has_zdim": False}
            trees.insert(
                1, IterationRangesRoot("r1_index", count, "r1_", 1, is_loop=True, **scalar)
            )
        return trees

    def _has_constant_mask(self, tree: IterationRangesRoot) -> bool:
        tiling = self.plan.tiling
        extent = tiling.inner if tree is self.range_trees[-1] else tiling.outer
        return tree.tensor_dim is None or extent.divides_evenly(tiling.elements)

    def _hoisted(self, value: Expr) -> Expr:
        """Let the host compute each function of sizes, other than sums and products."""
        if value.is_Atom:
            return value
        is_polynomial = value.is_integer and (value.is_Add or value.is_Mul)
        if not is_polynomial and value.free_symbols.isdisjoint(self.plan.axes.sizes):
            return V.graph.sizevars.lookup_precomputed_size(value)
        return value.func(*map(self._hoisted, value.args))

    def is_small(self, index: Expr) -> bool:
        """Return whether an index is known to fit int32 in every iteration."""
        axes, is_at_most = self.plan.axes, V.graph.sizevars.statically_known_leq
        index = axes.simplify(index)
        strides = [axes.stride(index, axis) for axis in axes.sizes]
        if not (self.has_32_bit_axes and index.is_integer) or None in strides:
            return False
        lowest = highest = index.subs(dict.fromkeys(axes.sizes, 0))
        for stride, size in zip(strides, axes.sizes.values(), strict=True):
            if is_at_most(0, stride):
                highest += stride * (size - 1)
            elif is_at_most(stride, 0):
                lowest += stride * (size - 1)
            else:
                return False
        limits = (_MOST_32_BIT_ITERATIONS, *axes.cuts, *axes.sizes.values())
        ends = ((-lowest).expand(), highest.expand())
        return all(any(is_at_most(end - limit, 0) for limit in limits) for end in ends)

    def _text(self, value: Expr) -> str:
        return self.index_to_str(self._hoisted(value))

    def _scalar(self, value: Expr) -> str:
        return f"tl.full([], {self._text(value)}, {self.index_dtype})"

    def codegen_range_tree(self) -> None:
        """Write what precedes the loop over the tiles, and how each tile begins."""
        iterations = self.features.numel * self.features.reduction_numel
        if not V.graph.sizevars.guard_or_false(sympy.Le(iterations, _MOST_32_BIT_ITERATIONS)):
            self._index_dtype = torch.int64
        self.has_32_bit_axes = self._index_dtype == torch.int32
        self.setup = IndentedBuffer()
        for tree in self.range_trees:
            self.setup.writeline(f"{tree.prefix}numel = {self._scalar(tree.numel)}")
            if tree.tensor_dim is None:
                self.setup.writeline(f"{tree.block_size_str()}: tl.constexpr = 1")
        prefixes = {axis: prefix for prefix, axis in self.tile.items()}
        counts = {}
        for axis in self.plan.axes.parallel:
            if prefix := prefixes.get(axis):
                block = f"{prefix.upper()}BLOCK"
                counts[f"{prefix}block"] = f"({prefix}numel + ({block} - 1)) // {block}"
            else:
                counts[str(axis)] = self._scalar(self.plan.size(axis))
        self.setup.writelines([f"{name}_count = {count}" for name, count in counts.items()])
        tiles = " * ".join(f"{name}_count" for name in counts) or "1"
        self.setup.writeline(f"for tile in range(tl.program_id(0), {tiles}, tl.num_programs(0)):")
        self._unravel("tile", {name: f"{name}_count" for name in counts}, self.body)
        for tree in self.range_trees:
            if not tree.is_loop:
                self.iteration_ranges_codegen_header(tree, self.body)

    @staticmethod
    def _unravel(number: str, counts: dict[str, str], code: IndentedBuffer) -> None:
        names = list(counts)
        for name in reversed(names[1:]):
            code.writeline(f"{name} = {number} % {counts[name]}")
            number += f" // {counts[name]}"
        code.writelines([f"{name} = {number}" for name in names[:1]])

    def iteration_ranges_codegen_header(self, entry: Any, code: IndentedBuffer) -> None:
        prefix = entry.prefix
        if entry.tensor_dim is None:
            axes = self.plan.axes.reduced[:-1]
            counts = {str(axis): self._scalar(self.plan.size(axis)) for axis in axes}
            self._unravel(f"{prefix}offset", counts, code)
            return
        index, axis = self.iteration_ranges_ranges_code(entry), self.tile[prefix]
        if entry.is_loop:
            index = f"{prefix}offset + {index}"
        elif axis in self.plan.axes.parallel:
            index = f"{prefix}block * {entry.block_size_str()} + {index}"
        name = f"{prefix}index" if axis is None else axis
        code.writeline(f"{name} = {index}")
        if not self._has_constant_mask(entry):
            code.writeline(f"{entry.mask_name()} = {name} < {prefix}numel")
        if any(x.buffer and self.plan.transposes(x.buffer, x.index) for x in self.plan.steps):
            rank = self.indexing_size_str(entry.tensor_dim)
            index = index.replace(rank, self.indexing_size_str(1 - entry.tensor_dim))
            code.writeline(f"{name}_t = {index}")
            code.writeline(f"{entry.mask_name()}_t = {name}_t < {prefix}numel")

    def reduction_resize_and_shape(self, value: str, shape: Any) -> tuple[str, Any]:
        """Finish the call that reduces a tile. Inductor has written it for the last axis."""
        if not self.plan.reduces_columns:
            return super().reduction_resize_and_shape(value, shape)
        return f"{value.removesuffix(', 1)')}, 0)[None, :]", ("1", "XBLOCK")

    def codegen_reduction_numels(self, buffer: IndentedBuffer) -> None:
        """Write nothing, since only argmax and its like need the flat index."""

    codegen_reduction_indices = codegen_reduction_numels

    def is_broadcasted(self, index: Expr) -> bool:
        """Return False, which avoids a barrier between the threads that a program lacks here."""
        return False

    @contextmanager
    def restricted(self, conditions: list[Expr]) -> Iterator[None]:
        """Within this context, load only where each condition is at least 0."""
        outer, self.conditions = self.conditions, [*self.conditions, *conditions]
        try:
            yield
        finally:
            self.conditions = outer

    def _range(self, prefix: str) -> tuple[str, str]:
        """Return the start and the end of a tile axis under the conditions, in this order."""
        axis, start, end = self.tile[prefix], "0", f"{prefix}numel"
        for condition in self.conditions:
            direction, rest = condition.coeff(axis), condition.subs(axis, 0)
            if direction == 1:
                start = f"tl.maximum({start}, {self._scalar(-rest)})"
            elif direction == -1:
                end = f"tl.minimum({end}, {self._scalar(rest + 1)})"
        return start, end

    def _restrict(self, index: str, used: list[str]) -> tuple[str, list[str]]:
        """Return the index and the masks of a load under conditions.

        Huawei's compiler understands only masks that compare a tile axis with a scalar. It would
        ignore any other mask while loading, and so read out of bounds.
        """
        tile = {prefix: axis for prefix, axis in self.tile.items() if axis is not None}
        tests = [f"({self._scalar(x)} >= 0)" for x in self.conditions if not x.has(*tile.values())]
        for prefix, axis in tile.items():
            if prefix not in used and any(x.has(axis) for x in self.conditions):
                tests.append("({} < {})".format(*self._range(prefix)))
        is_active = " & ".join(tests)
        if not used:
            return (f"tl.where({is_active}, {index}, 0)" if tests else index), []
        # The tile may start before the tensor, but a constant offset may not be negative. Adding
        # this 0 makes it a variable.
        index += " + tl.program_id(1)"
        masks = []
        for prefix in used:
            start, end = self._range(prefix)
            end = f"tl.where({is_active}, {end}, 0)" if tests else end
            masks.append(f"({tile[prefix]} < {end})")
            if start != "0":
                masks.append(f"({tile[prefix]} >= tl.minimum({start}, {end}))")
        return index, masks

    def indexing(self, index: Expr, *, tma_compatibility_checker: Any = None, **_: Any) -> Any:
        """Return the text and the masks of an index. Only loads and stores give a checker."""
        index = self.plan.axes.simplify(index)
        trees = [tree for tree in self.range_trees if tree.tensor_dim is not None]
        used = [tree for tree in trees if self.tile[tree.prefix] in index.free_symbols]
        text = self._text(index)
        masks = [tree.mask_name() for tree in used if not self._has_constant_mask(tree)]
        trees.sort(key=lambda tree: tree.tensor_dim or 0, reverse=self.is_transposing)
        shape = tuple(tree.block_size_str() if tree in used else "1" for tree in trees)
        is_access = tma_compatibility_checker is not None
        if is_access and tma_compatibility_checker.for_store and self.tile["x"] is None:
            text += " + xindex"  # It is 0, and gives the pointer the rank of the value.
        elif self.is_transposing:
            text = re.sub(rf"\b({'|'.join(map(str, self.tile.values()))})\b", r"\1_t", text)
            masks = [f"{mask}_t" for mask in masks]
        elif not (is_access or index.is_number or self.is_small(index)):
            text = re.sub(r"\baxis\d+\b", r"\g<0>.to(tl.int64)", text)
        elif index.is_number:
            text = f"tl.full([{', '.join(shape)}], {index}, {self.index_dtype})"
        elif is_access and self.conditions:
            text, masks = self._restrict(text, [tree.prefix for tree in used])
        reduced = self.plan.axes.reduced
        is_in_loop = any(value.has(*reduced) for value in (index, *self.conditions))
        return triton.IndexingOptions(
            text, OrderedSet(masks), f"[{', '.join(shape)}]", is_in_loop, index, shape
        )

    def load(self, name: str, index: Expr) -> Any:
        index = self.plan.axes.simplify(index)
        self.is_transposing = not self.conditions and self.plan.transposes(name, index)
        value = super().load(name, index)
        value = self._transposed(value) if self.is_transposing else value
        self.is_transposing = False
        return value

    def store(self, name: str, index: Expr, value: Any, mode: Any = None) -> None:
        self.is_transposing = self.plan.transposes(name, self.plan.axes.simplify(index))
        if self.is_transposing:
            shape = self.dense_size_list()
            text = f"tl.broadcast_to({value}, {self.dense_size_str()})"
            value = self.cse.generate(self.compute, text, dtype=value.dtype, shape=tuple(shape))
            value = self._transposed(value)
        super().store(name, index, value, mode)
        self.is_transposing = False

    def _transposed(self, value: Any) -> Any:
        text = f"tl.trans({value})"
        return self.cse.generate(self.compute, text, dtype=value.dtype, shape=value.shape[::-1])

    def split_and_set_ranges(self, lengths: Any) -> list[list[Expr]]:
        """Return the loop variables of the node to which these ranges belong."""
        nodes = self.features.scheduler_nodes()
        return self.plan.axes.variables_of(next(x for x in nodes if x.get_ranges() is lengths))

    def codegen_kernel(self, name: str | None = None) -> str:
        """Return the kernel's function. Its last parameters are the block sizes."""
        parameters = []
        definitions, values, _, _ = self.args.python_argdefs()
        for definition, value in zip(definitions, values, strict=True):
            size = V.graph.sizevars.inv_precomputed_replacements.get(value, value)
            is_integer = getattr(size, "is_integer", False)
            parameters.append(definition.name + (": tl.int64" if is_integer else ""))
        blocks = [f"{prefix.upper()}BLOCK" for prefix in self.tile]
        parameters += [f"{block}: tl.constexpr" for block in ["YBLOCK", *blocks][-2:]]
        self.codegen_body()
        code = IndentedBuffer()
        code.writeline(f"def {Placeholder.KERNEL_NAME}({', '.join(parameters)}):")
        with code.indent():
            code.writelines([f"{old} = {new}" for old, new in self.args.aliases()])
            code.splice(self.setup)
            with code.indent():
                code.splice(self.body)
        return code.getvalue()
