"""Chooses the axes of a kernel's tiles, and estimates how large those may be.

A tile has at most two axes. The indices of all other axes are scalars, which may be divided freely.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
import torch
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import FloorDiv, ModularIndexing

from torch_npu._inductor.triton import steps as recording
from torch_npu._inductor.triton.axes import Axes, Expr, hint
from torch_npu._inductor.triton.blocks import ALIGNMENT, Extent, Tiling, largest_tile
from torch_npu._inductor.triton.operators import DTYPES
from torch_npu._inductor.triton.steps import Step

# The compiler expands these into polynomials, which need this many tiles of their own.
_SCRATCH_TILES = {"pow": 12, "tan": 8} | dict.fromkeys(("atan", "cos", "erf", "sin", "tanh"), 5)
# The vector unit transposes squares of this many elements on a side.
_FEWEST_TRANSPOSED = 16


@dataclass(frozen=True)
class Plan:
    """What a kernel computes, and in which tiles."""

    axes: Axes
    steps: list[Step]

    @staticmethod
    def of(nodes: Sequence[Any]) -> "Plan":
        axes = Axes.of(nodes)
        assert axes is not None, "The scheduling fuses only nodes that have common axes."
        return Plan(axes, recording.record(nodes, axes))

    @cached_property
    def _accesses(self) -> list[Step]:
        return [step for step in self.steps if step.buffer]

    @cached_property
    def _conditions(self) -> list[Any]:
        return [condition for step in self._accesses for condition in step.conditions]

    @property
    def is_for_triton(self) -> bool:
        """Whether a card can compile it, and move each tile with one strided copy."""
        return (
            all(self._is_supported(step) for step in self.steps)
            and None not in self._conditions
            and (self.inner is None or self._can_tile(self.inner))
        )

    def _is_supported(self, step: Step) -> bool:
        dtypes = [x for x in step.operands if isinstance(x, torch.dtype)]
        if step.buffer:
            dtypes.append(V.graph.get_dtype(step.buffer))
        index = step.index
        if step.operation == "store" and self.axes.strides(index) is None:
            return False
        if step.conditions and index.is_number:  # Inductor loads a constant index without its mask.
            elements = V.graph.get_numel(step.buffer)
            if index < 0 or not V.graph.sizevars.statically_known_lt(index, elements):
                return False
        # The host computes a fraction of sizes. Inductor would compute any other in float64.
        is_fraction = index is not None and not index.is_integer
        if is_fraction and (index.is_number or index.has(*self.axes.sizes)):
            return False
        return DTYPES.issuperset(dtypes)

    def _can_tile(self, axis: Expr) -> bool:
        """Huawei's compiler needs a stride for each access, and a range for each mask."""
        indices = [step.index for step in self.steps if step.index is not None]
        # It also divides a tile of integers in float32, which is not exact.
        if any(x.has(axis) for index in indices for x in index.atoms(FloorDiv, ModularIndexing)):
            return False
        strides = [self.axes.stride(step.index, axis) for step in self._accesses]
        return all(stride is not None and hint(stride) >= 0 for stride in strides) and all(
            self.axes.stride(condition, axis) in (-1, 0, 1) for condition in self._conditions
        )

    def _is_contiguous(self, axis: Expr) -> bool:
        """Return whether an access that also varies along the inner axis has stride 1 here."""
        indices = [step.index for step in self._accesses]
        return any(self.axes.stride(x, axis) == 1 and x.has(self.inner) for x in indices)

    @cached_property
    def inner(self) -> Expr | None:
        """The innermost axis, which is always in the tile. In a reduction it is reduced."""
        return next(reversed(self.axes.sizes), None)

    @cached_property
    def outer(self) -> Expr | None:
        """The tile's other axis, if it has two. It is never reduced."""
        candidates = [
            axis
            for axis in reversed(self.axes.parallel)
            if axis != self.inner
            and self._can_tile(axis)
            and not any(x.has(axis) and x.has(self.inner) for x in self._conditions)
        ]
        return max(
            candidates,
            key=lambda axis: (self._is_contiguous(axis), hint(self.axes.sizes[axis])),
            default=None,
        )

    def size(self, axis: Expr | None) -> Expr:
        """Return the size of an axis, which is 1 for a missing one."""
        return self.axes.sizes.get(axis, sympy.S.One)

    def _skips(self, index: Expr, axis: Expr | None) -> bool:
        return axis is not None and self.axes.stride(index, axis) not in (0, 1)

    @cached_property
    def reduces_columns(self) -> bool:
        """Whether the reduced axis comes first in a tile, since the tensors are laid out so."""
        if not self.axes.reduced or self.outer is None:
            return False
        indices = [step.index for step in self._accesses]
        inner, outer = (
            sum(self._skips(x, axis) for x in indices) for axis in (self.inner, self.outer)
        )
        return inner > outer and self._is_contiguous(self.outer)

    @property
    def _tile(self) -> tuple[Expr | None, Expr | None]:
        """The axes of a tile's rows and of its columns."""
        return (self.inner, self.outer) if self.reduces_columns else (self.outer, self.inner)

    def transposes(self, buffer: str, index: Expr) -> bool:
        """Return whether an unmasked access is better done by rows, and transposed on the chip."""
        rows, columns = self._tile
        return (
            rows is not None
            and V.graph.get_dtype(buffer).is_floating_point
            and self.axes.stride(index, rows) == 1
            and self._skips(index, columns)
            and all(not x.is_number or x >= _FEWEST_TRANSPOSED for x in map(self.size, self._tile))
        )

    def _shares(self) -> dict[Step, float]:
        """Map each step to the largest part of a tile that its value may fill."""
        rows, columns = self._tile
        axes: dict[Step, set[Expr]] = {}
        for step in self.steps:
            axes[step] = set() if step.index is None else set(step.index.free_symbols)
            axes[step].update(*(axes[x] for x in step.operands if isinstance(x, Step)))
            if step.operation == "reduce":
                axes[step] -= set(self.axes.reduced)
        return {
            step: (1 if rows is None or rows in used else 0.5) if columns in used else 0.25
            for step, used in axes.items()
        }

    def _bytes_per_element(self) -> int:
        """Estimate from above how much of the on-chip buffer each element of a tile needs."""
        shares, live, peak = self._shares(), 0.0, 0.0
        for step, finished in recording.last_uses(self.steps).items():
            live += 0 if step.operation == "store" else shares[step]
            peak = max(peak, live)
            live -= sum(shares[value] for value in finished)
        operations = [step.operation for step in self.steps]
        # An accumulator comes with a masked operand, and each access has two buffers.
        tiles = peak + 2 * operations.count("reduce") + 2 * sum(shares[x] for x in self._accesses)
        tiles += max(_SCRATCH_TILES.get(operation, 1) for operation in operations)
        dtypes = [x for step in self.steps for x in step.operands if isinstance(x, torch.dtype)]
        dtypes += [V.graph.get_dtype(step.buffer) for step in self._accesses]
        width = 8 if torch.int64 in dtypes else 4
        for step in self._accesses:
            if not step.conditions and self.transposes(step.buffer, step.index):
                tiles += 2
            elif self._skips(step.index, self._tile[1]):
                width = ALIGNMENT  # Each element is padded, and so are the values made from it.
        return math.ceil(tiles * width)

    @cached_property
    def tiling(self) -> Tiling:
        def extent(axis: Expr | None) -> Extent:
            size = self.size(axis)
            position = None if axis is None else list(self.axes.sizes).index(axis)
            return Extent(position, int(size) if size.is_number else None)

        return Tiling(
            outer=extent(self.outer),
            inner=extent(self.inner),
            parallel_axes=len(self.axes.parallel),
            elements=largest_tile(self._bytes_per_element()),
            is_transposed=self.outer is not None and self._is_contiguous(self.outer),
        )
