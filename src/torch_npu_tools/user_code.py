"""Tells the user's own source files from libraries and generated code."""

import os
import site
import sysconfig
from functools import cache
from pathlib import Path


@cache
def _library_folders() -> tuple[str, ...]:
    sources = Path(__file__).parents[1]  # An editable installation is outside site-packages.
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    packages = ("torch_npu", "torch_npu_autoload", "torch_npu_tools", "torchair")
    folders += [str(sources / name) for name in packages]
    return tuple(os.path.join(folder, "") for folder in folders)


@cache
def is_user_code(file: str) -> bool:
    """Return whether the file is the user's code, rather than a library or generated code."""
    if file.startswith("<"):
        return file.startswith(("<stdin", "<ipython", "<python-input"))
    return not file.startswith(_library_folders()) and "torchinductor_" not in file
