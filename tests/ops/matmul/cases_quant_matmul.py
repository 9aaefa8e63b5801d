"""Cases for the quantized matmuls, and for the operators that pack their weights and scales."""

import struct
from functools import partial

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, VENDOR, Options, case, integers, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded, decode, encode

HALF, BFLOAT, FLOAT = torch.float16, torch.bfloat16, torch.float32
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
HIF8, FP4, E8M0 = torch_npu.hifloat8, torch_npu.float4_e2m1fn_x2, torch_npu.float8_e8m0fnu
# The output is less precise than any argument.
IN_HALF, IN_BFLOAT = Options(tolerance=1e-3), Options(tolerance=5e-3)
COARSE_ON_950 = Options(chips=("950",), tolerance=5e-3)

int8 = partial(integers, -128, 128)
int32 = partial(integers, -9000, 9000, dtype=torch.int32)
scales = partial(uniform, 0.002, 0.02)
powers = partial(integers, 124, 130, dtype=torch.uint8)


def int4(*shape):
    return encode(integers(-8, 8, *shape), "int4")


def float4(*shape):
    return encode(randn(*shape) * 3, "float4_e2m1")


def hifloat8(*shape):
    return encode(randn(*shape), "hifloat8")


def word(scale, offset=0.0, rounds=False):
    (bits,) = struct.unpack("I", struct.pack("f", scale))
    top = round(bits / 8192) if rounds else bits // 8192
    return top * 8192 + (min(max(round(offset), -256), 255) % 512 << 37) + (1 << 46)


def packed(scale, offset=None, round_mode=0):
    scale, offset = torch.broadcast_tensors(scale, torch.zeros(()) if offset is None else offset)
    pairs = zip(scale.flatten().tolist(), offset.flatten().tolist(), strict=True)
    return torch.tensor([word(*pair, round_mode) for pair in pairs]).view(scale.shape)


def scale_of(scale):
    if scale is None or scale.is_floating_point():
        return 1 if scale is None else scale
    if scale.dtype == torch.uint8:
        return decode(scale, "e8m0")
    return (scale % 2**32).int().view(FLOAT).double()


def to_int8(y, words):
    offset = words // 2**37 % 512
    return (y + torch.where(offset < 256, offset, offset - 512)).clamp(-128, 127)


def unpack(tensor, dtype=None):
    name = (
        "int4" if tensor.dtype == torch.int32 else {HIF8: "hifloat8", FP4: "float4_e2m1"}.get(dtype)
    )
    if name is None:
        return tensor.double()
    return decode(tensor, name) if tensor.stride(-1) == 1 else decode(tensor.mT, name).mT


