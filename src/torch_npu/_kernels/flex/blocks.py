"""The blocks of a BlockMask. One that is not listed is masked, and a full one ignores mask_mod."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torch_npu._kernels.flex.analysis import Band

_ABSENT, _PARTIAL, _FULL = 0, 1, 2
_WHOLE_MATRIX = 1 << 30  # the block size that torch gives a call without a BlockMask


@dataclass(frozen=True)
class Blocks:
    """The kind of each block, as [batch or 1, heads or 1, rows of blocks, columns of blocks]."""

    kinds: Tensor
    height: int
    width: int
    queries: int
    keys: int

    @staticmethod
    def of(
        lists: Sequence[Tensor | None], block_size: Sequence[int], scores: Sequence[int]
    ) -> "Blocks | None":
        """`lists` has the counts and indices of the partial blocks, and then of the full ones."""
        batch, heads, queries, keys = scores
        if min(block_size) == _WHOLE_MATRIX or 0 in scores:
            return None
        height, width = min(block_size[0], queries), min(block_size[1], keys)
        rows, columns = -(-queries // height), -(-keys // width)
        kinds = torch.empty(0)
        for kind, (counts, indices) in ((_PARTIAL, lists[:2]), (_FULL, lists[2:])):
            if counts is None or indices is None:
                continue
            if indices.size(-2) < rows:
                raise ValueError(
                    f"flex_attention: {queries} queries need {rows} rows of blocks, but the "
                    f"BlockMask has {indices.size(-2)}"
                )
            if kind == _PARTIAL:  # The extra column takes the entries that are not in use.
                kinds = indices.new_zeros((*counts.shape, columns + 1))
            is_used = torch.arange(indices.size(-1), device=indices.device) < counts.unsqueeze(-1)
            kinds.scatter_(-1, indices.long().clamp(0, columns).where(is_used, columns), kind)
        kinds = kinds[(None,) * (4 - kinds.ndim)][:, :, :rows, :columns]
        for dim, size in enumerate((batch, heads)):
            if kinds.size(dim) not in (1, size):  # CUDA's kernel repeats them in this way.
                positions = torch.arange(size, device=kinds.device)
                kinds = kinds.index_select(dim, positions % kinds.size(dim))
        return Blocks(kinds, height, width, queries, keys)

    def on_host(self) -> "Blocks":
        return replace(self, kinds=self.kinds.cpu())

    def restrict(self, mask: Tensor, queries: slice, keys: slice) -> Tensor:
        """Combine mask_mod's values for some scores with the kinds of their blocks."""
        rows = torch.arange(queries.start, queries.stop, device=mask.device) // self.height
        first, skipped = divmod(keys.start, self.width)
        kinds = self.kinds[..., first : -(-keys.stop // self.width)].index_select(2, rows)

        def by_key(by_block: Tensor) -> Tensor:
            wide = by_block.unsqueeze(-1).expand(*by_block.shape, self.width).flatten(-2)
            return wide.narrow(-1, skipped, keys.stop - keys.start)

        return by_key(kinds == _PARTIAL) & mask | by_key(kinds == _FULL)

    def keys_of(self, queries: slice) -> slice:
        """Return the range of the keys that are in any block of these queries."""
        rows = self.kinds[:, :, queries.start // self.height : -(-queries.stop // self.height)]
        used = rows.amax((0, 1, 2)).nonzero().flatten().tolist()
        if not used:
            return slice(0, 0)
        return slice(used[0] * self.width, min((used[-1] + 1) * self.width, self.keys))

    def agree_with(self, band: Band) -> bool:
        """Return whether the blocks neither hide a part of the band nor add to it."""
        tops = torch.arange(0, self.queries, self.height, device=self.kinds.device).unsqueeze(1)
        lefts = torch.arange(0, self.keys, self.width, device=self.kinds.device)
        least = lefts - (tops + self.height).clamp(max=self.queries) + 1  # of key - query
        most = (lefts + self.width).clamp(max=self.keys) - 1 - tops
        touches = least.clamp(min=band.lowest) <= most.clamp(max=band.highest)
        is_inside = (least >= band.lowest) & (most <= band.highest)
        differs = (self.kinds == _ABSENT) & touches | (self.kinds == _FULL) & ~is_inside
        return not differs.any()
