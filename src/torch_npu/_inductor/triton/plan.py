"""Chooses the axes of a kernel's tiles, and estimates how large those may be.

A tile has at most two axes. The indices of all other axes are scalars, which may be divided freely.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
import torch
from torch._inductor.virtualized import V

from torch_npu._inductor.triton import steps as recording
from torch_npu._inductor.triton.axes import Axes, Expr, hint
from torch_npu._inductor.triton.blocks import ALIGNMENT, Extent, Tiling, largest_tile
from torch_npu._inductor.triton.operators import DTYPES
from torch_npu._inductor.triton.steps import Step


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
        index: Expr = step.index
        if step.operation == "store" and self.axes.strides(index) is None:
            return False
        # Inductor would compute a fraction of an index in float64.
        if index is not None and index.has(*self.axes.sizes) and index.has(sympy.Float):
            return False
        return DTYPES.issuperset(dtypes)

    def _can_tile(self, axis: Expr) -> bool:
        """Huawei's compiler needs a stride for each access, and a range for each mask."""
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
        """The last axis of a tile, which is the reduced one if there is any."""
        return next(reversed(self.axes.sizes), None)

    @cached_property
    def outer(self) -> Expr | None:
        """The first axis of a tile that has two. It is never reduced."""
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

    def _bytes_per_element(self) -> int:
        """Estimate from above how much of the on-chip buffer each element of a tile needs."""
        live = peak = 0
        for step, finished in recording.last_uses(self.steps).items():
            live += step.operation != "store"
            peak = max(peak, live)
            live -= len(finished)
        # An accumulator comes with a masked operand. Some functions need scratch tiles.
        tiles = peak + 2 * sum(step.operation == "reduce" for step in self.steps) + 2
        dtypes = [x for step in self.steps for x in step.operands if isinstance(x, torch.dtype)]
        dtypes += [V.graph.get_dtype(step.buffer) for step in self._accesses]
        width = 8 if torch.int64 in dtypes else 4
        total = tiles * width
        for step in self._accesses:
            # Each access has two buffers. One that skips elements pads each of them.
            is_dense = self.inner is None or self.axes.stride(step.index, self.inner) in (0, 1)
            total += 2 * (width if is_dense else ALIGNMENT)
        return total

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
