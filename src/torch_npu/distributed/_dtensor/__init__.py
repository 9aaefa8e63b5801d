"""Connects the NPU's operators to DTensor. It is loaded when `torch.distributed.tensor` is."""
