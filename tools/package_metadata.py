"""Derive the package's version and its torch requirement from the torch that builds it."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

RELEASE = 1


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that pyproject.toml marks as dynamic. scikit-build-core calls this."""
    torch = version("torch").partition("+")[0]
    major, minor = torch.split(".")[:2]
    return {"version": f"{torch}+open.{RELEASE}", "dependencies": [f"torch=={major}.{minor}.*"]}
