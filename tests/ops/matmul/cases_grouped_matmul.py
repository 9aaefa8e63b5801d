"""Cases for npu_grouped_matmul, and helpers that the other matmul cases share."""

from functools import partial

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, VENDOR, Options, case, integers, randn, refuses, uniform
from tests.ops.narrow_dtypes import decode, encode

bfloat = partial(randn, dtype=torch.bfloat16)
single = partial(randn, dtype=torch.float32)
fp8 = partial(randn, dtype=torch.float8_e4m3fn)
int8 = partial(integers, -128, 128)
int32 = partial(integers, -9000, 9000, dtype=torch.int32)
small = partial(uniform, 1e-3, 3e-3)
powers = partial(integers, 125, 130, dtype=torch.uint8)
E8M0, FP4 = torch_npu.float8_e8m0fnu, torch_npu.float4_e2m1fn_x2
HALF = Options(tolerance=4e-3)
ACTIVATIONS = {
    0: lambda y: y,
    1: F.relu,
    2: partial(F.gelu, approximate="tanh"),
    4: lambda y: y / (1 + (-1.702 * y).exp()),
    5: F.silu,
}


def int4(*shape):
    return encode(integers(-8, 8, *shape), "int4")


def fp4(*shape):
    return encode(2 * randn(*shape), "float4_e2m1")


def packed(scale, offset=0):
    """Pack scales and offsets into CANN's 64-bit words, which keep 19 bits of each scale."""
    return scale.half().float().view(torch.int32).long() + (offset % 512 << 37)


def unpack(tensor, dtype=None):
    if tensor.dtype == torch.int64:
        return (tensor % 2**32).int().view(torch.float32).double()
    if tensor.dtype not in (torch.int32, torch.uint8):
        return tensor.double()
    name = {None: "int4", FP4: "float4_e2m1", torch_npu.hifloat8: "hifloat8"}[dtype]
    return decode(tensor, name) if tensor.stride(-1) == 1 else decode(tensor.mT, name).mT


