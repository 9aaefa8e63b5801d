"""vllm-ascend's worker imports this."""

import torch

import torch_npu


def _register_atb_extensions() -> None:
    """Bind the operators of `torch.ops.atb` in `torch_npu` now, and not at their first use."""
    for name in dir(torch_npu):
        if isinstance(operator := getattr(torch.ops.atb, name, None), torch._ops.OpOverloadPacket):
            setattr(torch_npu, name, operator)
