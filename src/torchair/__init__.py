"""TorchAir's interface, on torch_npu's portable compiler and not Huawei's graph engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

from torch_npu._compiler import backends
from torch_npu.npu.npugraph_ex import register_replacement
from torchair import ge, inference, scope
from torchair.configs.compiler_config import CompilerConfig
from torchair.ge import register_fx_node_ge_converter

__all__ = [
    "CompilerConfig",
    "ge",
    "get_compiler",
    "get_npu_backend",
    "inference",
    "register_fx_node_ge_converter",
    "register_replacement",
    "scope",
]

_Compiler = Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]


def get_npu_backend(
    *,
    compiler_config: CompilerConfig | None = None,
    custom_decompositions: Mapping[Any, Any] | None = None,
) -> _Compiler:
    """Return a backend for `torch.compile` that fuses operators and replays graphs.

    Args:
        compiler_config (CompilerConfig, optional): the options. They are read when a graph is
            compiled, so later changes still apply.
        custom_decompositions (dict, optional): maps operators to functions that decompose them.

    Example:
        >>> model = torch.nn.Linear(4, 4).npu()
        >>> compiled = torch.compile(model, backend=torchair.get_npu_backend())
    """
    config = compiler_config or CompilerConfig()

    def npu_backend(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        ge._warn_of_converters(module)
        return backends.compile_graph(module, inputs, config._options(), custom_decompositions)

    return npu_backend


def get_compiler(compiler_config: CompilerConfig | None = None) -> _Compiler:
    """Return a compiler for graphs that AOTAutograd has traced, to pass as its `fw_compiler`.

    Args:
        compiler_config (CompilerConfig, optional): the options.
    """
    config = compiler_config or CompilerConfig()

    def npu_compiler(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        ge._warn_of_converters(module)
        return backends.compile_traced(module, inputs, config._options())

    return npu_compiler


def __getattr__(name: str) -> Any:
    raise AttributeError(f"torchair.{name} is not offered: this is not Huawei's graph engine")
