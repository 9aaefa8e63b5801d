"""Cases for static and dynamic quantization, dequantization, and casts of narrow dtypes."""

from dataclasses import replace
from functools import partial

import torch

import torch_npu
from tests.ops.harness import ON_950, VENDOR, Options, case, integers, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded, decode, encode

bfloat = partial(randn, dtype=torch.bfloat16)
ends = partial(torch.tensor, dtype=torch.int32)

RANGES = {
    torch.int8: (-128, 127),
    torch.qint8: (-128, 127),
    torch.quint8: (0, 255),
    torch.qint32: (-(2**31), 2**31 - 1),
    torch.quint4x2: (-8, 7),
    torch.float8_e4m3fn: (-448, 448),
    torch.float8_e5m2: (-57344, 57344),
    torch_npu.hifloat8: (-32768, 32768),
    torch_npu.float4_e2m1fn_x2: (-6, 6),
    torch_npu.float4_e1m2fn_x2: (-1.75, 1.75),
}
CODINGS = {
    torch.quint4x2: "int4",
    torch_npu.hifloat8: "hifloat8",
    torch_npu.float4_e2m1fn_x2: "float4_e2m1",
    torch_npu.float4_e1m2fn_x2: "float4_e1m2",
}


def saturated(values, dtype):
    values = values.clamp(*RANGES[dtype])
    return Coded(values, CODINGS[dtype]) if dtype in CODINGS else values


def by_group(x, factors, group_index):
    counts = group_index.diff(prepend=group_index.new_zeros(1))
    return x * factors.repeat_interleave(counts, 0).view(x.shape)


def dynamic_quant(
    symmetric,
    input,
    smooth_scales=None,
    group_index=None,
    dst_type=torch.int8,
    quant_mode="pertoken",
    dst_type_max=0,
):
    x = input
    if group_index is not None:
        x = by_group(x, smooth_scales, group_index)
    elif smooth_scales is not None:
        x = x * (smooth_scales[:, None] if quant_mode == "perchannel" else smooth_scales)
    least, most = (-dst_type_max, dst_type_max) if dst_type_max else RANGES[dst_type]
    dims = {"pertoken": [-1], "perchannel": [-2], "pertensor": list(range(x.ndim))}[quant_mode]

    def reported(tensor):
        return tensor.view(1) if quant_mode == "pertensor" else tensor.squeeze(dims)

    if symmetric:
        scale = x.abs().amax(dims, keepdim=True) / most
        return saturated((x / scale).nan_to_num(), dst_type), reported(scale)
    top = x.amax(dims, keepdim=True)
    scale = (top - x.amin(dims, keepdim=True)) / (most - least)
    offset = most - top / scale
    return saturated(x / scale + offset, dst_type), reported(scale), reported(offset)


EXPERTS = {"input": randn(2, 4, 16), "smooth_scales": randn(3, 16), "group_index": ends([3, 3, 8])}

for name, symmetric in [("npu_dynamic_quant", True), ("npu_dynamic_quant_asymmetric", False)]:
    for declared in [
        case(name, VENDOR, input=randn(2, 4, 64)),
        case(name, VENDOR, input=bfloat(4, 64), smooth_scales=bfloat(64)),
        case(name, input=bfloat(37, 4).t()),
        case(name, input=randn(4, 16), dst_type=torch.quint4x2),
        case(name, **EXPERTS),
        case(name, ON_950, **EXPERTS, dst_type=torch.float8_e5m2),
        case(name, ON_950, input=randn(2, 4, 6), smooth_scales=randn(4), quant_mode="perchannel"),
        case(name, ON_950, input=randn(4, 6), smooth_scales=randn(6), quant_mode="pertensor"),
        case(name, ON_950, input=randn(4, 6), dst_type=torch_npu.hifloat8),
        case(name, ON_950, input=randn(4, 6), dst_type=torch_npu.hifloat8, dst_type_max=15.0),
    ]:
        declared(partial(dynamic_quant, symmetric))

case("npu_dynamic_quant", input=torch.zeros(2, 8).half())(partial(dynamic_quant, True))


