"""Reads the environment variables that the Python code uses."""

import warnings

from torch_npu import _C
from torch_npu_autoload.settings import setting as text

__all__ = ["flag", "text", "warn"]


def flag(name: str) -> bool:
    """Return a variable that must be 0 or 1, as a bool. It is False if the variable is unset."""
    value = text(name) or "0"
    if value not in ("0", "1"):
        raise ValueError(f"{name}={value} is not valid. Set it to 0 or 1.")
    return value == "1"


def warn(message: str, stacklevel: int = 1) -> None:
    """Warn, unless TORCH_NPU_WARNING_DISABLE is set."""
    if _C.wants_warnings():
        warnings.warn(message, stacklevel=stacklevel + 1)
