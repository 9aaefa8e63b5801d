"""Quantized layers for inference. The user assigns `.data` of their uninitialized parameters."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.common_types import _size_2_t
from torch.nn.modules.utils import _pair


def _placeholder(is_present: bool, *shape: int, **options: Any) -> Any:
    return nn.Parameter(torch.empty(shape, **options), requires_grad=False) if is_present else None


class LinearQuant(nn.Module):
    """A linear layer whose input and weight are both int8 or packed int4.

    It calls `torch_npu.npu_quant_matmul`. The parameters `weight`, `scale`, `offset`,
    `pertoken_scale` and `bias` are uninitialized: assign their `.data` before use.

    Args:
        in_features (int): the size of each input row.
        out_features (int): the size of each output row.
        bias (bool): whether the layer has an int32 bias.
        offset (bool): whether the layer has an offset for quantizing the output.
        pertoken_scale (bool): whether the layer has a scale for each input row.
        device (torch.device, optional): the device of the parameters.
        dtype (torch.dtype, optional): the dtype of the weight.
        output_dtype (torch.dtype, optional): passed to the operator.
    """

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
        """Apply the layer to an input of shape [..., in_features] that has the weight's dtype."""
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
    """A linear layer with a quantized weight and a floating-point input.

    It calls `torch_npu.npu_weight_quant_batchmatmul`. The parameters are uninitialized: assign
    their `.data` before use. For per-group quantization, `antiquant_scale` and `antiquant_offset`
    have the shape [out_features, groups].

    Args:
        in_features (int): the size of each input row.
        out_features (int): the size of each output row.
        bias (bool): whether the layer has a bias.
        device (torch.device, optional): the device of the parameters.
        dtype (torch.dtype, optional): the dtype of the bias and the dequantization parameters.
        antiquant_offset (bool): whether the layer has an offset for dequantizing the weight.
        quant_scale, quant_offset (bool): whether it has a scale and an offset for quantizing the
            output.
        antiquant_group_size (int): the input features in each quantization group, or 0 for none.
        inner_precise (int): passed to the operator.
        weight_dtype (optional): the type that the weight holds, if PyTorch has no dtype for it.
    """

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
        """Apply the layer to an input of shape [rows, in_features]."""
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
    """A 2-D convolution of int8 tensors: `(conv2d(input, weight) + bias) * scale`, in float32.

    The parameters `weight`, `scale` and `bias` are uninitialized: assign their `.data` before use.
    `scale` is float32, or int64 from `torch_npu.npu_trans_quant_param`.

    Args:
        in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias: as for
            `torch.nn.Conv2d`.
        output_dtype (torch.dtype): float16, bfloat16 or float32.
        offset_x (int): the value with which the input is padded.
        offset, round_mode, input_dtype, weight_dtype: not supported. Any value but the default
            raises NotImplementedError.
        device (torch.device, optional): the device of the parameters.
        dtype (torch.dtype, optional): the dtype of the weight.
    """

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
        """Apply the convolution to an input of shape [batch, in_channels, height, width]."""
        scale: Tensor = self.scale
        if scale.dtype == torch.int64:  # npu_trans_quant_param puts a float32 in the low half.
            scale = scale.view(torch.float32)[::2]
        rows, columns = self.padding
        padded = nn.functional.pad(
            quant_conv2d_input.float(), (columns, columns, rows, rows), value=self.offset_x
        )
        bias = None if self.bias is None else self.bias.float()
        with torch.autocast("npu", enabled=False):
            accumulated = nn.functional.conv2d(
                padded, self.weight.float(), bias, self.stride, 0, self.dilation, self.groups
            )
        return (accumulated * scale.view(-1, 1, 1)).to(self.output_dtype)
