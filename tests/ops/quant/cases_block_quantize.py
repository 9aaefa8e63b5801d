"""Cases for block-wise and microscaling (MX) quantization."""

import math

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, Options, case, randn, refuses
from tests.ops.narrow_dtypes import TABLES, Coded
from tests.ops.quant.cases_quantize import CODINGS, E1M2, E2M1, RANGES, bfloat, ends, saturated

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def rounded(values, dtype, mode):
    """Round in the given mode. For "rint" the harness allows for the rounding itself."""
    if mode == "rint":
        return saturated(values, dtype)
    steps = torch.tensor(TABLES[CODINGS[dtype]], dtype=torch.float64).unique()
    values = values.clamp(*RANGES[dtype])[..., None]
    if mode == "floor":
        return saturated(steps[(steps <= values).sum(-1) - 1], dtype)
    return saturated(steps[(values * (1 + 1e-12) - steps).abs().argmin(-1)], dtype)


def mx_scaled(x, dtype, axis=-1, block=32, algorithm=0, most=0, least=0):
    """Return the values before rounding, and the scales' e8m0 codes in pairs."""
    largest = RANGES[dtype][1]
    values, codes = [], []
    for part in x.movedim(axis, 0).split(block):
        peak = part.abs().amax(0)
        if algorithm == 0:
            exponent = peak.log2().floor() - math.floor(math.log2(largest))
        else:
            exponent = (peak.clamp(min=least) / (most or largest)).log2().ceil()
        exponent = exponent.clamp(min=-127)
        values.append(part / 2**exponent)
        codes.append(exponent.long() + 127)
    codes += [torch.zeros_like(codes[0])] * (len(codes) % 2)
    pairs = torch.stack([torch.stack(codes[::2]), torch.stack(codes[1::2])], -1)
    return torch.cat(values).movedim(0, axis), pairs.movedim(0, axis % x.ndim)


# These need a 950 and a release after the default one. test_newer_release.py runs them.
AFTER_9_1 = Options(chips=())
MX = "npu_dynamic_mx_quant"


@case(MX, AFTER_9_1, input=randn(4, 64), dst_type=E4M3, scale_alg=1, max_low_bound=9.0)
@case(MX, ON_950, input=torch.zeros(2, 32).half(), dst_type=E5M2, scale_alg=1)
@case(MX, ON_950, input=randn(4, 64, dtype=torch.float32), dst_type=E4M3, scale_alg=1)
@case(MX, ON_950, input=randn(2, 130, 3), axis=1, dst_type=E5M2, block_size=64)
@case(MX, ON_950, input=bfloat(8, 64), scale_alg=2, dst_type_max=9.0)
@case(MX, ON_950, input=bfloat(8, 64), scale_alg=2)
@case(MX, ON_950, input=bfloat(70, 4), axis=0, dst_type=E1M2, round_mode="floor")
@case(MX, ON_950, input=bfloat(8, 64), round_mode="round")
@case(MX, ON_950, input=bfloat(4, 70))
def mx_quant(
    input,
    axis=-1,
    round_mode="rint",
    dst_type=E2M1,
    block_size=32,
    scale_alg=0,
    dst_type_max=0,
    max_low_bound=0,
):
    values, codes = mx_scaled(
        input, dst_type, axis, block_size, scale_alg, dst_type_max, max_low_bound
    )
    return rounded(values, dst_type, round_mode), codes


@case(MX, ON_950, input=torch.tensor([6, 0.25, 0.75, 1.25, 1.75, 2.5, -3.5, -5]).half())
def mx_ties_go_to_even(input):
    return saturated(torch.tensor([6.0, 0, 1, 1, 2, 2, -4, -4]), E2M1), torch.tensor([[127, 0]])


@case(MX, ON_950, input=torch.tensor([[1, math.inf], [math.nan, 1]]).half())
def mx_scale_is_nan_unless_finite(input):
    return torch.zeros(2, 1).long(), torch.tensor([[[255, 0]]] * 2)


