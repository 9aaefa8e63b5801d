"""Cases for the gated activations, their quantizing forms, and scaled masked softmax."""

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, VENDOR, case, integers, learned, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded


@case("npu_swiglu", self=learned(4, 6, 35, dtype=torch.bfloat16), dim=1)
@case("npu_swiglu", self=randn(74, 4).t() * 30)
@case("npu_swiglu", VENDOR, self=learned(2, 4, 64))
def swiglu(self, dim=-1):
    gate, linear = self.chunk(2, dim)
    return F.silu(gate) * linear


@case("npu_swiglu_backward", grad_output=randn(4, 8), self=randn(4, 16))
def swiglu_backward(grad_output, self):
    return torch.func.vjp(swiglu, self)[1](grad_output)


@case("npu_gelu", self=learned(4, 9), approximate="tanh")
def gelu(self, approximate):
    return F.gelu(self, approximate=approximate)


@case("npu_gelu_mul", input=randn(4, 32, dtype=torch.float32), approximate="tanh")
@case("npu_gelu_mul", input=randn(4, 32))
def gelu_mul(input, approximate="none"):
    gate, linear = input.chunk(2, -1)
    return gelu(gate, approximate) * linear


def clipped(gate, linear, alpha=1.702, limit=7.0, bias=1.0):
    gate = gate.clamp(max=limit)
    return gate * (alpha * gate).sigmoid() * (linear.clamp(-limit, limit) + bias)


@case(
    "npu_clipped_swiglu",
    x=randn(6, 8, 3),
    dim=1,
    interleaved=False,
    group_index=torch.tensor([1, 3]),
)
@case("npu_clipped_swiglu", x=randn(4, 2, 16), alpha=1.1, limit=0.8, bias=0.5)
def clipped_swiglu(x, dim=-1, interleaved=True, group_index=None, **constants):
    y = clipped(*((x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, dim)), **constants)
    if group_index is not None:
        y[group_index.sum() :] = torch.nan
    return y


def by_group(parameter, counts):
    return parameter.reshape(len(counts), -1).repeat_interleave(torch.as_tensor(counts), 0)


ENDS = torch.tensor([1, 1, 6], dtype=torch.int32)