@case("npu_dynamic_quant", input=torch.tensor([[127, 0.5, 1.5, -2.5, -126.5]]).half())
def ties_go_to_even(input):
    return input.round().long(), torch.ones(1)


SIGNED = {"self": randn(4, 6, 8, dtype=torch.float32), "dtype": torch.qint8}
DIVIDED = SIGNED | {"scales": uniform(0.005, 0.02, 6), "zero_points": integers(-9, 9, 6)}
MULTIPLIED = {
    "self": randn(4, 6, 8),
    "scales": uniform(20, 90, 8, dtype=torch.half),
    "zero_points": randn(8),
    "dtype": torch.qint8,
    "div_mode": False,
}


@case("npu_quantize", ON_950, **DIVIDED | {"dtype": torch.float8_e4m3fn})
@case("npu_quantize", ON_950, **MULTIPLIED | {"dtype": torch_npu.hifloat8})
@case("npu_quantize", **MULTIPLIED | {"self": randn(4, 8) / 16, "dtype": torch.quint4x2})
@case("npu_quantize", **MULTIPLIED | {"self": randn(2, 8, 6)}, axis=-2)
@case("npu_quantize", **MULTIPLIED | {"scales": randn(1, 6, 1), "zero_points": None}, axis=-2)
@case("npu_quantize", VENDOR, **MULTIPLIED)
@case(
    "npu_quantize",
    **SIGNED | {"dtype": torch.qint32},
    scales=uniform(1e-10, 2e-10, 1),
    zero_points=None,
)
@case("npu_quantize", **DIVIDED | {"self": randn(6, 5), "dtype": torch.quint8}, axis=0)
@case("npu_quantize", VENDOR, **DIVIDED)
def quantize(self, scales, zero_points, dtype, axis=1, div_mode=True):
    if scales.ndim == 1:
        shape = [1] * self.ndim
        shape[axis if div_mode or axis == -2 else -1] = -1
        scales = scales.view(shape)
    zero = 0 if zero_points is None else zero_points.view(scales.shape)
    return saturated((self / scales if div_mode else self * scales) + zero, dtype)


UNSCALED = {"scales": torch.ones(1), "zero_points": None}


@case("npu_quantize", self=torch.arange(-4, 4) + 0.5, **UNSCALED, dtype=torch.int8, div_mode=False)
def quantize_ties(self, **_):
    return self.round().long()


@case(
    "npu_quantize",
    ON_950,
    self=torch.tensor([1.0625, -1.0625, 18, 2**-23, 2**-24, 1e6, -1e6]),
    **UNSCALED,
    dtype=torch_npu.hifloat8,
)
def hifloat8_ties_go_away_from_zero(**_):
    return encode(torch.tensor([1.125, -1.125, 20, 2**-22, 0, 32768, -32768]), "hifloat8")


HALF = Options(tolerance=1e-3)  # the output is less precise than any argument
HALF_ON_950 = replace(HALF, chips=("950",))


@case(
    "npu_anti_quant", HALF_ON_950, x=randn(4, 6, dtype=torch.float8_e5m2), scale=uniform(1, 2, 4, 1)
)
@case("npu_anti_quant", HALF_ON_950, x=encode(randn(4, 6), "hifloat8"), scale=uniform(1, 2, 4))
@case(
    "npu_anti_quant",
    x=encode(integers(-8, 8, 4, 16), "int4"),
    scale=bfloat(16),
    offset=bfloat(16),
    dst_dtype=torch.bfloat16,
    src_dtype=torch.quint4x2,
)
@case("npu_anti_quant", HALF, x=integers(-99, 99, 6), scale=uniform(1, 2, 1))
@case(
    "npu_anti_quant",
    replace(HALF, vendor=True),
    x=integers(-99, 99, 4, 6),
    scale=uniform(1, 2, 6),
    offset=uniform(1, 9, 6),
)
def anti_quant(x, scale, offset=0, **_):
    if coding := {torch.int32: "int4", torch.uint8: "hifloat8"}.get(x.dtype):
        x = decode(x, coding)
    by_row = scale.shape == (x.shape[0],) != x.shape[-1:]
    return (x + offset) * (scale[:, None] if by_row else scale)