def spread(values, dim, group, size):
    return values.index_select(dim, torch.arange(size) // group)


def mx_matmul(x1, x2, x1_scale, x2_scale):
    k = torch.arange(x1.shape[-1])
    left = scale_of(x1_scale)[..., k // 64, k // 32 % 2]
    right = scale_of(x2_scale).transpose(-3, -2)[..., k // 64, k // 32 % 2]
    return (x1 * left) @ (x2 * right.mT)


case("npu_trans_quant_param", VENDOR, scale=randn(8, dtype=FLOAT))(packed)
case("npu_trans_quant_param", ON_950, scale=scales(3, 40))(packed)
case("npu_trans_quant_param", scale=scales(1, 40), round_mode=1)(packed)
case("npu_trans_quant_param", scale=scales(1), offset=uniform(-400, 400, 40))(packed)
case("npu_trans_quant_param", scale=scales(1, 6), offset=uniform(-9, 9, 6), round_mode=1)(packed)

W8A8 = {"x1": int8(4, 70), "x2": int8(70, 130), "scale": scales(130)}
W4A4 = {"x1": int4(4, 32), "x2": int4(32, 16), "scale": scales(16)}
FP8 = {"x1": randn(40, 4, dtype=E4M3).t(), "x2": randn(40, 6, dtype=E5M2), "scale": scales(6)}
TO_HALF, TO_BFLOAT = {"output_dtype": HALF}, {"output_dtype": BFLOAT}
quant_matmul_case = partial(case, "npu_quant_matmul")


@quant_matmul_case(ON_950, **FP8, bias=randn(6, dtype=FLOAT), output_dtype=FLOAT)
@quant_matmul_case(ON_950, **FP8, pertoken_scale=scales(1), output_dtype=FLOAT)
@quant_matmul_case(ON_950, **FP8, pertoken_scale=scales(4), bias=scales(6), output_dtype=FLOAT)
@quant_matmul_case(
    COARSE_ON_950,
    x1=hifloat8(4, 16),
    x2=hifloat8(6, 16).t(),
    scale=scales(6),
    pertoken_scale=scales(4),
    x1_dtype=HIF8,
    x2_dtype=HIF8,
    **TO_BFLOAT,
)
@quant_matmul_case(
    COARSE_ON_950, **W8A8 | {"scale": packed(scales(1))}, bias=int32(1, 130), **TO_BFLOAT
)
@quant_matmul_case(IN_HALF, **W4A4, bias=int32(16), **TO_HALF)
@quant_matmul_case(
    IN_BFLOAT, **W4A4 | {"x2": int4(16, 32).t()}, pertoken_scale=scales(4), **TO_BFLOAT
)
@quant_matmul_case(
    IN_HALF, x1=int8(2, 1, 4, 9), x2=int8(4, 9, 6), scale=packed(scales(1)), **TO_HALF
)
@quant_matmul_case(
    x1=int8(2, 9, 4).mT,
    x2=int8(9, 6),
    scale=scales(6, dtype=BFLOAT),
    pertoken_scale=scales(4),
    bias=randn(2, 1, 6, dtype=BFLOAT),
    **TO_BFLOAT,
)
@quant_matmul_case(
    IN_HALF, **W8A8 | {"x1": int8(66, 70)}, pertoken_scale=scales(66), bias=scales(130), **TO_HALF
)
@quant_matmul_case(Options(tolerance=4e-3), **W8A8, pertoken_scale=scales(4), **TO_HALF)
@quant_matmul_case(**W8A8, bias=int32(130), output_dtype=torch.int32)
@quant_matmul_case(**W8A8 | {"scale": packed(scales(130) / 9, uniform(-50, 50, 130))})
@quant_matmul_case(
    VENDOR, **W8A8 | {"scale": scales(1) / 9}, offset=uniform(-50, 50, 130), bias=int32(130)
)
@quant_matmul_case(Options(tolerance=5e-3, vendor=True), **W8A8, bias=int32(130), **TO_BFLOAT)
@quant_matmul_case(
    VENDOR,
    **W8A8 | {"x2": int8(130, 70).t()},
    pertoken_scale=scales(4),
    bias=randn(130),
    **TO_HALF,
)
def quant_matmul(
    x1, x2, scale, offset=None, pertoken_scale=None, bias=None, output_dtype=None, **dtypes
):
    y = unpack(x1, dtypes.get("x1_dtype")) @ unpack(x2, dtypes.get("x2_dtype"))
    if scale.is_floating_point() and pertoken_scale is None and output_dtype != BFLOAT:
        scale = packed(scale, offset)
    if bias is not None and (bias.dtype == torch.int32 or scale.dtype == torch.int64):
        y, bias = y + bias, None
    if output_dtype == torch.int32:
        return y.long()
    y = y * scale_of(scale) * (1 if pertoken_scale is None else pertoken_scale[:, None])
    return to_int8(y, scale) if output_dtype is None else y if bias is None else y + bias


@quant_matmul_case(
    ON_950,
    x1=randn(2, 130, 140, dtype=E4M3),
    x2=randn(2, 140, 150, dtype=E4M3),
    scale=scales(2, 2, 2),
    pertoken_scale=scales(2, 2, 2),
    group_sizes=[128, 128, 128],
    output_dtype=FLOAT,
)
@quant_matmul_case(
    IN_BFLOAT,
    x1=int8(3, 512),
    x2=int8(256, 512).t(),
    scale=scales(2, 4).t(),
    pertoken_scale=scales(3, 4),
    bias=randn(256, dtype=FLOAT),
    group_sizes=[1, 128, 128],
    **TO_BFLOAT,
)
def by_blocks(x1, x2, scale, pertoken_scale, group_sizes, output_dtype, bias=0):
    (m, k), n = x1.shape[-2:], x2.shape[-1]
    left = x1 * spread(spread(pertoken_scale, -2, group_sizes[0], m), -1, 128, k)
    return left @ (x2 * spread(spread(scale, -2, 128, k), -1, 128, n)) + bias


MX = {"scale_dtype": E8M0, "pertoken_scale_dtype": E8M0, "pertoken_scale": powers(4, 2, 2)}
MX_BY_COLUMNS = MX | {"scale": powers(6, 2, 2).transpose(0, 1), "x2": float4(6, 96).t()}


@quant_matmul_case(
    ON_950,
    **MX,
    x1=randn(4, 80, dtype=E5M2),
    x2=randn(80, 6, dtype=E4M3),
    scale=powers(2, 6, 2),
    bias=randn(6, dtype=FLOAT),
    group_sizes=[1, 1, 32],
    output_dtype=FLOAT,
)
@quant_matmul_case(
    ON_950, **MX_BY_COLUMNS, x1=float4(4, 96), x1_dtype=FP4, x2_dtype=FP4, output_dtype=FLOAT
)
@quant_matmul_case(
    ON_950, **MX_BY_COLUMNS, x1=randn(4, 96, dtype=E4M3), bias=randn(1, 6), x2_dtype=FP4, **TO_HALF
)
def by_mx(x1, x2, scale, pertoken_scale, bias=0, x1_dtype=None, x2_dtype=None, **_):
    return mx_matmul(unpack(x1, x1_dtype), unpack(x2, x2_dtype), pertoken_scale, scale) + bias


@quant_matmul_case(
    ON_950,
    x1=randn(4, 64, dtype=E4M3),
    x2=float4(6, 64).t(),
    scale=scales(6, 2, dtype=HALF).t(),
    y_scale=packed(uniform(1, 9, 1, 6)),
    x2_dtype=FP4,
    group_sizes=[0, 0, 32],
    **TO_HALF,
)
def float8_by_float4(x1, x2, scale, y_scale, **_):
    return x1 @ (unpack(x2, FP4) * spread(scale, 0, 32, 64)) * scale_of(y_scale)


def int8_by_int4(scale, **more):
    """With the offset that CANN asks for, the result is the plain matmul."""
    x2, words = int4(512, 16), packed(scale)
    weight = unpack(x2) * (spread(scale_of(words), 0, 256, 512) if more else scale_of(words))
    offset = 8 * weight.sum(0).float()
    given = {"x2": x2, "scale": words, "offset": offset, "pertoken_scale": scales(4, 1)}
    quant_matmul_case(IN_HALF, x1=int8(4, 512), **given, **more, **TO_HALF)(
        lambda x1, pertoken_scale, **_: x1.double() @ weight * pertoken_scale
    )


int8_by_int4(scales(2, 16), group_sizes=[0, 0, 256])
int8_by_int4(scales(16))


@quant_matmul_case(
    x1=int4(2, 1024),
    x2=int4(256, 1024).t(),
    scale=scales(4, 256),
    offset=integers(-4, 4, 4, 256, dtype=HALF),
    pertoken_scale=scales(2, 1),
    group_sizes=[0, 0, 256],
    **TO_HALF,
)
def int4_by_groups(x1, x2, scale, offset, pertoken_scale, **_):
    weight = (unpack(x2) - spread(offset, 0, 256, 1024)) * spread(scale, 0, 256, 1024)
    return unpack(x1) @ weight * pertoken_scale


GELU = {"x1": int8(2, 4, 20), "x2": int8(20, 16), "x1_scale": scales(4), "x2_scale": scales(16)}
gelu = partial(case, "npu_quant_matmul_gelu")


@gelu(IN_HALF, **GELU | {"x1": int4(4, 32), "x2": int4(32, 16), "x2_scale": uniform(1, 2, 1)})
@gelu(**GELU, bias=randn(2, 1, 16, dtype=BFLOAT))
@gelu(IN_HALF, **GELU, bias=int32(16), approximate="gelu_tanh")
def quant_matmul_gelu(x1, x2, x1_scale, x2_scale, bias=None, approximate="gelu_erf"):
    y = quant_matmul(x1, x2, x2_scale, None, x1_scale, bias, HALF)
    return F.gelu(y, approximate="tanh" if approximate == "gelu_tanh" else "none")


@case(
    "npu_quant_matmul_reduce_sum",
    x1=int8(2, 4, 20),
    x2=int8(2, 20, 40),
    x1_scale=scales(2, 4),
    x2_scale=scales(40, dtype=BFLOAT),
)
def reduce_sum(x1, x2, x1_scale, x2_scale):
    return torch.einsum("bmk,bkn,bm,n->mn", x1.double(), x2.double(), x1_scale, x2_scale)


SUMMED_HIF8 = {
    "self": randn(4, 6, dtype=FLOAT),
    "x1": hifloat8(20, 4).t(),
    "x2": hifloat8(20, 6),
    "x1_scale": uniform(1, 2, 1),
    "x2_scale": uniform(1, 2, 1),
    "x1_dtype": HIF8,
    "x2_dtype": HIF8,
}


@case("npu_add_quant_matmul", ON_950, **SUMMED_HIF8)
def add_quant_matmul(self, x1, x2, x1_scale, x2_scale, **_):
    if x1_scale.ndim > 1:
        return self + mx_matmul(x1, x2, x1_scale, x2_scale)
    return self + unpack(x1, HIF8) @ unpack(x2, HIF8) * x1_scale * x2_scale


@case(
    "npu_add_quant_matmul_",
    ON_950,
    self=randn(4, 6, dtype=FLOAT),
    x1=randn(70, 4, dtype=E4M3).t(),
    x2=randn(70, 6, dtype=E5M2),
    x1_scale=powers(2, 4, 2).transpose(0, 1),
    x2_scale=powers(2, 6, 2),
    x1_scale_dtype=E8M0,
    x2_scale_dtype=E8M0,
    group_sizes=[1, 1, 32],
)
@case("npu_add_quant_matmul_", ON_950, **SUMMED_HIF8)
def add_quant_matmul_(self, **others):
    return self.copy_(add_quant_matmul(self, **others))


W8A16 = {"x": randn(4, 80), "weight": int8(80, 16), "antiquant_scale": scales(16, dtype=HALF)}
weight_quant_case = partial(case, "npu_weight_quant_batchmatmul")


@weight_quant_case(
    ON_950,
    x=randn(4, 80),
    weight=float4(80, 16),
    antiquant_scale=powers(3, 16),
    antiquant_group_size=32,
    weight_dtype=FP4,
)
@weight_quant_case(ON_950, **W8A16 | {"weight": hifloat8(16, 80).t()}, weight_dtype=HIF8)
@weight_quant_case(
    x=randn(4, 64),
    weight=int8(64, 64).t(),
    antiquant_scale=packed(scales(64)),
    antiquant_offset=integers(-9, 9, 64, dtype=torch.int32),
)
# CANN would misread these scales, which are not transposed like the weight.
@weight_quant_case(
    x=randn(4, 80),
    weight=int8(16, 80).t(),
    antiquant_scale=scales(3, 16, dtype=HALF),
    antiquant_offset=randn(3, 16),
    antiquant_group_size=32,
)
@weight_quant_case(
    Options(chips=("A2", "950")),
    x=randn(80, 4).t(),
    weight=int8(16, 80).t(),
    antiquant_scale=scales(1, 16, dtype=HALF),
)
@weight_quant_case(**W8A16, quant_scale=uniform(1, 4, 16), quant_offset=uniform(-30, 30, 16))
@weight_quant_case(
    x=randn(4, 80, dtype=BFLOAT),
    weight=int4(16, 80).t(),
    antiquant_scale=scales(16, 3, dtype=BFLOAT).t(),
    antiquant_offset=randn(16, 3, dtype=BFLOAT).t(),
    bias=scales(1, 16) * 50,
    antiquant_group_size=32,
    inner_precise=1,
)
@weight_quant_case(VENDOR, **W8A16, antiquant_offset=randn(16) * 9, bias=randn(16))
def weight_quant_matmul(
    x,
    weight,
    antiquant_scale,
    antiquant_offset=0,
    quant_scale=None,
    quant_offset=None,
    bias=0,
    antiquant_group_size=0,
    inner_precise=0,
    weight_dtype=None,
):
    def by_row(values):
        grouped = antiquant_group_size and torch.is_tensor(values)
        return spread(values, 0, antiquant_group_size, x.shape[1]) if grouped else values

    weight = unpack(weight, weight_dtype) + by_row(antiquant_offset)
    y = x @ (weight * by_row(scale_of(antiquant_scale))) + bias
    if quant_scale is None:
        return y
    return to_int8(y * quant_scale, packed(quant_scale, quant_offset))


@case("npu_convert_weight_to_int4pack", weight=decode(float4(2, 4, 16), "float4_e2m1").float())
@case("npu_convert_weight_to_int4pack", weight=integers(-8, 8, 16, 4, dtype=torch.int32).t())
def int4pack(weight):
    return Coded(weight.double(), "float4_e2m1" if weight.is_floating_point() else "int4")


BATCHES = {"input": randn(4, 6, 16), "weight": randn(4, 16, 32)}
transpose_case = partial(case, "npu_transpose_batchmatmul")


@transpose_case(**BATCHES, scale=packed(uniform(5, 9, 128), uniform(-9, 9, 128)))
@transpose_case(**BATCHES, batch_split_factor=2)
@transpose_case(
    input=randn(6, 4, 16, dtype=FLOAT),
    weight=randn(4, 32, 16, dtype=FLOAT),
    perm_x1=[1, 0, 2],
    perm_x2=[0, 2, 1],
    perm_y=[1, 0, 2],
)
@transpose_case(VENDOR, **BATCHES)
def transpose_matmul(input, weight, scale=None, batch_split_factor=1, **orders):
    y = torch.einsum("mbk,bnk->mbn" if orders else "bmk,bkn->mbn", input, weight)
    if scale is not None:
        return to_int8(y.flatten(1) * scale_of(scale), scale)[:, None]
    return torch.stack(y.flatten(1).chunk(2, 1)) if batch_split_factor == 2 else y


transposed_quant = partial(case, "npu_transpose_quant_batchmatmul", COARSE_ON_950)


@transposed_quant(
    x1=randn(4, 2, 512, dtype=E4M3),
    x2=randn(2, 512, 128, dtype=E5M2),
    dtype=BFLOAT,
    x1_scale=scales(4),
    x2_scale=scales(128),
)
@transposed_quant(
    x1=hifloat8(4, 2, 16),
    x2=hifloat8(2, 16, 6),
    dtype=HIF8,
    x2_scale=packed(uniform(1, 2, 6)),
    x1_dtype=HIF8,
    x2_dtype=HIF8,
)
def transpose_quant_matmul(x1, x2, dtype, x2_scale, x1_scale=None, x1_dtype=None, x2_dtype=None):
    y = torch.einsum("mbk,bkn->mbn", unpack(x1, x1_dtype), unpack(x2, x2_dtype))
    y = y * scale_of(x2_scale)
    return Coded(y, "hifloat8") if dtype == HIF8 else y * x1_scale[:, None, None]


@transposed_quant(
    x1=randn(4, 2, 128, dtype=E4M3),
    x2=randn(2, 6, 128, dtype=E4M3),
    dtype=HALF,
    x1_scale=powers(4, 2, 2, 2).view(torch.float8_e8m0fnu),
    x2_scale=powers(2, 6, 2, 2).view(torch.float8_e8m0fnu),
    group_sizes=[0, 0, 32],
    perm_x2=[0, 2, 1],
)
def transpose_mx_matmul(x1, x2, x1_scale, x2_scale, **_):
    left = x1 * spread(x1_scale.flatten(2), 2, 32, 128)
    return torch.einsum("mbk,bnk->mbn", left, x2 * spread(x2_scale.flatten(2), 2, 32, 128))


refused = partial(refuses, "npu_quant_matmul")
refused("rows of x1 hold 64 numbers, but the columns of x2 hold 70", **W8A8 | {"x1": int8(4, 64)})
refused("x2Scale is int64.7", **W8A8 | {"scale": scales(7)}, **TO_HALF)
refused("x1Scale is float32.1", **W8A8, pertoken_scale=scales(1), **TO_HALF)
refused("x1Scale.rank > 0", ON_950, **FP8, pertoken_scale=scales(1)[0], **TO_HALF)
refused("not bias when", ON_950, **FP8, pertoken_scale=scales(1), bias=scales(6), **TO_HALF)
refused("out.dtype == i8", **W8A8, offset=scales(130), **TO_HALF)
refused("bias.dtype == i32", **W8A8, bias=randn(130), **TO_HALF)
refused("yScale is int64", **W8A8, y_scale=packed(scales(1, 130)))
refused("group_sizes needs three sizes", **W8A8, group_sizes=[1, 32])
refused("x1 is hifloat8", **W8A8, x1_dtype=HIF8, x2_dtype=HIF8, **TO_HALF)
refused(
    "x2 and scale must both be transposed",
    ON_950,
    **MX_BY_COLUMNS | {"scale": powers(2, 6, 2)},
    x1=float4(4, 96),
    x1_dtype=FP4,
    x2_dtype=FP4,
    **TO_HALF,
)
refuses("npu_trans_quant_param", "roundMode is 2", scale=scales(4), round_mode=2)
refuses("npu_quant_matmul_gelu", "approximate is 'tanh'", **GELU, approximate="tanh")
refuses("npu_weight_quant_batchmatmul", "GroupSize is 48", **W8A16, antiquant_group_size=48)
refuses("npu_weight_quant_batchmatmul", "quantScale when", **W8A16, quant_offset=scales(16))
refuses("npu_convert_weight_to_int4pack", "do not fit in int4", weight=int32(2, 8))
refuses("npu_convert_weight_to_int4pack", "float4_e2m1 lacks", weight=scales(2, 8))
refuses("npu_transpose_batchmatmul", "bias is float16", **BATCHES, bias=randn(32))
refuses("npu_transpose_batchmatmul", "perm_x1 should be", **BATCHES, perm_x1=[1, 1, 2])
refuses("npu_transpose_batchmatmul", "batchSplitFactor is 3", **BATCHES, batch_split_factor=3)
refuses("npu_add_quant_matmul", "x1.strides", ON_950, **SUMMED_HIF8 | {"x1": hifloat8(4, 20)})
