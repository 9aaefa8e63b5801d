"""Cases for RMS norm and group norm, alone and fused with addition, quantization or Swish."""

from functools import partial

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, VENDOR, case, integers, learned, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded

bfloat = partial(randn, dtype=torch.bfloat16)


def normalized(x, gamma, epsilon):
    rstd = (x.square().mean(list(range(-gamma.ndim, 0)), keepdim=True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd


@case("npu_rms_norm", self=learned(12), gamma=learned(12))
@case(
    "npu_rms_norm",
    self=learned(4, 6, 2, 35, dtype=torch.half),
    gamma=learned(2, 35, dtype=torch.half),
)
@case("npu_rms_norm", self=bfloat(70, 4).t(), gamma=bfloat(70), epsilon=0.1)
@case("npu_rms_norm", VENDOR, self=learned(2, 4, 64), gamma=learned(64))
def rms_norm(self, gamma, epsilon=1e-6):
    return normalized(self, gamma, epsilon)


@case(
    "npu_rms_norm_backward",
    dy=randn(4, 8),
    self=randn(4, 8),
    gamma=randn(8),
    rstd=uniform(1, 2, 4, 1),
)
def rms_norm_backward(dy, self, gamma, rstd):
    along = (dy * gamma * self).mean(-1, keepdim=True)
    return dy * gamma * rstd - self * along * rstd**3, (dy * self * rstd).sum(0)


@case("npu_gemma_rms_norm", self=randn(4, 64), gamma=randn(64), epsilon=0.1)
def gemma_rms_norm(self, gamma, epsilon):
    return normalized(self, 1 + gamma, epsilon)


@case("npu_add_rms_norm", x1=bfloat(4, 2, 37), x2=bfloat(4, 2, 37), gamma=bfloat(2, 37))
@case(
    "npu_add_rms_norm", VENDOR, x1=randn(2, 4, 64), x2=randn(2, 4, 64), gamma=randn(64), epsilon=0.1
)
def add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    return *normalized(x1 + x2, gamma, epsilon), x1 + x2


SUMMANDS = {"x1": randn(2, 4, 64), "x2": randn(2, 4, 64), "gamma": randn(64)}
STATIC = SUMMANDS | {
    "scales1": uniform(0.05, 0.1, 64),
    "zero_points1": integers(-9, 9, 64, dtype=torch.int32),
}


@case("npu_add_rms_norm_quant", ON_950, **STATIC, dst_type=torch.float8_e4m3fn)
@case(
    "npu_add_rms_norm_quant",
    **STATIC,
    scales2=uniform(5, 9, 64),
    zero_points2=STATIC["zero_points1"] + 1,
    div_mode=False,
)
@case("npu_add_rms_norm_quant", **STATIC, beta=randn(64), epsilon=0.1)
def add_rms_norm_quant(
    x1,
    x2,
    gamma,
    scales1,
    zero_points1,
    beta=0,
    scales2=None,
    zero_points2=0,
    epsilon=1e-6,
    div_mode=True,
    dst_type=None,
):
    y = normalized(x1 + x2, gamma, epsilon)[0] + beta
    limits = (-128, 127) if dst_type is None else (-448, 448)

    def quantized(scales, zero):
        return (y * scales ** (-1 if div_mode else 1) + zero).clamp(*limits)

    second = None if scales2 is None else quantized(scales2, zero_points2)
    return quantized(scales1, zero_points1), second, x1 + x2


@case("npu_add_rms_norm_dynamic_quant", **SUMMANDS)
@case(
    "npu_add_rms_norm_dynamic_quant",
    **SUMMANDS,
    y_dtype=torch.quint4x2,
    output_mask=[False, True],
    smooth_scale2=randn(64),
)
@case(
    "npu_add_rms_norm_dynamic_quant",
    **SUMMANDS,
    smooth_scale1=randn(64),
    smooth_scale2=randn(64),
    beta=randn(64),
)
def add_rms_norm_dynamic_quant(
    x1,
    x2,
    gamma,
    smooth_scale1=1,
    smooth_scale2=None,
    beta=0,
    y_dtype=None,
    output_mask=(True, True),
):
    y = normalized(x1 + x2, gamma, 1e-6)[0] + beta

    def quantized(smooth, wanted):
        if smooth is None or not wanted:
            return None, None
        scale = (y * smooth).abs().amax(-1) / (7 if y_dtype else 127)
        values = y * smooth / scale.unsqueeze(-1)
        return Coded(values, "int4") if y_dtype else values, scale

    (y1, scale1), (y2, scale2) = map(quantized, (smooth_scale1, smooth_scale2), output_mask)
    return y1, y2, x1 + x2, scale1, scale2


SCALED = {
    "x": randn(4, 64),
    "gamma": randn(64),
    "beta": randn(64),
    "scale": torch.tensor([0.11]).half(),
    "offset": integers(1, 4, 1),
}


ONE_ROW = {"x": SCALED["x"][0], "gamma": SCALED["gamma"][None], "beta": SCALED["beta"][None]}


@case("npu_rms_norm_quant", ON_950, **SCALED, dst_dtype=torch_npu.hifloat8)
@case("npu_rms_norm_quant", **SCALED, dst_dtype=torch.quint4x2)
@case("npu_rms_norm_quant", **SCALED, epsilon=0.1)
@case("npu_rms_norm_quant", **SCALED | ONE_ROW)
def rms_norm_quant(x, gamma, beta, scale, offset, epsilon=1e-6, dst_dtype=None):
    y = (normalized(x, gamma.flatten(), epsilon)[0] + beta.flatten()) / scale + offset
    if dst_dtype == torch.quint4x2:
        return Coded(y.clamp(-8, 7), "int4")
    return Coded(y, "hifloat8") if dst_dtype else y.clamp(-128, 127)


def grouped(x, groups, weight, bias, eps, slope=1):
    variance, mean = torch.var_mean(x.reshape(len(x), groups, -1), -1, correction=0)
    y = F.group_norm(x, groups, weight, bias, eps)
    return y * (slope * y).sigmoid(), mean, (variance + eps).rsqrt()


@case("npu_group_norm_silu", input=randn(2, 6, 5), weight=None, bias=None, group=2)
@case(
    "npu_group_norm_silu", input=randn(2, 6, 5, 3), weight=randn(6), bias=randn(6), group=3, eps=0.1
)
def group_norm_silu(input, weight, bias, group, eps=1e-5):
    return grouped(input, group, weight, bias, eps)


@case(
    "npu_group_norm_swish",
    input=learned(2, 6, 5),
    num_groups=3,
    weight=learned(6),
    bias=learned(6),
    eps=0.1,
    swish_scale=1.5,
)
def group_norm_swish(input, num_groups, weight, bias, eps, swish_scale):
    return grouped(input, num_groups, weight, bias, eps, swish_scale)


refuses("npu_rms_norm", "not the end of the input's", self=randn(4, 8), gamma=randn(4))
refuses(
    "npu_add_rms_norm",
    r"x2 to have the shape \[...A\]",
    x1=randn(4, 8),
    x2=randn(2, 8),
    gamma=randn(8),
)
refuses("npu_add_rms_norm_quant", "requires axis == -1, but axis is 0", **STATIC, axis=0)
refuses("npu_rms_norm_quant", "y is float8_e5m2", **SCALED, dst_dtype=torch.float8_e5m2)
refuses(
    "npu_group_norm_silu",
    "C % group == 0, but C is 6",
    input=randn(2, 6),
    weight=None,
    bias=None,
    group=4,
)
