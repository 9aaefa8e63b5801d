"""Builds C++ extensions against torch_npu, and custom operators for the emulator."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch.utils import cpp_extension as torch_extension

from torch_npu import _C

__all__ = [
    "NpuExtension",
    "build_emulated_operators",
    "cmake_prefix_path",
    "include_paths",
    "library_paths",
]

# In an editable install, the built files are not next to the Python sources.
_ROOT = Path(_C.__file__).resolve().parent
_EMULATOR = _ROOT / "emulator"

PYTORCH_NPU_INSTALL_PATH = str(_ROOT)
cmake_prefix_path = f"{_ROOT / 'share/cmake'};{torch.utils.cmake_prefix_path}"
"""For CMAKE_PREFIX_PATH: where find_package finds TorchNPU and Torch."""


def _cann_home() -> Path:
    """Return CANN's folder.

    ASCEND_HOME_PATH takes precedence, so that a machine without a card can build for one.
    """
    home = Path(os.environ.get("ASCEND_HOME_PATH", "").strip() or _C.cann_home())
    if not (home / "include/acl/acl.h").is_file():
        raise FileNotFoundError(
            f"The CANN at {home} has no include/acl/acl.h. Install CANN's toolkit and source its "
            "set_env.sh, or unset ASCEND_HOME_PATH to build for the emulator."
        )
    return home


def include_paths() -> list[str]:
    """Return the include directories of torch_npu and CANN. PyTorch's are not among them."""
    return [str(_ROOT / "include"), str(_cann_home() / "include")]


def library_paths() -> list[str]:
    """Return the library directories of torch_npu and CANN. PyTorch's are not among them."""
    return [str(_ROOT / "lib"), str(_cann_home() / "lib64")]


def NpuExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
    """Create a `setuptools.Extension` that builds against PyTorch, torch_npu and CANN.

    Build it with `torch.utils.cpp_extension.BuildExtension`.

    Args:
        name (str): the extension's module name.
        sources (list of str): its C++ files.
        *args, **kwargs: passed to `torch.utils.cpp_extension.CppExtension`. To call CANN directly,
            add `libraries=["ascendcl"]`.
    """
    npu_options = {
        "include_dirs": include_paths(),
        "library_dirs": library_paths(),
        "libraries": ["torch_npu"],
    }
    for key, items in npu_options.items():
        kwargs[key] = [*_strings(key, kwargs.get(key) or ()), *items]
    return torch_extension.CppExtension(name, sources, *args, **kwargs)


def build_emulated_operators(
    sources: Iterable[str | os.PathLike[str]],
    package: str | os.PathLike[str],
    extra_compile_args: Iterable[str] = (),
) -> Path:
    """Compile C++ files that use `EMULATED_OPERATOR` into a custom operator package.

    The compiler is CXX, or else `c++`. A failed build raises RuntimeError and leaves the package as
    it was.

    Args:
        sources (list of paths): the C++ files.
        package (str or path): the package's folder, which is created if needed.
        extra_compile_args (list of str): further flags for the compiler.

    Returns:
        The package's absolute path, to put in ASCEND_CUSTOM_OPP_PATH before any operator runs.
    """
    files = _strings("sources", sources)
    if not files:
        raise ValueError("sources is empty: name the files that use EMULATED_OPERATOR")
    for file in files:
        if not os.path.isfile(file):
            raise FileNotFoundError(f"The source file {file} does not exist")
    home = Path(package).resolve()
    if ":" in str(home):
        raise ValueError(f"ASCEND_CUSTOM_OPP_PATH cannot name {home}, which contains a colon")

    compile_flags = [
        *("-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", f"-I{_EMULATOR / 'include'}"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-isystem{folder}" for folder in torch_extension.include_paths()),
        *_strings("extra_compile_args", extra_compile_args),
    ]
    # No rpath is needed, since these libraries are already loaded when the package is.
    link_flags = [
        *(f"-L{folder}" for folder in (_EMULATOR / "lib64", *torch_extension.library_paths())),
        *("-lopapi", "-ltorch_cpu", "-lc10", "-Wl,--no-undefined"),
    ]
    library = home / "op_api/lib/libcust_opapi.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=library.parent) as scratch:
        objects = [f"{scratch}/{index}.o" for index in range(len(files))]
        for file, output in zip(files, objects, strict=True):
            _run_compiler(*compile_flags, "-c", file, "-o", output)
        linked = Path(scratch, library.name)
        _run_compiler("-shared", *objects, *link_flags, "-o", str(linked))
        linked.replace(library)  # A process that has loaded the old library keeps it.
    return home


def _strings(name: str, items: Iterable[str | os.PathLike[str]]) -> list[str]:
    if isinstance(items, str | os.PathLike):
        raise TypeError(f"{name} must be a list: write [{os.fspath(items)!r}]")
    return [os.fspath(item) for item in items]


def _run_compiler(*arguments: str) -> None:
    command = [*(shlex.split(os.environ.get("CXX", "")) or ["c++"]), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no compiler {command[0]}: install g++, or set CXX"
        ) from None
    if done.returncode != 0:
        raise RuntimeError(f"The build failed: {shlex.join(command)}\n{done.stdout}{done.stderr}")
