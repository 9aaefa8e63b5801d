"""Chooses a kernel's block sizes and its grid, for the sizes of a call."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# The on-chip buffer (UB) of the A2 and the A3. The 950's is larger.
_BUFFER_BYTES = 192 * 1024
# In that buffer, each row of a tile starts at a multiple of this many bytes.
ALIGNMENT = 32
# A row of booleans is padded to this many elements.
_SHORTEST_ROW = ALIGNMENT
# Huawei's compiler does not recognize a mask along an axis of length 1.
_FEWEST_ROWS = 2
SMALLEST_TILE = _FEWEST_ROWS * _SHORTEST_ROW


def _round_up(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def largest_tile(bytes_per_element: int) -> int:
    """Return the largest power of two of elements that fits the on-chip buffer."""
    return max(_round_up(_BUFFER_BYTES // bytes_per_element + 1) // 2, SMALLEST_TILE)


class Extent(NamedTuple):
    """An axis of a tile."""

    position: int | None  # Among the kernel's axes. It is None if the tile lacks this one.
    size: int | None  # It is None if it is dynamic.

    def divides_evenly(self, elements: int) -> bool:
        """Return whether every block of at most that many elements is full."""
        return self.size is not None and self.size % min(_round_up(self.size), elements) == 0


class Tiling(NamedTuple):
    """How a kernel covers its axes with tiles."""

    outer: Extent
    inner: Extent
    parallel_axes: int  # The other axes, which come last, are reduced.
    elements: int  # A tile of this many is expected to fit the on-chip buffer.
    is_transposed: bool  # Whether some tensor is contiguous along the outer axis.

    @property
    def is_persistent(self) -> bool:
        """Whether one block holds all that is reduced, with room to halve the tile once."""
        position, size = self.inner
        is_reduced = position == self.parallel_axes and size is not None
        return is_reduced and _round_up(size or 0) * self._fewest_rows() * 2 <= self.elements

    def _most_rows(self) -> int:
        # A dynamic number of rows does not change the blocks, which would need a new binary.
        return self.elements if self.outer.size is None else _round_up(self.outer.size)

    def _fewest_rows(self) -> int:
        return _SHORTEST_ROW if self.is_transposed else min(self._most_rows(), _FEWEST_ROWS)

    def blocks(self, sizes: Sequence[int], elements: int) -> tuple[int, int]:
        """Return the outer and the inner block size, for a tile of at most that many elements."""
        if self.inner.size is not None:
            columns = _round_up(self.inner.size)
        elif self.outer.position is None:
            columns = elements
        else:
            columns = max(_round_up(sizes[-1]), _SHORTEST_ROW)
        if not self.is_persistent:
            columns = min(columns, max(elements // self._fewest_rows(), _SHORTEST_ROW))
        rows = max(elements // max(columns, _SHORTEST_ROW), _FEWEST_ROWS)
        return min(rows, self._most_rows()), columns

    def tiles(self, sizes: Sequence[int], blocks: tuple[int, int]) -> int:
        """Return the number of tiles that can be computed independently."""
        lengths = dict(zip((self.outer.position, self.inner.position), blocks, strict=True))
        parallel = enumerate(sizes[: self.parallel_axes])
        return math.prod(-(-size // lengths.get(axis, 1)) for axis, size in parallel)
