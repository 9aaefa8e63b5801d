"""Cases for the operators that scatter updates into a tensor, such as a KV cache."""

import torch

import torch_npu
from tests.ops.harness import ON_950, VENDOR, case, integers, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded, decode, encode
from tests.ops.quant.cases_quantize import RANGES, bfloat


def both(name, formula, *options, **arguments):
    """Declare the case for both the out-of-place and the in-place operator."""
    case(name, *options, **arguments)(lambda self, **rest: formula(self.clone(), **rest))
    case(f"{name}_", *options, **arguments)(formula)


def scatter_update(self, indices, updates, axis):
    positions = indices.tolist() if indices.ndim == 2 else enumerate(indices.view(-1).tolist())
    for run, (batch, start) in zip(updates.movedim(axis, 1), positions, strict=True):
        self.movedim(axis, 1)[batch, start : start + len(run)] = run
    return self


CACHE = {"self": randn(2, 4, 6, 8), "indices": torch.tensor([4, 1]), "updates": randn(2, 4, 2, 8)}

both("scatter_update", scatter_update, VENDOR, **CACHE, axis=-2)
both(
    "scatter_update",
    scatter_update,
    self=integers(-9, 9, 3, 6, 4).mT,
    indices=torch.tensor([[2, 0], [0, 3]], dtype=torch.int32),
    updates=integers(-9, 9, 2, 4, 3),
    axis=2,
)
both(
    "scatter_update",
    scatter_update,
    self=bfloat(2, 5),
    indices=torch.tensor(3),
    updates=bfloat(1, 1),
    axis=1,
)


def scatter_nd_update(self, indices, updates):
    positions = indices.flatten(0, -2).tolist()
    for position, update in zip(positions, updates.flatten(0, indices.ndim - 2), strict=True):
        if min(position) >= 0:
            self[tuple(position)] = update
    return self


SLOTS = {"self": randn(5, 4, 6), "indices": torch.tensor([[3], [0]]), "updates": randn(2, 4, 6)}

both("npu_scatter_nd_update", scatter_nd_update, VENDOR, **SLOTS)
both("npu_scatter_nd_update", scatter_nd_update, **SLOTS | {"indices": torch.tensor([[-1], [2]])})
both(
    "npu_scatter_nd_update",
    scatter_nd_update,
    self=integers(-9, 9, 4, 3).t(),
    indices=torch.tensor([[[0, 1], [2, 3]], [[1, 1], [0, 0]]], dtype=torch.int32),
    updates=integers(-9, 9, 2, 2),
)
both(
    "npu_scatter_nd_update",
    scatter_nd_update,
    ON_950,
    **SLOTS | {name: SLOTS[name].to(torch.float8_e4m3fn) for name in ("self", "updates")},
)


def quantized(updates, quant_scales, quant_zero_points, dtype):
    zero = 0 if quant_zero_points is None else quant_zero_points.flatten()
    return (updates / quant_scales.flatten() + zero).clamp(*RANGES[dtype])


def quant_scatter(self, indices, updates, quant_scales, quant_zero_points=None, axis=-2):
    codes = quantized(updates, quant_scales, quant_zero_points, torch.int8).round()
    return scatter_update(self, indices, codes, axis)


# Scales that are powers of two make the quotients exact.
QUANTIZED = {
    "self": integers(-9, 9, 2, 4, 6, 32),
    "indices": torch.tensor([4, 1], dtype=torch.int32),
    "updates": randn(2, 4, 2, 32),
    "quant_scales": 2 ** uniform(-7, -3, 32).round(),
}

both(
    "npu_quant_scatter",
    quant_scatter,
    **QUANTIZED,
    quant_zero_points=integers(-9, 9, 32, dtype=torch.int32),
)
both(
    "npu_quant_scatter",
    quant_scatter,
    self=QUANTIZED["self"],
    indices=torch.tensor([[1, 2]]),
    updates=bfloat(1, 2, 6, 32),
    quant_scales=QUANTIZED["quant_scales"].bfloat16().view(1, 1, 32),
    axis=1,
)


@case(
    "npu_quant_scatter",
    ON_950,
    **QUANTIZED | {"self": encode(QUANTIZED["self"], "hifloat8")},
    dst_type=torch_npu.hifloat8,
    round_mode="round",
)
def quant_scatter_hifloat8(self, indices, updates, quant_scales, dst_type, **_):
    values = quantized(updates, quant_scales, None, dst_type)
    return Coded(scatter_update(decode(self, "hifloat8"), indices, values, -2), "hifloat8")


refuses("scatter_update", "0 < along", **CACHE, axis=0)
refuses("scatter_update_", r"updates.shape\[i\] == data.shape\[i\]", **CACHE, axis=1)
refuses("npu_scatter_nd_update", "updates.shape ==", **SLOTS | {"updates": randn(2, 6, 4)})
refuses("npu_quant_scatter", "must be one of update", **QUANTIZED, reduce="add")
refuses("npu_quant_scatter_", "quantAxis", **QUANTIZED, quant_axis=1)
