"""The vendor's names for the device's interface to Dynamo."""

import torch._dynamo  # noqa: F401

from torch_npu._compiler.tracing import NpuInterface, _dynamo_register_interface_for_device

__all__ = ["NpuInterface", "_dynamo_register_interface_for_device"]
