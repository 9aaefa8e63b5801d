"""Importing this lets `torch.onnx.export` write the fused operators as standard ONNX operators."""

from torch_npu._core.triggers import Trigger, fire
from torch_npu.onnx import _attention, _layers, _moe, _quant  # noqa: F401

__all__: list[str] = []

fire(Trigger.ONNX_IMPORT)
