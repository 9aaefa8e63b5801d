"""Computes a part of flex_attention with CANN's flash attention, if score_mod is linear."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_npu._kernels.flex.analysis import Band
from torch_npu._kernels.flex.call import Call, Part, Saved

_MASK_SIZE = 2048  # CANN takes a causal mask of this size in place of every causal or band mask.
_TOP_LEFT_CAUSAL, _BOTTOM_RIGHT_CAUSAL, _BAND = 2, 3, 4  # values of sparse_mode
_ZEROES_MASKED_ROWS = 2  # a value of inner_precise
_STATISTIC_COPIES = 8  # CANN repeats each softmax's maximum and sum this often.
_MOST_HEADS = 256
_LARGEST_HEAD = 512  # As in scaled_dot_product_attention, only proven head sizes are used.
_PADDING = 16
# CANN gives a masked score the lowest float32. CUDA's kernel overflows to minus infinity from here.
_MASKED = -2.36e38


def _padded_size(call: Call, extra: int) -> int | None:
    """Return the size to which all heads are padded, if they need it or `extra` more values."""
    key_size, value_size = call.key.size(3), call.value.size(3)
    is_aligned = call.key.dtype != torch.float32 or key_size % 4 == value_size % 4 == 0
    if is_aligned and key_size >= value_size and not extra:
        return None
    return -(-max(key_size, value_size + extra) // _PADDING) * _PADDING


def supports(call: Call, has_grad_logsumexp: bool = False) -> bool:
    """Return whether flash attention can compute the call. The chip may still refuse it."""
    return (
        call.linear_score is not None
        and not call.differentiated  # CANN does not compute the gradient of a bias.
        and call.query.dtype == call.key.dtype == call.value.dtype
        and call.query.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and call.query.size(1) <= _MOST_HEADS
        and (_padded_size(call, has_grad_logsumexp) or call.key.size(3)) <= _LARGEST_HEAD
    )


def _band_options(band: Band, query: Tensor, key: Tensor) -> dict[str, Any]:
    queries, keys = query.size(2), key.size(2)
    lowest, highest = max(band.lowest, 1 - queries), min(band.highest, keys - 1)
    if (lowest, highest) == (1 - queries, keys - 1):
        return {}
    corner = keys - queries
    options = {"atten_mask": query.new_ones(_MASK_SIZE, _MASK_SIZE, dtype=torch.bool).triu_(1)}
    if lowest == 1 - queries and highest in (0, corner):
        mode = _BOTTOM_RIGHT_CAUSAL if highest else _TOP_LEFT_CAUSAL
        return options | {"sparse_mode": mode, "next_tockens": 0}
    window = {"pre_tockens": corner - lowest, "next_tockens": highest - corner}
    return options | {"sparse_mode": _BAND} | window


def _chunk_options(call: Call, part: Part, scores: tuple[int, ...]) -> dict[str, Any]:
    """Return the part's own mask and bias, broadcast as far as CANN allows."""
    options: dict[str, Any] = {"inner_precise": _ZEROES_MASKED_ROWS}
    mask = call.mask(part)
    excluded = None if mask is None else ~mask
    if call.linear_score and call.linear_score.has_bias:
        bias = call.bias(part).float()
        excluded = bias < _MASKED if excluded is None else excluded | (bias < _MASKED)
        options["pse"] = bias.where(~excluded, 0).expand(-1, *scores[1:])
    if excluded is None:
        return {}
    batch, heads = scores[:2] if excluded.size(1) > 1 else excluded.shape[:2]
    return options | {"atten_mask": excluded.expand(batch, heads, *scores[2:])}


class _Launch:
    """The arguments that npu_fusion_attention shares with its gradient."""

    def __init__(self, call: Call, part: Part, extra: int = 0) -> None:
        assert call.linear_score
        query, key, value = call.operands(part)
        if part.band:
            self.options = _band_options(part.band, query, key)
        else:
            self.options = _chunk_options(call, part, (*query.shape[:3], key.size(2)))
        self.scale = call.scale * call.linear_score.factor
        self.query_factor = 1.0
        if "pse" in self.options:  # CANN would scale the bias too.
            self.query_factor, self.scale = self.scale, 1.0
            query = query * self.query_factor
        self._size = _padded_size(call, extra)
        self.operands = [query, key, value]
        # Models usually pass transposed views, which CANN would first have to copy.
        self._is_swapped = all(x.stride(1) == x.size(3) and x.size(1) > 1 for x in self.operands)
        layout = "BSND" if self._is_swapped else "BNSD"
        self.options |= {"head_num": query.size(1), "input_layout": layout}

    def to_cann(self, tensor: Tensor) -> Tensor:
        tensor = tensor.transpose(1, 2) if self._is_swapped else tensor
        return F.pad(tensor, (0, self._size - tensor.size(3))) if self._size else tensor

    def from_cann(self, tensor: Tensor, like: Tensor) -> Tensor:
        return (tensor.transpose(1, 2) if self._is_swapped else tensor)[..., : like.size(3)]


def forward(call: Call, part: Part) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, and the logsumexp and the maximum of each query's scores."""
    launch = _Launch(call, part)
    out, maxima, sums, *_ = torch.ops.npu.npu_fusion_attention(
        *map(launch.to_cann, launch.operands), scale=launch.scale, **launch.options
    )
    maxima = maxima[..., 0]
    if "inner_precise" in launch.options:
        maxima = maxima.masked_fill(maxima < _MASKED, -torch.inf)
    return launch.from_cann(out, call.value), sums[..., 0].log().add_(maxima), maxima


def backward(call: Call, part: Part, saved: Saved) -> list[Tensor]:
    """Return the gradients of the query, the key and the value."""
    launch = _Launch(call, part, extra=saved.grad_logsumexp is not None)
    query, key, value = launch.operands
    grad_out = saved.grad_out
    if saved.grad_logsumexp is not None:
        # It adds to the gradient of each of a query's weights. So does the gradient of one more
        # output, whose values are all 1 and whose saved result is 0.
        value = F.pad(value, (0, 1), value=1)
        grad_out = torch.cat([grad_out, saved.grad_logsumexp.unsqueeze(3).to(grad_out.dtype)], 3)
    # CANN's weights are exp(score - maximum) / sum, so the logsumexp and 1 can stand for those.
    maxima = saved.logsumexp.unsqueeze(3).expand(-1, -1, -1, _STATISTIC_COPIES).contiguous()
    grads = torch.ops.npu.npu_fusion_attention_grad(
        *map(launch.to_cann, (query, key, value, grad_out)),
        softmax_max=maxima,
        softmax_sum=torch.ones_like(maxima),
        attention_in=launch.to_cann(saved.out),
        scale_value=launch.scale,
        **launch.options,
    )
    results = list(map(launch.from_cann, grads, launch.operands))
    if launch.query_factor != 1:
        results[0] *= launch.query_factor
    return results
