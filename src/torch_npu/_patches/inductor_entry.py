"""What torch's compiler has no hook for. Each patch leaves other devices as they were."""

import sys
from functools import wraps
from typing import Any

import torch

from torch_npu._core.compat import config_entry


def add_inductor_options() -> None:
    """torch.compile refuses an option that Inductor's own configuration lacks."""
    defaults = {
        "npu_backend": "",  # as TORCHINDUCTOR_NPU_BACKEND says
        "npu_fallback_list": "",  # as NPU_INDUCTOR_FALLBACK_LIST says
        "enable_shape_handling": False,
    }
    for name, default in defaults.items():
        sys.modules["torch._inductor.config"]._config[name] = config_entry(name, default)


def route_inductor() -> None:
    """Inductor replays graphs only for CUDA, and cannot do without a code generator."""
    module: Any = sys.modules["torch._inductor.compile_fx"]
    original = module.compile_fx

    @wraps(original)
    def compile_fx(model_: Any, example_inputs_: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs |= dict(zip(("inner_compile", "config_patches"), args, strict=False))
        # With patches, it applies them and calls itself.
        if kwargs.get("config_patches") or not _uses_npu(model_, example_inputs_):
            return original(model_, example_inputs_, **kwargs)
        from torch_npu._inductor.entry import compile_for_npu

        return compile_for_npu(original, model_, example_inputs_, **kwargs)

    module.compile_fx = compile_fx


def _uses_npu(module: Any, inputs: Any) -> bool:
    nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
    values = [node.meta.get("example_value", node.meta.get("val")) for node in nodes]
    return any(isinstance(x, torch.Tensor) and x.device.type == "npu" for x in (*inputs, *values))


def admit_to_flex_attention() -> None:
    """It has a fixed list of devices, though its formula runs on any."""
    module: Any = sys.modules["torch.nn.attention.flex_attention"]
    validate = module._validate_device

    def _validate_device(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        if query.device.type != "npu":
            validate(query, key, value)

    module._validate_device = _validate_device
