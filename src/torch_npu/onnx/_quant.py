"""Formulas of quantization to 8-bit integers, and of matmuls on its results."""

import torch
from torch import Tensor

from torch_npu.onnx._formulas import formula, named_dtype, require


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    limits = torch.iinfo(dtype)
    wide = x.double() if dtype == torch.int32 else x  # float32 cannot hold that limit.
    return wide.round().clamp(limits.min, limits.max).to(dtype)


def _require_plain(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        is_plain = tensor is None or (tensor.is_floating_point() and tensor.itemsize > 1)
        require(is_plain, f"a packed or 8-bit {name}")


def _require_int8(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        require(tensor.dtype == torch.int8, f"{name} in {tensor.dtype}")


@formula("npu_quantize")
def quantize(
    x: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> Tensor:
    result = named_dtype("dtype", dtype, torch.int8)
    require(div_mode or result == torch.int8, "this dtype")
    later_dims = x.ndim - 1 - (axis if div_mode else min(axis, -1)) % x.ndim

    def along(vector: Tensor) -> Tensor:
        return vector.float().reshape(-1, *[1] * later_dims)

    scaled = x.float() / along(scales) if div_mode else x.float() * along(scales)
    return _rounded(scaled if zero_points is None else scaled + along(zero_points), result)


@formula("npu_anti_quant")
def anti_quant(
    x: Tensor, scale: Tensor, offset: Tensor | None, dst_dtype: int | None, src_dtype: int | None
) -> Tensor:
    _require_int8(x=x)
    require(named_dtype("src_dtype", src_dtype, torch.int8) == torch.int8, "this src_dtype")
    shifted = x.float() if offset is None else x.float() + offset.float()
    return (shifted * scale.float()).to(named_dtype("dst_dtype", dst_dtype, torch.float16))


def _smoothed(x: Tensor, smooth_scales: Tensor | None, dst_type: int | None) -> Tensor:
    require(named_dtype("dst_type", dst_type, torch.int8) == torch.int8, "this dst_type")
    return x.float() if smooth_scales is None else x.float() * smooth_scales.float()


@formula("npu_dynamic_quant", input="x")
def dynamic_quant(
    x: Tensor, smooth_scales: Tensor | None, dst_type: int | None
) -> tuple[Tensor, Tensor]:
    wide = _smoothed(x, smooth_scales, dst_type)
    scale = wide.abs().amax(-1, True) / 127
    return _rounded(wide / scale.masked_fill(scale == 0, 1), torch.int8), scale[..., 0]


@formula("npu_dynamic_quant_asymmetric", input="x")
def dynamic_quant_asymmetric(
    x: Tensor, smooth_scales: Tensor | None, dst_type: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    wide = _smoothed(x, smooth_scales, dst_type)
    top = wide.amax(-1, True)
    scale = (top - wide.amin(-1, True)) / 255
    divisor = scale.masked_fill(scale == 0, 1)
    offset = 127 - top / divisor
    return _rounded(wide / divisor + offset, torch.int8), scale[..., 0], offset[..., 0]


def _as_packed(scale: Tensor) -> Tensor:
    """Truncate a float32 scale to the 10 bits of mantissa that the cube unit takes."""
    step = 2 ** (scale.abs().clamp(min=1e-30).log2().floor() - 10)
    return (scale.abs() / step).floor() * step * scale.sign()


@formula("npu_quant_matmul")
def quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    output_dtype: int | None,
) -> Tensor:
    _require_int8(x1=x1, x2=x2)
    dtype = named_dtype("output_dtype", output_dtype, torch.int8)
    sums = x1.int() @ x2.int()
    if bias is not None and not bias.is_floating_point():
        sums, bias = sums + bias, None
    if dtype == torch.int32:
        return sums
    _require_plain(scale=scale, pertoken_scale=pertoken_scale)
    require(scale.ndim == 1, "a scale for each block")
    is_packed = scale.dtype == torch.float32 and pertoken_scale is None and dtype != torch.bfloat16
    require(bias is None or not is_packed, "a floating-point bias but no pertoken_scale")
    out = sums.float() * (_as_packed(scale) if is_packed else scale.float())
    out = out if pertoken_scale is None else out * pertoken_scale.reshape(-1, 1)
    out = out if bias is None else out + bias.float()
    if dtype == torch.int8:
        return _rounded(out if offset is None else out + offset.round().clamp(-256, 255), dtype)
    require(offset is None, f"an offset for {dtype}")
    return out.to(dtype)


@formula("npu_weight_quant_batchmatmul", ignores=("inner_precise",))
def weight_quant_matmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    bias: Tensor | None,
    antiquant_group_size: int,
) -> Tensor:
    _require_int8(weight=weight)
    _require_plain(antiquant_scale=antiquant_scale)

    def by_row(values: Tensor) -> Tensor:
        if not antiquant_group_size:
            return values.float()
        return values.float().repeat_interleave(antiquant_group_size, 0)[: weight.size(0)]

    wide = weight.float() if antiquant_offset is None else weight.float() + by_row(antiquant_offset)
    out = x.float() @ (wide * by_row(antiquant_scale))
    return (out if bias is None else out + bias.float()).to(x.dtype)
