"""Importing this makes the device known to Dynamo and Inductor. It adds no code generator."""

from torch_npu.utils._dynamo import _dynamo_register_interface_for_device

_dynamo_register_interface_for_device()
