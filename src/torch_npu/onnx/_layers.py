"""Formulas of normalizations, activations, rotary embeddings and casts. They compute in float32."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_npu.onnx._formulas import fixed, formula, named_dtype, require

_MASKED_SCORE = -10000


def _normalized(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    wide = x.float()
    rstd = torch.rsqrt((wide * wide).mean(tuple(range(-gamma.ndim, 0)), True) + epsilon)
    return wide * rstd * gamma.float(), rstd


@formula("npu_rms_norm")
def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    out, rstd = _normalized(x, gamma, epsilon)
    return out.to(x.dtype), rstd


@formula("npu_gemma_rms_norm")
def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    return rms_norm(x, gamma.float() + 1, epsilon)


@formula("npu_add_rms_norm")
def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    total = x1.float() + x2.float()
    out, rstd = _normalized(total, gamma, epsilon)
    return out.to(x1.dtype), rstd, total.to(x1.dtype)


@formula("npu_group_norm_silu", input="x")
def group_norm_silu(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, group: int, eps: float
) -> tuple[Tensor, ...]:
    groups = x.float().reshape(x.size(0), group, -1)
    mean = groups.mean(2, True)
    centered = groups - mean
    rstd = torch.rsqrt((centered * centered).mean(2, True) + eps)
    out, by_channel = (centered * rstd).reshape(x.shape), (-1, *[1] * (x.ndim - 2))
    out = out if weight is None else out * weight.float().reshape(by_channel)
    out = out if bias is None else out + bias.float().reshape(by_channel)
    return tuple(result.to(x.dtype) for result in (F.silu(out), mean[..., 0], rstd[..., 0]))


def _halves(x: Tensor, dim: int = -1) -> tuple[Tensor, Tensor]:
    half = x.size(dim) // 2
    return x.narrow(dim, 0, half), x.narrow(dim, half, half)


@formula("npu_swiglu")
def swiglu(x: Tensor, dim: int) -> Tensor:
    gate, linear = _halves(x.float(), dim)
    return (F.silu(gate) * linear).to(x.dtype)


@formula("npu_gelu_mul", input="x")
def gelu_mul(x: Tensor, approximate: str) -> Tensor:
    gate, linear = _halves(x.float())
    return (F.gelu(gate, approximate=approximate) * linear).to(x.dtype)


@formula("npu_geglu")
def geglu(x: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    gate, linear = _halves(x.float(), dim)[:: 1 if activate_left else -1]
    gate = F.gelu(gate, approximate="tanh" if approximate else "none")
    return (linear * gate).to(x.dtype), gate.to(x.dtype)


@formula("npu_scaled_masked_softmax")
def scaled_masked_softmax(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    return (x.float() * scale).masked_fill(mask, _MASKED_SCORE).softmax(-1).to(x.dtype)


def _rotated(x: Tensor, mode: str) -> Tensor:
    if mode == "interleave":
        return torch.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = _halves(x)
    if mode == "quarter":
        return torch.cat([_rotated(first, "half"), _rotated(second, "half")], -1)
    return torch.cat([-second, first], -1)


@formula("npu_rotary_mul", r1="cos", r2="sin")
@formula("npu_interleave_rope")
def rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    rotary_mode: str = "interleave-half",
    rotate: Tensor | None = None,
) -> Tensor:
    modes = ("half", "interleave", "quarter", "interleave-half")
    require(rotary_mode in modes, f"rotary_mode={rotary_mode!r}")
    wide = x.float()
    if rotary_mode == "interleave-half" and rotate is None:
        wide = torch.cat([wide[..., ::2], wide[..., 1::2]], -1)
    rotated = _rotated(wide, rotary_mode) if rotate is None else wide @ rotate.float()
    return (wide * cos.to(x.dtype).float() + rotated * sin.to(x.dtype).float()).to(x.dtype)


@formula("npu_dtype_cast")
def dtype_cast(x: Tensor, dtype: int) -> Tensor:
    return x.to(named_dtype("dtype", dtype, x.dtype)).clone()


@formula("npu_format_cast", ignores=("acl_format", "customize_dtype", "input_dtype"))
def format_cast(x: Tensor) -> Tensor:
    return x


@formula("npu_scatter_nd_update")
def scatter_nd_update(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """A row of indices with a negative one is skipped: it writes to an extra slice."""
    depth = fixed(indices.size(-1)) or 0
    require(depth > 0, "indices whose last size is dynamic")
    indices, slices = indices.long().reshape(-1, depth), x.flatten(0, depth - 1)
    flat = indices[:, 0]
    for dim in range(1, depth):
        flat = flat * x.size(dim) + indices[:, dim]
    flat = torch.where((indices < 0).any(1), torch.zeros_like(flat) + slices.size(0), flat)
    extended = torch.cat([slices, slices[:1]])
    updated = extended.index_put((flat,), updates.flatten(0, updates.ndim - slices.ndim))
    return updated[:-1].reshape(x.shape)
