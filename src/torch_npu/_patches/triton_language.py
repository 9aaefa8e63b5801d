"""Gives upstream Triton the part of triton-ascend's language that libraries assume on an NPU."""

import sys
from collections.abc import Callable
from typing import Any

_MATH = "triton.language.math"


def math_getattr() -> Callable[[str], Any]:
    def tanh(x: Any, _semantic: Any = None) -> Any:
        """Computes the element-wise hyperbolic tangent of `x`, with the target's libdevice."""
        libdevice = _semantic.builder.module_map["triton.language.extra.libdevice"]
        return libdevice.tanh(x, _semantic=_semantic)

    # Inductor copies a kernel's source, and imports what it calls from there.
    tanh.__module__ = _MATH
    builtin = sys.modules[_MATH].core.builtin(tanh)

    def __getattr__(name: str) -> Any:
        if name != "tanh":
            raise AttributeError(f"module {_MATH!r} has no attribute {name!r}")
        return builtin

    return __getattr__
