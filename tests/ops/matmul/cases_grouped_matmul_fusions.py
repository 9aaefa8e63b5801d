"""Cases for the grouped matmuls that are fused with MoE routing or with SwiGLU."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.ops.harness import ON_950, Options, case, refuses, uniform
from tests.ops.matmul.cases_grouped_matmul import (
    E8M0,
    SIZES,
    bfloat,
    by_groups,
    fp8,
    int4,
    int4_weights,
    int8,
    int32,
    mx_columns,
    mx_rows,
    packed,
    powers,
    single,
    small,
    spans,
    spread,
    unpack,
)
from tests.ops.narrow_dtypes import Coded

finalize = partial(case, "npu_grouped_matmul_finalize_routing")
ROUTED = {
    "group_list": torch.tensor(SIZES),
    "row_index": torch.tensor([0, 3, 1, 0, 2, 3, 5, 1]),
    "logit": uniform(0, 1, 8),
    "pertoken_scale": uniform(0.01, 0.03, 8),
}
ROUTED_INT8 = ROUTED | {"x": int8(8, 32), "w": int8(3, 32, 512), "scale": small(3, 512)}
ROUTED_INT4 = ROUTED | dict(zip(("w", "scale", "bias"), int4_weights(3, 192, 72, 1), strict=True))


@finalize(
    **ROUTED_INT8 | {"group_list": torch.tensor([3, 3, 7]), "pertoken_scale": None},
    group_list_type=0,
)
@finalize(**ROUTED_INT4, x=int8(8, 192), offset=small(3, 1, 72), output_bs=6, tuning_config=[2])
@finalize(
    ON_950,
    **ROUTED | {"pertoken_scale": powers(8, 2, 2)},
    x=fp8(8, 96),
    w=fp8(3, 96, 6),
    scale=powers(3, 2, 6, 2),
    bias=single(3, 6),
    scale_dtype=E8M0,
    pertoken_scale_dtype=E8M0,
)
@finalize(
    **ROUTED_INT8,
    output_bs=6,
    shared_input=bfloat(2, 512),
    shared_input_weight=0.5,
    shared_input_offset=3,
)
def finalize_routing(x, w, group_list, scale, pertoken_scale, logit, row_index, **others):
    weights = unpack(w)
    out = torch.zeros(others.get("output_bs", 8), weights.shape[-1], dtype=torch.float64)
    for i, rows in spans(group_list, others.get("group_list_type", 1)):
        if "scale_dtype" in others:
            y = mx_rows(x, pertoken_scale) @ mx_columns(weights[i], scale[i]) + others["bias"][i]
        else:
            y = x.double() @ (weights[i] * unpack(scale[i]) + others.get("offset", [0] * 3)[i])
            y = y if pertoken_scale is None else y * pertoken_scale[:, None]
        out.index_add_(0, row_index[rows], (y * logit[:, None])[rows])
    if "shared_input" in others:
        out[3:5] += 0.5 * others["shared_input"]
    return out


refused = partial(refuses, "npu_grouped_matmul_finalize_routing")
refused("N >= 256", **ROUTED, x=int8(8, 32), w=int8(3, 32, 64), scale=small(3, 64))
refused("sharedInputOffset", **ROUTED_INT8, shared_input=bfloat(2, 512), shared_input_offset=7)

swiglu = partial(case, "npu_grouped_matmul_swiglu_quant_v2")
COARSE = Options(tolerance=2e-2)  # an intermediate result is in bfloat16
COARSE_950 = Options(tolerance=2e-2, chips=("950",))
GATED = {"x_scale": uniform(0.01, 0.03, 8), "group_list": torch.tensor([3, 3, 8])}
GATED_INT8 = GATED | {"x": int8(8, 32), "weight": [int8(3, 32, 64)], "weight_scale": [small(3, 64)]}


def gated_int4(groups):
    weight, scale, bias = int4_weights(3, 512, 64, groups)
    lists = {"weight": [weight], "weight_scale": [scale.squeeze(1)], "weight_assist_matrix": [bias]}
    return GATED | lists | {"x": int8(8, 512)}


@swiglu(**GATED_INT8 | {"weight": [int8(3, 2, 2, 16, 32)]})
@swiglu(
    **GATED_INT8 | {"group_list": torch.tensor([3, 0, 4])},
    group_list_type=1,
    dequant_dtype=torch.float32,
)
@swiglu(COARSE, **gated_int4(1))
@swiglu(COARSE, **gated_int4(2), dequant_mode=1)
@swiglu(
    COARSE,
    **GATED,
    x=int4(8, 32),
    weight=[int4(3, 32, 64)],
    weight_scale=[uniform(1, 2, 3, 64)],
    smooth_scale=uniform(1, 2, 3, 32),
)
@swiglu(
    COARSE,
    **GATED,
    x=int4(8, 32),
    weight=[int4(3, 32, 64)],
    weight_scale=[packed(uniform(1, 2, 3, 64))],
    smooth_scale=uniform(1, 2, 3),
)
@swiglu(
    COARSE_950,
    **GATED,
    x=fp8(8, 32),
    weight=[fp8(3, 32, 64)],
    weight_scale=[bfloat(3, 64)],
    quant_dtype=torch.float8_e4m3fn,
    dequant_dtype=torch.bfloat16,
)
@swiglu(**GATED_INT8)
def swiglu_quant(x, weight, weight_scale, x_scale, group_list, smooth_scale=None, **others):
    def matmul(i, rows):
        w = unpack(weight[0][i])
        if w.ndim == 4:
            w = torch.cat([strip.flatten(0, 1) for strip in w], 1)
        w = w * spread(unpack(weight_scale[0][i]).view(-1, 64), len(w), 0)
        gate, up = (unpack(x)[rows] @ w * x_scale[rows, None]).chunk(2, 1)
        return F.silu(gate) * up * (1 if smooth_scale is None else smooth_scale[i])

    y = by_groups(matmul, 8, group_list, others.get("group_list_type", 0))
    scale = y.abs().amax(1) / (448 if "quant_dtype" in others else 127)
    return y / scale[:, None], scale


GATED_MX = {
    "x": fp8(4, 64),
    "weight": [fp8(2, 64, 128)],
    "weight_scale": [powers(2, 1, 128, 2)],
    "x_scale": powers(4, 1, 2),
    "group_list": torch.tensor([1, 4]),
    "dequant_mode": 2,
    "quant_mode": 2,
    "weight_scale_dtype": E8M0,
    "x_scale_dtype": E8M0,
}


@swiglu(COARSE_950, **GATED_MX, quant_dtype=torch.float8_e4m3fn)
def swiglu_mx_quant(x, weight, weight_scale, x_scale, group_list, **_):
    def matmul(i, rows):
        y = mx_rows(x, x_scale)[rows] @ mx_columns(weight[0][i], weight_scale[0][i])
        return F.silu(y[:, :64]) * y[:, 64:]

    blocks = by_groups(matmul, 4, group_list, 0).bfloat16().double().view(4, 1, 2, 32)
    scale = 2 ** (blocks.abs().amax(-1).log2().floor() - 8)
    return (blocks / scale[..., None]).flatten(1).clamp(-448, 448), Coded(scale, "e8m0")


refused = partial(refuses, "npu_grouped_matmul_swiglu_quant_v2")
refused("argument bias", **GATED_INT8, bias=int32(3, 64))
refused("quant_mode", **GATED_INT8, quant_mode=1)
