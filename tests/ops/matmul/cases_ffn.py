"""Cases for npu_ffn, the fused feed-forward layer."""

from functools import partial

import torch
import torch.nn.functional as F

from tests.ops.harness import Options, case, randn, refuses, uniform
from tests.ops.matmul.cases_grouped_matmul import (
    ACTIVATIONS,
    bfloat,
    int8,
    int32,
    packed,
    single,
    small,
    spans,
    spread,
    unpack,
)

ffn = partial(case, "npu_ffn")
PLAIN = {"x": randn(2, 4, 16), "weight1": randn(16, 24), "weight2": randn(24, 16)}
GATED = PLAIN | {"weight2": randn(12, 16), "bias1": randn(24), "inner_precise": 1}
EXPERTS = {"x": bfloat(8, 16), "weight1": bfloat(3, 16, 24), "weight2": bfloat(3, 24, 16)}
ROUNDED = Options(tolerance=3e-2)  # the hidden activations are rounded to int8
FUNCTIONS = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu, "fastgelu": ACTIVATIONS[4]}
GATES = {"reglu": F.relu, "geglu": F.gelu, "swiglu": F.silu}


def int8_layers(*experts, convert):
    return {
        "x": int8(8, 16),
        "weight1": int8(*experts, 16, 24),
        "weight2": int8(*experts, 24, 16),
        "bias1": int32(*experts, 24),
        "bias2": int32(*experts, 16),
        "deq_scale1": convert(small(*experts, 24)),
        "deq_scale2": convert(small(*experts, 16)),
    }


def weight_only(first, second):
    layers = {"x": randn(8, 16), "weight1": int8(16, 24), "weight2": int8(24, 16)}
    for layer, shape in (("1", first), ("2", second)):
        layers["antiquant_scale" + layer] = small(*shape).half()
        layers["antiquant_offset" + layer] = 20 * randn(*shape)
    return layers


@ffn(**PLAIN, activation="gelu", bias1=randn(24), bias2=randn(16))
@ffn(**PLAIN, activation="fastgelu", inner_precise=1)
@ffn(**GATED, activation="swiglu")
@ffn(**GATED, activation="geglu")
@ffn(**GATED, activation="reglu")
@ffn(**EXPERTS, activation="relu", expert_tokens=[3, 0, 5], bias1=single(3, 24))
@ffn(**EXPERTS, activation="silu", expert_tokens_index=[0, 3, 8], bias2=single(3, 16))
@ffn(**weight_only((24,), (16,)), activation="relu")
@ffn(
    ROUNDED,
    **int8_layers(convert=packed),
    activation="gelu",
    scale=uniform(1, 2, 24),
    offset=uniform(-9, -5, 1),
)
@ffn(
    **int8_layers(2, convert=torch.Tensor.bfloat16),
    activation="relu",
    expert_tokens=[3, 5],
    scale=uniform(1, 2, 2),
    offset=uniform(-9, -5, 2),
    output_dtype=torch.bfloat16,
)
@ffn(**PLAIN, activation="silu")
def feed_forward(x, activation, expert_tokens=None, expert_tokens_index=None, **others):
    def expert(i, x):
        def own(name, if_absent=0):
            return others[name][i].double() if name in others else if_absent

        def linear(x, layer):
            weight = own("weight" + layer)
            if "antiquant_scale1" in others:
                offset, scale = (
                    spread(own(name + layer).view(-1, weight.shape[1]), len(weight), 0)
                    for name in ("antiquant_offset", "antiquant_scale")
                )
                weight = (weight + offset) * scale
            y = x @ weight + own("bias" + layer)
            return y * unpack(others["deq_scale" + layer][i]) if "scale" in others else y

        hidden = linear(x.double(), "1")
        if activation in GATES:
            hidden = hidden[..., :12] * GATES[activation](hidden[..., 12:])
        else:
            hidden = FUNCTIONS[activation](hidden)
        if "scale" in others:
            hidden = (hidden * own("scale") + own("offset")).round().clamp(-128, 127)
        return linear(hidden, "2")

    if not expert_tokens and not expert_tokens_index:
        return expert(..., x)
    groups = spans(expert_tokens or expert_tokens_index, 1 if expert_tokens else 0)
    return torch.cat([expert(i, x[rows]) for i, rows in groups])


refuses("npu_ffn", "weight1.dtype == i4", **weight_only((2, 24), (3, 16)), activation="silu")
refuses("npu_ffn", "activation", **PLAIN, activation="tanh")
refuses("npu_ffn", "innerPrecise == 1", **GATED | {"inner_precise": 0}, activation="swiglu")
refuses("npu_ffn", "do not divide up", **EXPERTS, activation="relu", expert_tokens=[3, 0, 4])
refuses(
    "npu_ffn",
    "antiquantScale1",
    **PLAIN | {"weight1": int8(16, 24), "weight2": int8(24, 16)},
    activation="relu",
)
