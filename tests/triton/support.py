"""Helpers for the tests of Triton kernels."""

import os
import sys
from pathlib import Path

import pytest

# `make` installs it apart, since it is also imported as `triton`.
TRITON_ASCEND = Path(sys.prefix, "triton-ascend")

needs_triton_ascend = pytest.mark.skipif(
    not TRITON_ASCEND.is_dir(), reason="triton-ascend has no wheel for this Python"
)


def under_triton_ascend():
    """Return the keyword arguments that make `run_python` use triton-ascend."""
    paths = [str(TRITON_ASCEND), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


def pytest_script(*arguments):
    """Return a script for `run_python` that runs pytest with these arguments."""
    arguments = ["-q", "-p", "no:cacheprovider", *map(str, arguments)]
    return f"raise SystemExit(pytest.main({arguments!r}))"
