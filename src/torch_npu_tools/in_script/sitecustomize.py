"""Runs at the start of each Python of a checked command, from a temporary folder on PYTHONPATH.

That may be any release of Python 3, with or without this package.
"""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

_VENDOR_PREFIX = os.environ.get("_TORCH_NPU_CHECK_VENDOR")
_RECORDS = os.environ.get("_TORCH_NPU_CHECK_RECORDS")


def _can_be_checked() -> bool:
    if _VENDOR_PREFIX:
        return os.path.realpath(sys.prefix) == _VENDOR_PREFIX
    return importlib.util.find_spec("torch_npu_tools") is not None


class _ImportWatcher:
    """A meta path finder that finds nothing, and only notes what is about to be imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # A program may look for "torch" without importing it.
        if name == "torch._C" and not _can_be_checked():
            marker = os.path.join(str(_RECORDS), str(os.getpid()) + ".foreign")
            with open(marker, "wb") as file:
                file.write(os.fsencode(sys.executable))
        elif name == "torch_npu._C" and _VENDOR_PREFIX and _can_be_checked():
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            from torch_npu_tools.in_script import vendor

            vendor.start(str(_RECORDS))


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != here])
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    if _RECORDS and os.path.isdir(_RECORDS):
        sys.meta_path.insert(0, _ImportWatcher())
    _run_hidden_sitecustomize()
