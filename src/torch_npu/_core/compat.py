"""Hides the differences between torch releases."""

import importlib
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch

# Before torch 2.10, the compile cache stores only Inductor's graphs. Inductor also cannot make a
# single node fall back to eager mode there, so it gives a wrong argmax of a transposed tensor.
COMPILER_IS_OLD = torch.__version__ < "2.10.dev0"
# Our subclasses of Inductor's Triton generator rely on its methods as they are in torch 2.13.
TRITON_GENERATOR_IS_OLD = torch.__version__ < "2.13.dev0"


def config_entry(name: str, default: object) -> Any:
    """Return a new entry for one of torch's config modules."""
    from torch.utils._config_module import _Config, _ConfigEntry

    entry: Any = _ConfigEntry
    is_named = "name" in inspect.signature(entry).parameters
    return entry(_Config(default=default), *([name] if is_named else []))


def schedules_on_streams(scheduler: Any) -> bool:
    """Return whether Inductor's scheduler uses several streams, which older releases cannot."""
    return hasattr(scheduler, "_has_multi_stream_nodes") and scheduler._has_multi_stream_nodes()


def known_settings(config: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Return only those settings that this release's config module has."""
    return {name: value for name, value in settings.items() if hasattr(config, name)}


def fake_tensor_updater(module: Any) -> Any:
    """Return Inductor's FakeTensorUpdater, which takes a graph or its module, by release."""
    from torch._inductor.fx_utils import FakeTensorUpdater

    updater: Any = FakeTensorUpdater
    return updater(module.graph if "graph" in inspect.signature(updater).parameters else module)


def box_inputs(graph: torch.fx.Graph) -> None:
    """Make the graph's function take its inputs as one list, if this release supports that."""
    if not COMPILER_IS_OLD:
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())


def boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Finish what `box_inputs` began: on older releases, wrap the function to take one list."""
    return (lambda inputs: function(*inputs)) if COMPILER_IS_OLD else function


def hide_from_dynamo(code: CodeType) -> None:
    """Make Dynamo skip the code's frames and, if this release can, all that they call."""
    eval_frame: Any = torch._C._dynamo.eval_frame  # This does not import Dynamo.
    if hasattr(eval_frame, "_FrameExecStrategy"):
        skip = eval_frame._FrameAction.SKIP
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(skip, skip))
    else:
        eval_frame.skip_code(code)


def ring_attention() -> Any:
    """Return the module that has torch's ring attention, which moved in torch 2.10."""
    package = "" if torch.__version__ < "2.10.dev0" else "._context_parallel"
    return importlib.import_module(f"torch.distributed.tensor.experimental{package}._attention")
