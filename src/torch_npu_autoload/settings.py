"""Reads environment variables. It imports neither torch nor torch_npu, so any layer can use it."""

import os

# The last two are a byte-order mark and a no-break space, which come from Windows files and from
# text copied off web pages.
BLANKS = " \t\r\n\ufeff\xa0"


def setting(name: str) -> str:
    """Return a variable's value without surrounding whitespace, or "" if it is unset."""
    return os.environ.get(name, "").strip(BLANKS)


def runtime_setting() -> str:
    """Return TORCH_NPU_RUNTIME in lower case, or "auto" if it is unset."""
    return setting("TORCH_NPU_RUNTIME").lower() or "auto"