def by_groups(x, group_ends, block, quantize, dim):
    """Quantize each group. Its scales start at an offset that earlier groups cannot reach."""
    values, scales = [], None
    for group, (start, end) in enumerate(zip([0, *group_ends], group_ends, strict=False)):
        if end == start:
            continue
        part, found = quantize(x[..., start:end, :])
        values.append(part)
        if scales is None:
            shape = list(found.shape)
            shape[dim] = x.shape[-2] // block + len(group_ends)
            scales = found.new_zeros(shape)
        scales.narrow(dim, start // block + group, found.shape[dim]).copy_(found)
    return torch.cat(values, -2), scales


GROUPS = {"x": bfloat(140, 4), "group_index": ends([5, 5, 75, 140])}
GROUPED_MX = "npu_grouped_dynamic_mx_quant"


@case(GROUPED_MX, AFTER_9_1, **GROUPS, dst_type=E1M2, scale_alg=2, dst_type_max=1.875)
@case(GROUPED_MX, ON_950, **GROUPS, dst_type=E4M3, scale_alg=1)
@case(GROUPED_MX, ON_950, **GROUPS)
@case(GROUPED_MX, AFTER_9_1, **GROUPS, dst_type=E2M1, round_mode="floor")
def grouped_mx_quant(x, group_index, round_mode="rint", dst_type=E5M2, scale_alg=0, dst_type_max=0):
    def quantize(rows):
        return mx_scaled(rows, dst_type, 0, 32, scale_alg, dst_type_max)

    values, codes = by_groups(x, group_index.tolist(), 64, quantize, 0)
    return rounded(values, dst_type, round_mode), codes


def tile_scaled(x, rows, columns, most, min_scale=0):
    peaks = F.max_pool2d(x.abs()[None], (rows, columns), ceil_mode=True)[0]
    scales = (peaks / most).clamp(max=1 / min_scale if min_scale else math.inf)
    row, column = torch.arange(x.shape[-2]) // rows, torch.arange(x.shape[-1]) // columns
    return x / scales[..., row[:, None], column], scales


@case("npu_dynamic_dual_level_mx_quant", ON_950, input=bfloat(2, 580), round_mode="floor")
@case("npu_dynamic_dual_level_mx_quant", ON_950, input=bfloat(2, 70), smooth_scale=bfloat(70))
def dual_level_mx_quant(input, smooth_scale=1, round_mode="rint"):
    between, scales = tile_scaled(input * smooth_scale, 1, 512, 6)
    values, codes = mx_scaled(between.bfloat16().double(), E2M1)
    return rounded(values, E2M1, round_mode), scales, codes


HIFLOAT = {"dst_type": torch_npu.hifloat8, "round_mode": "round"}
TILES = {"row_block_size": 128, "col_block_size": 64}


@case("npu_dynamic_block_quant", ON_950, x=randn(2, 70), **HIFLOAT, dst_type_max=56.0)
@case("npu_dynamic_block_quant", ON_950, x=randn(2, 130, 70), dst_type=E4M3, **TILES)
@case("npu_dynamic_block_quant", x=randn(2, 2, 130), min_scale=70.0)
@case("npu_dynamic_block_quant", x=bfloat(4, 200))
def block_quant(
    x, min_scale=0, dst_type=torch.int8, row_block_size=1, col_block_size=128, dst_type_max=0, **_
):
    most = dst_type_max or RANGES[dst_type][1]
    values, scales = tile_scaled(x, row_block_size, col_block_size, most, min_scale)
    return saturated(values, dst_type), scales


refuses("npu_dynamic_block_quant", "colBlockSize == 128", x=randn(2, 3), col_block_size=1)
refuses(GROUPED_MX, "cann < 9.2", ON_950, **GROUPS, dst_type=E2M1)

GROUPED_BLOCK = "npu_grouped_dynamic_block_quant"
FEW = {"x": randn(2, 6, 70), "group_list": ends([2, 2, 6])}


@case(GROUPED_BLOCK, AFTER_9_1, **FEW, **HIFLOAT, dst_type_max=100.0)
@case(GROUPED_BLOCK, ON_950, x=randn(150, 66), group_list=ends([9, 150]), dst_type=E4M3, **TILES)
@case(GROUPED_BLOCK, ON_950, **FEW, min_scale=3e4)
@case(GROUPED_BLOCK, ON_950, **FEW, **HIFLOAT)
def grouped_block_quant(
    x,
    group_list,
    min_scale=0,
    dst_type=E5M2,
    row_block_size=1,
    col_block_size=128,
    dst_type_max=0,
    **_,
):
    def quantize(rows):
        most = dst_type_max or RANGES[dst_type][1]
        return tile_scaled(rows, row_block_size, col_block_size, most, min_scale)

    values, scales = by_groups(x, group_list.tolist(), row_block_size, quantize, -2)
    return saturated(values, dst_type), scales


@case(
    GROUPED_BLOCK,
    ON_950,
    x=torch.tensor([[32768, 1.03125, 17, -17, 0.1328125]]).bfloat16(),
    group_list=ends([1]),
    **HIFLOAT | {"round_mode": "hybrid"},
)
def hybrid_rounding(x, **_):
    """From 16 on, it rounds away from zero at a threshold in the low 14 bits (zero here)."""
    values = torch.tensor([[32768, 1, 20, -20, 0.140625]])
    return Coded(values, "hifloat8"), torch.tensor([[1.0], [0.0]])


def rotated(x, rotation):
    blocks = rotation.expand(x.shape[-1] // rotation.shape[-1], -1, -1)
    return x @ torch.block_diag(*blocks)


ROTATED = {"x": randn(4, 128), "rotation": randn(32, 32)}


@case("npu_rotate_quant", **ROTATED, dst_dtype=torch.quint4x2)
@case("npu_rotate_quant", **ROTATED)
def rotate_quant(x, rotation, dst_dtype=torch.int8):
    y = rotated(x, rotation)
    scales = y.abs().amax(-1) / RANGES[dst_dtype][1]
    return saturated(y / scales[:, None], dst_dtype), scales


@case("npu_rotate_quant", ON_950, **ROTATED, dst_dtype=E2M1, scale_alg=2, dst_type_max=7.0)
@case("npu_rotate_quant", ON_950, **ROTATED, dst_dtype=E2M1, round_mode="floor")
@case(
    "npu_rotate_quant",
    ON_950,
    x=bfloat(2, 2, 96),
    rotation=bfloat(3, 32, 32),
    alpha=torch.tensor([0.5]).bfloat16(),
    dst_dtype=E4M3,
)
def rotate_mx_quant(
    x, rotation, dst_dtype, alpha=1, round_mode="rint", scale_alg=0, dst_type_max=0
):
    blocks = rotated(x, rotation).bfloat16().double().unflatten(-1, (-1, 32))
    limit = blocks.abs().amax(-1, keepdim=True) * alpha
    y = blocks.clamp(-limit, limit).flatten(-2)
    values, codes = mx_scaled(y, dst_dtype, algorithm=scale_alg, most=dst_type_max)
    return rounded(values, dst_dtype, round_mode), Coded(2 ** (codes.double() - 127), "e8m0")


refuses(MX, "DynamicMxQuant", input=randn(2, 32))
refuses(MX, "block_size is 0", input=randn(2, 32), block_size=0)
refuses(MX, "packed by 2", ON_950, input=randn(2, 33))
refuses(MX, "roundMode", ON_950, input=randn(2, 32), dst_type=E4M3, round_mode="floor")
refuses(MX, "has no aclnnDynamicMxQuantV3", ON_950, input=randn(2, 32), max_low_bound=1.0)
refuses(GROUPED_BLOCK, "groupListType == 0", ON_950, **FEW, group_list_type=1)
refuses("npu_dynamic_block_quant", "rowBlockSize == 1", x=randn(2, 8), row_block_size=128)
refuses("npu_rotate_quant", "not trans", **ROTATED, transpose_y=True)
refuses("npu_rotate_quant", "alpha", **ROTATED, alpha=bfloat(1))