GROUPED = {"x": randn(6, 16), "scale": uniform(2, 9, 3, 16), "group_index": ends([0, 2, 6])}


@case("npu_group_quant", **GROUPED, dst_dtype=torch.quint4x2)
@case("npu_group_quant", **GROUPED, dst_dtype=torch.qint8)
@case("npu_group_quant", **GROUPED, offset=uniform(5, 9, 1))
def group_quant(x, scale, group_index, offset=0, dst_dtype=torch.int8):
    return saturated(by_group(x, scale, group_index) + offset, dst_dtype)


E2M1, E1M2 = torch_npu.float4_e2m1fn_x2, torch_npu.float4_e1m2fn_x2
HIFLOAT8 = torch_npu.hifloat8
EVERY_BYTE = torch.arange(256, dtype=torch.uint8).view(4, 64)


@case("npu_dtype_cast", ON_950, self=EVERY_BYTE, dtype=torch.float8_e4m3fn, input_dtype=E1M2)
@case("_npu_narrow_cast", ON_950, self=EVERY_BYTE, dtype=torch.half, input_dtype=E2M1)
@case("npu_dtype_cast", ON_950, self=EVERY_BYTE, dtype=torch.float32, input_dtype=HIFLOAT8)
@case("npu_dtype_cast", ON_950, self=EVERY_BYTE.t(), dtype=torch.bfloat16, input_dtype=E2M1)
def cast_from_narrow(self, dtype, input_dtype):
    return decode(self, CODINGS[input_dtype])


@case("npu_dtype_cast", ON_950, self=randn(4, 16) * 3, dtype=E2M1)
@case("npu_dtype_cast", ON_950, self=bfloat(16, 4).t(), dtype=E1M2)
def cast_to_narrow(self, dtype):
    return saturated(self, dtype)


@case("npu_dtype_cast", ON_950, self=decode(EVERY_BYTE, "hifloat8").float(), dtype=HIFLOAT8)
def cast_gives_every_hifloat8(**_):
    return EVERY_BYTE


@case(
    "npu_dtype_cast", ON_950, self=integers(-8, 8, 4, 16, dtype=torch.int32), dtype=torch_npu.int4
)
def cast_to_int4(self, dtype):
    return encode(self, "int4").view(torch.uint8)


refuses("npu_dtype_cast", "out is hifloat8", self=randn(8), dtype=HIFLOAT8)
refuses("npu_dtype_cast", "has_narrow_kernel", ON_950, self=randn(8), dtype=torch_npu.int4)
refuses("npu_dtype_cast", "not that of input_dtype", self=randn(8), dtype=6, input_dtype=HIFLOAT8)
refuses("npu_dynamic_quant", "needs 2 to 8 dimensions", input=randn(8))
refuses("npu_dynamic_quant", "x is float32", input=randn(2, 8, dtype=torch.float32))
refuses("npu_dynamic_quant", "packed by 8", input=randn(2, 4), dst_type=torch.quint4x2)
refuses("npu_dynamic_quant", "DynamicQuantV3", input=randn(2, 8), quant_mode="pertensor")
refuses("npu_dynamic_quant", "when groupIndex", input=randn(2, 8), group_index=ends([2]))
refuses("npu_dynamic_quant", "not groupIndex", ON_950, **EXPERTS, quant_mode="pertensor")
refuses("npu_quantize", r"x.shape\[axis\] == C", **DIVIDED, axis=0)
refuses("npu_quantize", "need div_mode=False", **DIVIDED | {"dtype": torch.quint4x2})
refuses(
    "npu_anti_quant",
    "src_dtype",
    x=integers(0, 9, 8),
    scale=uniform(1, 2, 1),
    src_dtype=torch.quint4x2,
)
refuses("npu_group_quant", "offset.numel == 1", **GROUPED, offset=uniform(5, 9, 16))
