"""Computes a part of flex_attention from its scores, for any score_mod and on any chip."""

import torch
from torch import Tensor

from torch_npu._kernels.flex.call import Call, Part, Saved


def _by_key_head(tensor: Tensor, key: Tensor) -> Tensor:
    """Merge the query heads that share a key head, so that no key has to be repeated."""
    return torch.unflatten(tensor, 1, (key.size(1), -1)).flatten(2, 3)


def _matmul(by_query: Tensor, by_key: Tensor) -> Tensor:
    return (_by_key_head(by_query, by_key) @ by_key).view(*by_query.shape[:3], by_key.size(3))


def _masked(scores: Tensor, mask: Tensor | None, fill: float) -> Tensor:
    return scores if mask is None else scores.where(mask, fill)


def forward(call: Call, part: Part) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, and the logsumexp and the maximum of each query's scores."""
    query, key, value = call.operands(part)
    scores = call.modified(_matmul(query, key.mT).mul_(call.scale), part, call.score_buffers)
    scores = _masked(scores.to(query.dtype), call.mask(part), -torch.inf)
    maxima = scores.amax(-1, keepdim=True)
    shifts = maxima.masked_fill(maxima == -torch.inf, 0)
    weights = (scores - shifts).exp_()
    sums = weights.sum(-1, keepdim=True)  # This is at least 1, unless the query sees no key.
    out = _matmul(weights, value).div_(sums.clamp(min=1))
    return out, sums.log().add_(shifts).squeeze(-1), maxima.squeeze(-1)


def backward(call: Call, part: Part, saved: Saved) -> list[Tensor]:
    """Return the gradients of the operands, and then of the differentiated buffers."""
    query, key, value = call.operands(part)
    mask = call.mask(part)
    buffers = list(call.score_buffers)
    sources = [_matmul(query, key.mT)]
    with torch.enable_grad():
        for position in call.differentiated:
            buffers[position] = buffers[position].detach().requires_grad_()
            sources.append(buffers[position])
        scores = call.modified(sources[0].requires_grad_() * call.scale, part, buffers)
        scores = scores.to(query.dtype)
        with torch.no_grad():
            weights = _masked((scores - saved.logsumexp.unsqueeze(-1)).exp_(), mask, 0)
            means = (saved.out * saved.grad_out).sum(-1)
            if saved.grad_logsumexp is not None:
                means -= saved.grad_logsumexp
            grad = _matmul(saved.grad_out, value.mT).sub_(means.unsqueeze(-1)).mul_(weights)
        if scores.requires_grad:
            grads = torch.autograd.grad(scores, sources, grad, materialize_grads=True)
        else:
            grads = tuple(map(torch.zeros_like, sources))
    grad = _masked(grads[0], mask, 0)  # The derivative of score_mod may be NaN where it is masked.
    grad_key = _by_key_head(grad, key).mT @ _by_key_head(query, key)
    grad_value = _by_key_head(weights, key).mT @ _by_key_head(saved.grad_out, key)
    return [_matmul(grad, key), grad_key, grad_value, *grads[1:]]