def spread(scale, size, dim, block=None):
    return scale.repeat_interleave(block or size // scale.shape[dim], dim).narrow(dim, 0, size)


def mx_rows(x, scale):
    return x * spread(decode(scale, "e8m0").flatten(1), x.shape[1], 1, 32)


def mx_columns(weight, scale):
    return mx_rows(weight.T, scale.transpose(0, 1)).T


def spans(group_list, list_type):
    """Yield the index and the slice of each group."""
    listed = torch.as_tensor(group_list).tolist()
    start = 0
    for index, value in listed if list_type == 2 else enumerate(listed):
        end = value if list_type == 0 else start + value
        yield index, slice(start, end)
        start = end


def by_groups(matmul, rows, group_list, list_type):
    """Concatenate each group's matmul. Rows outside all groups are NaN, so not compared."""
    y = torch.cat([matmul(*span) for span in spans(group_list, list_type)])
    return F.pad(y, (0, 0, 0, rows - len(y)), value=torch.nan)


def pick(tensors, index, weight):
    return tensors[0][index] if weight[0].ndim == 3 else tensors[index]


def along_m(group_list, list_type=1, **others):
    listed = {"group_list": torch.tensor(group_list), "group_list_type": list_type}
    return listed | {"group_type": 0, "split_item": 2} | others


def along_k(group_list, list_type=1, **others):
    return along_m(group_list, list_type, group_type=2, split_item=3, **others)


gmm = partial(case, "npu_grouped_matmul")
by_list = partial(case, "npu_grouped_matmul.List")
SIZES = [3, 0, 5]
STACK = {"x": [randn(8, 16)], "weight": [randn(3, 16, 12)]}
PAIR = {"x": [randn(3, 8), randn(5, 6)], "weight": [randn(8, 4), randn(6, 4)]}


@gmm(**along_m([3, 3, 6], 0), x=[single(16, 8).T], weight=[single(3, 16, 12)])
@gmm(**along_m([0, 0, 0]), **STACK, tuning_config=[4])
@gmm(**along_m(SIZES), x=STACK["x"], weight=list(randn(3, 16, 6)), bias=list(randn(3, 6)))
@gmm(
    VENDOR, **along_m(SIZES), x=[bfloat(8, 16)], weight=[bfloat(3, 12, 16).mT], bias=[single(3, 12)]
)
@by_list(x=STACK["x"], weight=list(randn(2, 16, 6)), group_list=[3, 8], split_item=3)
@by_list(**STACK, bias=[randn(3, 12)], group_list=[3, 3, 8], split_item=2, group_type=0)
@gmm(VENDOR, **along_m([3, 3, 8], 0), **STACK)
def rows_in_groups(x, weight, group_list, bias=None, group_list_type=0, **_):
    def matmul(i, rows):
        return x[0][rows] @ pick(weight, i, weight) + (pick(bias, i, weight) if bias else 0)

    return by_groups(matmul, len(x[0]), group_list, group_list_type)


@gmm(x=[randn(2, 3, 8), randn(1, 5, 6)], weight=[randn(8, 4), randn(6, 10)], group_type=-1)
@gmm(**PAIR, group_type=0, split_item=2)
@gmm(**PAIR, **along_m([3, 5]))
@by_list(**PAIR, group_list=[3, 8], split_item=2)
@by_list(**PAIR)
@gmm(VENDOR, **PAIR, bias=[randn(4), randn(4)], group_type=-1, split_item=1)
def separate(x, weight, bias=(0, 0), split_item=0, **_):
    y = [a @ b + c for a, b, c in zip(x, weight, bias, strict=True)]
    return y if split_item < 2 else torch.cat(y)


@by_list(x=[randn(8, 16)], weight=[randn(16, 4), randn(16, 6)], group_list=[3, 8], split_item=1)
def separate_results(x, weight, **_):
    return x[0][:3] @ weight[0], x[0][3:] @ weight[1]


@gmm(**along_k([2, 2, 7], 0), x=[single(6, 8)], weight=[single(4, 8).T])
@gmm(**along_k([0, 0]), x=[randn(0, 6).T], weight=[randn(0, 4)])
@gmm(VENDOR, **along_k(SIZES), x=[bfloat(8, 6).T], weight=[bfloat(8, 4)])
def gradient_of_weights(x, weight, group_list, group_list_type, **_):
    return torch.stack([x[0][:, k] @ weight[0][k] for _, k in spans(group_list, group_list_type)])


@gmm(x=[randn(8, 6).T], weight=[randn(3, 4), randn(5, 2)], group_type=2)
def separate_gradients(x, weight, **_):
    return x[0][:, :3] @ weight[0], x[0][:, 3:] @ weight[1]


INT8 = {"x": [int8(8, 32)], "weight": [int8(3, 32, 16)]}
SCALED = along_m(SIZES) | INT8 | {"scale": [small(3, 16)], "output_dtype": torch.half}
DYNAMIC = SCALED | {"per_token_scale": [uniform(0.01, 0.03, 8)]}
TO_INT8 = INT8 | {"scale": [packed(small(3, 16), -5)], "bias": [int32(3, 16)]}


@gmm(
    **along_m(SIZES),
    x=[int8(8, 2048)],
    weight=[int8(3, 2048, 4)],
    bias=[int32(3, 4)],
    output_dtype=torch.int32,
)
def exact(x, weight, bias, **_):
    groups = spans(SIZES, 1)
    return torch.cat([x[0][rows].long() @ weight[0][i].long() + bias[0][i] for i, rows in groups])


@gmm(**along_m(SIZES), **TO_INT8)
@by_list(**TO_INT8, group_list=[3, 3, 8], split_item=3)
@gmm(HALF, **SCALED | along_m([[2, 5], [0, 3], [1, 0]], 2), bias=[int32(3, 16)])
@gmm(HALF, **SCALED | {"weight": list(int8(3, 32, 16)), "scale": list(small(3, 16))})
@gmm(**DYNAMIC | {"output_dtype": torch.bfloat16}, bias=[bfloat(3, 16)])
@gmm(**DYNAMIC | {"output_dtype": torch.bfloat16, "scale": [small(3, 16).bfloat16()]})
@gmm(HALF, **DYNAMIC, act_type=1)
@gmm(HALF, **DYNAMIC, act_type=2)
@gmm(HALF, **DYNAMIC, act_type=4)
@gmm(HALF, **DYNAMIC, act_type=5, bias=[int32(3, 16)])
@gmm(ON_950, **DYNAMIC | {"scale": [small(3)]}, bias=[randn(3, 16)])
def int8_by_int8(x, weight, scale, group_list, group_list_type=0, bias=None, **others):
    def matmul(i, rows):
        y = x[0][rows].double() @ pick(weight, i, weight).double()
        early = bias and not bias[0].is_floating_point()
        y = (y + (bias[0][i] if early else 0)) * unpack(pick(scale, i, weight))
        if "per_token_scale" in others:
            y = y * others["per_token_scale"][0][rows, None]
        y = ACTIVATIONS[others.get("act_type", 0)](y + (bias[0][i] if bias and not early else 0))
        return y if "output_dtype" in others else (y - 5).clamp(-128, 127)

    return by_groups(matmul, len(x[0]), group_list, group_list_type)


def weight_only(*shape, make=randn):
    return {"antiquant_scale": [make(*shape)], "antiquant_offset": [make(*shape)]}


@gmm(
    **along_m(SIZES),
    x=[randn(8, 32)],
    weight=[int8(3, 32, 16)],
    bias=[99 * randn(3, 16)],
    **weight_only(3, 16),
)
@gmm(
    **along_m(SIZES),
    x=[bfloat(8, 32)],
    weight=[int4(3, 32, 16)],
    **weight_only(3, 4, 16, make=bfloat),
)
@gmm(**along_m(SIZES), x=[randn(8, 32)], weight=[int4(3, 16, 32).mT], **weight_only(3, 16))
@by_list(x=[randn(8, 32)], weight=[int8(32, 16)], group_list=[8], **weight_only(16))
@gmm(
    ON_950,
    **along_m(SIZES),
    x=[randn(8, 32)],
    weight=[fp8(3, 16, 32).mT],
    antiquant_scale=[randn(3, 16)],
)
def quantized_weights(
    x, weight, antiquant_scale, group_list, antiquant_offset=None, bias=None, **_
):
    def matmul(i, rows):
        def full(values):
            return spread(pick(values, i, weight).view(-1, 16), 32, 0)

        w = unpack(pick(weight, i, weight)) + (full(antiquant_offset) if antiquant_offset else 0)
        return x[0][rows] @ (w * full(antiquant_scale)) + (bias[0][i] if bias else 0)

    return by_groups(matmul, 8, group_list, 1)


def int4_weights(experts, k, n, groups):
    """Return int4 weights, their scales, and the bias that makes the card's matmul exact."""
    weight, scale = int4(experts, k, n), packed(small(experts, groups, n))
    return weight, scale, 8 * (unpack(weight) * spread(unpack(scale), k, 1)).sum(1).float()


def int8_by_int4(groups):
    weight, scale, bias = int4_weights(3, 512, 16, groups)
    return {"x": [int8(8, 512)], "weight": [weight], "scale": [scale], "bias": [bias]}


ROWS = along_m(SIZES, per_token_scale=[uniform(1, 2, 8, 1)], output_dtype=torch.half)


@gmm(HALF, **ROWS, **int8_by_int4(2))
@gmm(HALF, **ROWS, **int8_by_int4(1), offset=[small(3, 1, 16)])
@gmm(HALF, **ROWS, x=[int4(8, 32)], weight=[int4(3, 32, 16)], scale=[packed(small(3, 16))])
@gmm(HALF, **ROWS, x=[int4(8, 32)], weight=[int4(3, 32, 16)], scale=[packed(small(3, 2, 16))])
def by_int4(x, weight, scale, per_token_scale, offset=None, **_):
    def matmul(i, rows):
        w = unpack(weight[0][i])
        w = w * spread(unpack(scale[0][i]).view(-1, 16), len(w), 0) + (
            offset[0][i] if offset else 0
        )
        return unpack(x[0])[rows] @ w * per_token_scale[0][rows]

    return by_groups(matmul, 8, SIZES, 1)


fp8_gmm = partial(gmm, ON_950, output_dtype=torch.float32)
FP8 = along_m(SIZES, x=[fp8(8, 160)], weight=[fp8(3, 160, 192)])
HIF8 = {
    "x": [encode(randn(8, 160), "hifloat8")],
    "weight": [encode(randn(3, 160, 4), "hifloat8")],
    "x_dtype": torch_npu.hifloat8,
    "weight_dtype": torch_npu.hifloat8,
}


@fp8_gmm(**FP8, scale=[packed(small(3, 192))])
@fp8_gmm(**FP8, scale=[small(3, 192)], per_token_scale=[small(8)])
@fp8_gmm(**FP8, scale=[small(3, 2, 2)], per_token_scale=[small(8, 2)])
@fp8_gmm(**FP8 | HIF8, scale=[small(3, 1)], per_token_scale=[small(3, 1)])
def narrow_floats(x, weight, scale, per_token_scale=None, x_dtype=None, **_):
    def matmul(i, rows):
        left, right = unpack(x[0], x_dtype)[rows], unpack(weight[0][i], x_dtype)
        if scale[0].ndim == 3:
            blocks = spread(spread(scale[0][i], 160, 0, 128), 192, 1, 128)
            return left * spread(per_token_scale[0][rows], 160, 1, 128) @ (right * blocks)
        if per_token_scale:
            left = left * (per_token_scale[0][i] if x_dtype else per_token_scale[0][rows, None])
        return left @ right * unpack(scale[0][i])

    return by_groups(matmul, 8, SIZES, 1)


MX = along_m(SIZES, per_token_scale=[powers(8, 2, 2)], per_token_scale_dtype=E8M0)
MX_SCALE = {"scale": [powers(3, 2, 6, 2)], "scale_dtype": E8M0}
MX_FP4 = {"weight": [fp4(3, 6, 96).mT], "weight_dtype": FP4}


@fp8_gmm(**MX, **MX_SCALE, x=[fp8(8, 96)], weight=[fp8(3, 96, 6)])
@fp8_gmm(**MX, **MX_SCALE, **MX_FP4, x=[fp4(8, 96)], x_dtype=FP4, bias=[single(3, 6)])
@fp8_gmm(**MX, **MX_FP4, x=[fp8(8, 96)], antiquant_scale=MX_SCALE["scale"])
@gmm(
    ON_950,
    **along_m(SIZES),
    x=[randn(8, 96)],
    weight=[fp4(3, 96, 8)],
    weight_dtype=FP4,
    antiquant_scale=[powers(3, 3, 8)],
)
def microscaled(x, weight, scale=None, antiquant_scale=None, per_token_scale=None, bias=None, **_):
    left = mx_rows(unpack(x[0], FP4), per_token_scale[0]) if per_token_scale else x[0]

    def matmul(i, rows):
        right = mx_columns(unpack(weight[0][i], FP4), (scale or antiquant_scale)[0][i])
        return left[rows] @ right + (bias[0][i] if bias else 0)

    return by_groups(matmul, 8, SIZES, 1)


LONG_K = along_k([70, 0, 130], x=[fp8(200, 6).T], weight=[fp8(200, 4)])


@fp8_gmm(**LONG_K, scale=[small(3, 4)], per_token_scale=[small(3, 6)])
@fp8_gmm(**LONG_K, scale=[small(4, 1)], per_token_scale=[small(4, 6).T])
@fp8_gmm(
    **LONG_K,
    scale=[powers(6, 4, 2)],
    per_token_scale=[powers(6, 6, 2).transpose(0, 1)],
    scale_dtype=E8M0,
    per_token_scale_dtype=E8M0,
)
def quantized_gradient(x, weight, scale, per_token_scale, group_list, **_):
    def matmul(i, k):
        left, right, rows, columns = x[0][:, k], weight[0][k], per_token_scale[0], scale[0]
        if len(columns) == 3:
            return left @ right * rows[i, :, None] * columns[i]
        if columns.ndim == 3:
            first = k.start // 64 + i
            return mx_rows(left, rows[:, first:]) @ mx_columns(right, columns[first:])
        first = k.start // 128 + i
        return left * spread(rows[:, first:] * columns[first:].T, len(right), 1, 128) @ right

    return torch.stack([matmul(*span) for span in spans(group_list, 1)])


refused = partial(refuses, "npu_grouped_matmul")
refused("passing group_type", **STACK)
refused("as long as weight", **along_m(SIZES, split_item=0), x=STACK["x"], weight=PAIR["weight"])
refused("E == weight.shape", **along_m([3, 5]), **STACK)
refused("cannot be multiplied", x=PAIR["x"], weight=[randn(8, 4), randn(8, 4)], group_type=-1)
refused("does not fit the weight", **PAIR, bias=[randn(4), randn(1)], group_type=-1)
refused("holds both", x=PAIR["x"], weight=[randn(8, 4), single(6, 4)], group_type=-1)
refused(
    "bias.dtype",
    **along_m(SIZES),
    x=[bfloat(8, 16)],
    weight=[bfloat(3, 16, 4)],
    bias=[bfloat(3, 4)],
)
refused("actType", **along_m(SIZES), **STACK, act_type=1)
refused("actType", **DYNAMIC, act_type=3)
refused("activation_input", **along_m(SIZES), **STACK, activation_input=[randn(8, 12)])
refused("groupListType == 1", **ROWS | along_m([3, 3, 8], 0), **int8_by_int4(2))
refused("takes", **FP8, scale=[small(3, 192)], output_dtype=torch.half)
refuses("npu_grouped_matmul.List", "decrease", **STACK, group_list=[5, 3, 8], split_item=2)
refuses(
    "npu_grouped_matmul.List",
    "group_list_type",
    **STACK,
    group_list=[1, 3, 4],
    split_item=2,
    group_list_type=1,
)
