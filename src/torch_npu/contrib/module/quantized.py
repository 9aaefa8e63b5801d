"""Layers for inference. Their parameters are placeholders, whose `.data` the user replaces."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.common_types import _size_2_t
from torch.nn.modules.utils import _pair


def _placeholder(wanted: bool, *shape: int, **options: Any) -> Any:
    return nn.Parameter(torch.empty(shape, **options), requires_grad=False) if wanted else None


class LinearQuant(nn.Module):
    """npu_quant_matmul of an int8 or packed int4 input and such a weight."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        bias: bool = True,
        offset: bool = False,
        pertoken_scale: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        output_dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.output_dtype = output_dtype
        self.weight = _placeholder(True, out_features, in_features, device=device, dtype=dtype)
        self.scale = _placeholder(True, out_features, device=device)
        self.offset = _placeholder(offset, out_features, device=device)
        self.pertoken_scale = _placeholder(pertoken_scale, out_features, device=device)
        self.bias = _placeholder(bias, out_features, device=device, dtype=torch.int32)

    def forward(self, linear_quant_input: Tensor) -> Any:
        if linear_quant_input.dtype != self.weight.dtype:
            raise ValueError(
                f"The input is {linear_quant_input.dtype} and the weight {self.weight.dtype}, "
                "but both must be int8, or int32 for int4"
            )
        return torch.ops.npu.npu_quant_matmul(
            linear_quant_input,
            self.weight.mT,
            self.scale,
            offset=self.offset,
            pertoken_scale=self.pertoken_scale,
            bias=self.bias,
            output_dtype=self.output_dtype,
        )


class LinearWeightQuant(nn.Module):
    """npu_weight_quant_batchmatmul. Scales by group are [out_features, groups]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        antiquant_offset: bool = False,
        quant_scale: bool = False,
        quant_offset: bool = False,
        antiquant_group_size: int = 0,
        inner_precise: int = 0,
        weight_dtype: Any = None,
    ) -> None:
        super().__init__()
        self.antiquant_group_size, self.inner_precise = antiquant_group_size, inner_precise
        self.weight_dtype = weight_dtype
        self.weight = _placeholder(True, out_features, in_features, device=device)
        self.antiquant_scale = _placeholder(True, out_features, device=device, dtype=dtype)
        self.antiquant_offset = _placeholder(
            antiquant_offset, out_features, device=device, dtype=dtype
        )
        self.quant_scale = _placeholder(quant_scale, out_features, device=device)
        self.quant_offset = _placeholder(quant_offset, out_features, device=device)
        self.bias = _placeholder(bias, out_features, device=device, dtype=dtype)

    def forward(self, x: Tensor) -> Any:
        offset = None if self.antiquant_offset is None else self.antiquant_offset.t()
        return torch.ops.npu.npu_weight_quant_batchmatmul(
            x,
            self.weight.t(),
            self.antiquant_scale.t(),
            offset,
            self.quant_scale,
            self.quant_offset,
            self.bias,
            self.antiquant_group_size,
            self.inner_precise,
            self.weight_dtype,
        )


class QuantConv2d(nn.Module):
    """(input * weight + bias) * scale of int8 tensors, padded with `offset_x`, in float32."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_2_t,
        output_dtype: torch.dtype,
        stride: _size_2_t = 1,
        padding: _size_2_t = 0,
        dilation: _size_2_t = 1,
        groups: int = 1,
        bias: bool = True,
        offset: bool = False,
        offset_x: int = 0,
        round_mode: str = "rint",
        input_dtype: int | None = None,
        weight_dtype: int | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if offset or round_mode != "rint" or input_dtype is not None or weight_dtype is not None:
            raise NotImplementedError(
                "QuantConv2d does not support offset, round_mode, input_dtype or weight_dtype"
            )
        if output_dtype not in (torch.float16, torch.bfloat16, torch.float32):
            raise ValueError(
                f"output_dtype must be float16, bfloat16 or float32, not {output_dtype}"
            )
        self.output_dtype, self.offset_x, self.groups = output_dtype, offset_x, groups
        self.stride, self.padding, self.dilation = stride, _pair(padding), dilation
        shape = (out_channels, in_channels // groups, *_pair(kernel_size))
        self.weight = _placeholder(True, *shape, device=device, dtype=dtype)
        self.scale = _placeholder(True, out_channels, device=device, dtype=torch.int64)
        self.bias = _placeholder(bias, out_channels, device=device)

    def forward(self, quant_conv2d_input: Tensor) -> Tensor:
        scale: Tensor = self.scale
        if scale.dtype == torch.int64:  # from npu_trans_quant_param: a float32 in the low half
            scale = scale.view(torch.float32)[::2]
        rows, columns = self.padding
        padded = nn.functional.pad(
            quant_conv2d_input.float(), (columns, columns, rows, rows), value=self.offset_x
        )
        bias = None if self.bias is None else self.bias.float()
        with torch.autocast("npu", enabled=False):
            sums = nn.functional.conv2d(
                padded, self.weight.float(), bias, self.stride, 0, self.dilation, self.groups
            )
        return (sums * scale.view(-1, 1, 1)).to(self.output_dtype)
