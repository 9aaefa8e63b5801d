"""Adds the NPU's options to Inductor, and routes graphs that use the NPU to `_inductor.entry`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from torch_npu._core.compat import config_entry

_OPTION_DEFAULTS = {
    "npu_backend": "",  # If empty, TORCHINDUCTOR_NPU_BACKEND decides.
    "npu_fallback_list": "",  # If empty, NPU_INDUCTOR_FALLBACK_LIST decides.
    "enable_shape_handling": False,
}


def add_options(entries: dict[str, Any]) -> None:
    for name, default in _OPTION_DEFAULTS.items():
        entries[name] = config_entry(name, default)


def _uses_npu(module: Any, inputs: Any) -> bool:
    nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
    values = [node.meta.get("example_value", node.meta.get("val")) for node in nodes]
    return any(isinstance(x, torch.Tensor) and x.device.type == "npu" for x in (*inputs, *values))


def route_npu_graphs(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def compile_fx(model_: Any, example_inputs_: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs |= dict(zip(("inner_compile", "config_patches"), args, strict=False))
        # Given config_patches, the original applies them and then calls this function again.
        if kwargs.get("config_patches") or not _uses_npu(model_, example_inputs_):
            return original(model_, example_inputs_, **kwargs)
        from torch_npu._inductor.entry import compile_for_npu

        return compile_for_npu(original, model_, example_inputs_, **kwargs)

    return compile_fx
