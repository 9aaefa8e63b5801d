"""What differs between releases of torch."""

import inspect
from typing import Any


def config_entry(name: str, default: object) -> Any:
    from torch.utils._config_module import _Config, _ConfigEntry

    entry: Any = _ConfigEntry
    is_named = "name" in inspect.signature(entry).parameters
    return entry(_Config(default=default), *([name] if is_named else []))


def schedules_on_streams(scheduler: Any) -> bool:
    """Older releases of Inductor know only one stream."""
    return hasattr(scheduler, "_has_multi_stream_nodes") and scheduler._has_multi_stream_nodes()


def known_settings(config: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out those that turn off a feature which this release lacks."""
    return {name: value for name, value in settings.items() if hasattr(config, name)}


def allow_fallback(operator: Any) -> None:
    """Older releases of Inductor refuse to call an operator that they could decompose."""
    from torch._inductor.lowering import lowerings, make_fallback

    is_old = "get_decomp_fn" not in inspect.signature(make_fallback).parameters
    if is_old and operator not in lowerings:
        make_fallback(operator, warn=False, override_decomp=True)


def fake_tensor_updater(module: Any) -> Any:
    from torch._inductor.fx_utils import FakeTensorUpdater

    updater: Any = FakeTensorUpdater
    return updater(module.graph if "graph" in inspect.signature(updater).parameters else module)
