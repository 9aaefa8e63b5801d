"""What differs between releases of torch."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

# Its cache takes only Inductor's graphs. Its Inductor cannot leave a node to eager, and so gives a
# wrong argmax of a transposed tensor.
COMPILER_IS_OLD = torch.__version__ < "2.10.dev0"


def config_entry(name: str, default: object) -> Any:
    from torch.utils._config_module import _Config, _ConfigEntry

    entry: Any = _ConfigEntry
    is_named = "name" in inspect.signature(entry).parameters
    return entry(_Config(default=default), *([name] if is_named else []))


def schedules_on_streams(scheduler: Any) -> bool:
    """Older releases of Inductor know only one stream."""
    return hasattr(scheduler, "_has_multi_stream_nodes") and scheduler._has_multi_stream_nodes()


def known_settings(config: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out those of a feature which this release lacks."""
    return {name: value for name, value in settings.items() if hasattr(config, name)}


def fake_tensor_updater(module: Any) -> Any:
    from torch._inductor.fx_utils import FakeTensorUpdater

    updater: Any = FakeTensorUpdater
    return updater(module.graph if "graph" in inspect.signature(updater).parameters else module)


def box_inputs(graph: torch.fx.Graph) -> None:
    """Have the graph's function take one list. Where it cannot, `boxed` adapts it."""
    if not COMPILER_IS_OLD:
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())


def boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    return (lambda inputs: function(*inputs)) if COMPILER_IS_OLD else function
