"""torch.compile with what any CANN has: fused aclnn operators, and graph replay."""

import importlib
from functools import partial

from torch_npu._core.import_hooks import when_imported

# For a module of torch's, the function of ours that joins it.
_JOINS = {
    "torch._dynamo": ("torch_npu._compiler.tracing", "register"),
    "torch._inductor.config": ("torch_npu._patches.inductor_entry", "add_inductor_options"),
    "torch._inductor.compile_fx": ("torch_npu._patches.inductor_entry", "route_inductor"),
    "torch.nn.attention.flex_attention": ("torch_npu._patches.inductor_entry", "admit_to_flex_attention"),
}


def _call(module: str, function: str) -> None:
    getattr(importlib.import_module(module), function)()


def register() -> None:
    for name, ours in _JOINS.items():
        when_imported(name, partial(_call, *ours))