@case(
    "npu_swiglu_quant",
    x=randn(6, 32),
    smooth_scales=uniform(5, 9, 3),
    offsets=uniform(1, 9, 3),
    group_index=ENDS,
)
@case(
    "npu_swiglu_quant",
    x=randn(6, 32),
    smooth_scales=uniform(1, 2, 2, 16),
    group_index=torch.tensor([4, 2]).int(),
    group_list_type=1,
    quant_mode=1,
    dst_type=torch.quint4x2,
)
@case(
    "npu_swiglu_quant",
    x=randn(6, 32),
    smooth_scales=uniform(1, 2, 1, 16),
    quant_mode=1,
    activate_left=True,
)
def swiglu_quant(
    x,
    smooth_scales,
    offsets=None,
    group_index=None,
    activate_left=False,
    quant_mode=0,
    group_list_type=0,
    dst_type=None,
):
    counts = [len(x)] if group_index is None else group_index
    if group_index is not None and group_list_type == 0:
        counts = group_index.diff(prepend=torch.tensor([0]))
    y = swiglu(x if activate_left else x.roll(x.shape[1] // 2, 1)) * by_group(smooth_scales, counts)
    if quant_mode == 0:
        return (y + by_group(offsets, counts)).clamp(-128, 127), None
    factor = (7 if dst_type else 127) / y.abs().amax(1)
    return Coded(y * factor[:, None], "int4") if dst_type else y * factor[:, None], factor


SUMS = {
    "x": integers(-90, 90, 6, 64, dtype=torch.int32),
    "activation_scale": uniform(0.1, 0.2, 6, 1),
    "quant_mode": 1,
}
GROUPED = SUMS | {"weight_scale": uniform(0.1, 0.2, 2, 64), "group_index": torch.tensor([4, 2])}


@case(
    "npu_dequant_swiglu_quant",
    ON_950,
    x=randn(6, 64),
    quant_mode=1,
    dst_type=torch_npu.float4_e2m1fn_x2,
    activate_dim=0,
)
@case(
    "npu_dequant_swiglu_quant",
    x=randn(6, 64),
    quant_scale=uniform(0.1, 0.2, 1),
    quant_offset=uniform(3, 4, 1),
)
@case(
    "npu_dequant_swiglu_quant",
    **GROUPED,
    swiglu_mode=1,
    clamp_limit=1.0,
    glu_alpha=1.2,
    glu_bias=0.5,
)
@case(
    "npu_dequant_swiglu_quant",
    **GROUPED,
    activate_left=True,
    quant_scale=uniform(1, 2, 2, 32),
)
@case("npu_dequant_swiglu_quant", x=randn(6, 64, dtype=torch.bfloat16), quant_mode=1, swiglu_mode=1)
@case(
    "npu_dequant_swiglu_quant",
    **SUMS,
    weight_scale=uniform(0.1, 0.2, 64),
    bias=integers(-9, 9, 64, dtype=torch.int32),
)
def dequant_swiglu_quant(
    x,
    weight_scale=None,
    activation_scale=1,
    bias=0,
    quant_scale=None,
    quant_offset=0,
    group_index=None,
    activate_left=False,
    quant_mode=0,
    dst_type=None,
    activate_dim=-1,
    swiglu_mode=0,
    clamp_limit=7.0,
    glu_alpha=1.702,
    glu_bias=1.0,
):
    counts = [len(x)] if group_index is None else group_index
    if weight_scale is not None:
        x = (x + bias) * by_group(weight_scale, counts) * activation_scale
    halves = x.chunk(2, activate_dim)[:: 1 if activate_left else -1]
    gate, linear = (x[:, ::2], x[:, 1::2]) if swiglu_mode == 1 else halves
    y = (
        clipped(gate, linear, glu_alpha, clamp_limit, glu_bias)
        if swiglu_mode
        else F.silu(gate) * linear
    )
    if quant_mode == 0:
        return (y / quant_scale + quant_offset).clamp(-128, 127), None
    y = y if quant_scale is None else y * by_group(quant_scale, counts)
    scale = y.abs().amax(1) / (6 if dst_type else 127)
    return Coded(y / scale[:, None], "float4_e2m1") if dst_type else y / scale[:, None], scale


@case("npu_scaled_masked_softmax", x=learned(2, 2, 32, 32), mask=randn(2, 1, 32, 32) > 0, scale=0.5)
def scaled_masked_softmax(x, mask, scale):
    return (x * scale).masked_fill(mask, -torch.inf).softmax(-1)


refuses("npu_swiglu", "cannot be split in halves", self=randn(4, 7))
refuses("npu_swiglu", "x is int8", self=integers(0, 5, 4, 8))
refuses("npu_swiglu_quant", "requires smoothScales and offsets", x=randn(4, 8))
refuses("npu_dequant_swiglu_quant", "requires weightScale when x.dtype == i32", **SUMS)
refuses("npu_dequant_swiglu_quant", "swigluMode in", **GROUPED, swiglu_mode=2)
refuses("npu_dequant_swiglu_quant", "only for an x of int32", x=randn(4, 8), bias=randn(8))
refuses("npu_dequant_swiglu_quant", "only the Ascend 950", x=randn(4, 8), round_mode=2)
refuses("npu_gelu_mul", "200000", input=torch.zeros(200001, 2))
refuses(
    "npu_scaled_masked_softmax",
    "fixedTriuMask",
    x=randn(1, 1, 32, 32),
    mask=randn(1, 1, 32, 32) > 0,
    fixed_triu_mask=True,
)
