"""Exports the NPU's Dynamo device interface from the module where the vendor keeps it."""

import torch._dynamo  # noqa: F401

from torch_npu._compiler.tracing import NpuInterface, _dynamo_register_interface_for_device

__all__ = ["NpuInterface", "_dynamo_register_interface_for_device"]
