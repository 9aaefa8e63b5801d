"""The arguments of one call, and the evaluation of its functions on a part of the scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex

from torch_npu._kernels.flex import analysis
from torch_npu._kernels.flex.blocks import Blocks


class Part(NamedTuple):
    """A range of queries, and a range that holds all the keys that they see."""

    queries: slice
    keys: slice
    band: analysis.Band | None = None  # its mask, counted from its own corner, if that is a band


class Saved(NamedTuple):
    """What the backward pass knows about each query. Logarithms are natural."""

    out: Tensor
    logsumexp: Tensor  # 0 for a query that sees no key
    grad_out: Tensor
    grad_logsumexp: Tensor | None


@dataclass(frozen=True)
class Call:
    """A call of flex_attention. The buffers are the values that each function captures."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    score_mod: Callable[..., Tensor]
    score_buffers: Sequence[Any]
    mask_mod: Callable[..., Tensor]
    mask_buffers: Sequence[Any]
    blocks: Blocks | None
    differentiated: Sequence[int] = ()  # the positions of the score buffers that need gradients

    @cached_property
    def band(self) -> analysis.Band | None:
        return analysis.band_of(self.mask_mod, self.mask_buffers)

    @cached_property
    def linear_score(self) -> analysis.LinearScore | None:
        return analysis.linear_form(self.score_mod)

    def operands(self, part: Part) -> tuple[Tensor, Tensor, Tensor]:
        keys = part.keys
        return self.query[:, :, part.queries], self.key[:, :, keys], self.value[:, :, keys]

    def _evaluate(self, function: Callable[..., Tensor], part: Part, *scores: Tensor) -> Tensor:
        """Call the function for each score. `scores` is absent, a 0-d tensor, or the part's."""
        ranges = (slice(0, self.query.size(0)), slice(0, self.query.size(1)), *part[:2])
        indices = [torch.arange(r.start, r.stop, device=self.query.device) for r in ranges]
        score_dims = [0 if x.ndim else None for x in scores]
        for mapped in reversed(range(4)):
            index_dims = [0 if dim == mapped else None for dim in range(4)]
            function = torch.vmap(function, (*score_dims, *index_dims))
        with TransformGetItemToIndex():
            return function(*scores, *indices)

    def mask(self, part: Part) -> Tensor | None:
        """Return which scores count, with the size 1 where they repeat. None stands for all."""
        if self.blocks is None and self.band == analysis.EVERYTHING:
            return None
        mask = _unexpanded(self._evaluate(lambda *x: self.mask_mod(*x, *self.mask_buffers), part))
        if mask.dtype != torch.bool:
            raise RuntimeError(f"flex_attention: mask_mod must return bool, not {mask.dtype}")
        return self.blocks.restrict(mask, part.queries, part.keys) if self.blocks else mask

    def modified(self, scores: Tensor, part: Part, buffers: Sequence[Any]) -> Tensor:
        """Apply score_mod to the part's scores."""
        return self._evaluate(lambda *x: self.score_mod(*x, *buffers), part, scores)

    def bias(self, part: Part) -> Tensor:
        """Return what a linear score_mod adds, with the size 1 where it repeats."""
        return _unexpanded(self.modified(self.query.new_zeros(()), part, self.score_buffers))


def _unexpanded(tensor: Tensor) -> Tensor:
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
