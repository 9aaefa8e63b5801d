from typing import Any

import torch


def npu_apply_adam_w(*args: Any, out: tuple[torch.Tensor, ...] = (), **kwargs: Any) -> Any:
    """One step of AdamW on out=(var, m, v), a tuple that torch.ops would not take."""
    state = dict(zip(("var", "m", "v"), out, strict=False))
    return torch.ops.npu.npu_apply_adam_w(*args, **kwargs, **state)
