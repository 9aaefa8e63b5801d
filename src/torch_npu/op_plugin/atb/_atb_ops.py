"""The registration function that vllm-ascend's worker imports and calls."""

import torch

import torch_npu


def _register_atb_extensions() -> None:
    """Bind the operators of `torch.ops.atb` in `torch_npu` now, rather than on first use."""
    for name in dir(torch_npu):
        if isinstance(getattr(torch.ops.atb, name, None), torch._ops.OpOverloadPacket):
            getattr(torch_npu, name)  # The first access binds the name and sets its docstring.
