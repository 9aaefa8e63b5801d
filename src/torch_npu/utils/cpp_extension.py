"""Building C++ extensions against torch_npu, and custom operators for the emulator."""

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

# In an editable install, what is built does not lie beside the Python files.
_ROOT = Path(_C.__file__).resolve().parent
_EMULATOR = _ROOT / "emulator"

PYTORCH_NPU_INSTALL_PATH = str(_ROOT)
cmake_prefix_path = f"{_ROOT / 'share/cmake'};{torch.utils.cmake_prefix_path}"
"""For CMAKE_PREFIX_PATH: where find_package finds TorchNPU and Torch."""


def _cann_home() -> Path:
    """ASCEND_HOME_PATH comes first, so that a machine with no card can build for one."""
    home = Path(os.environ.get("ASCEND_HOME_PATH", "").strip() or _C.cann_home())
    if not (home / "include/acl/acl.h").is_file():
        raise FileNotFoundError(
            f"The CANN at {home} has no include/acl/acl.h. Install CANN's toolkit and source its "
            "set_env.sh, or unset ASCEND_HOME_PATH to build for the emulator."
        )
    return home


def include_paths() -> list[str]:
    """The folders of torch_npu's headers and CANN's, without torch's."""
    return [str(_ROOT / "include"), str(_cann_home() / "include")]


def library_paths() -> list[str]:
    """The folders of libtorch_npu and of CANN's libraries, without torch's."""
    return [str(_ROOT / "lib"), str(_cann_home() / "lib64")]


def NpuExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
    """Return a `setuptools.Extension` as torch's `CppExtension` does, with torch_npu and CANN.

    Build it with torch's `BuildExtension`. To call CANN directly, add `libraries=["ascendcl"]`.
    """
    ours = {
        "include_dirs": include_paths(),
        "library_dirs": library_paths(),
        "libraries": ["torch_npu"],
    }
    for key, items in ours.items():
        kwargs[key] = [*_strings(key, kwargs.get(key) or ()), *items]
    return torch_extension.CppExtension(name, sources, *args, **kwargs)


def build_emulated_operators(
    sources: Iterable[str | os.PathLike[str]],
    package: str | os.PathLike[str],
    extra_compile_args: Iterable[str] = (),
) -> Path:
    """Compile files that use `EMULATED_OPERATOR` into a custom operator package.

    Returns the package's absolute path, for ASCEND_CUSTOM_OPP_PATH. A failed build leaves the
    package as it was.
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
    # No run path: the libraries that it names are loaded before it is.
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
        linked.replace(library)  # a process that has the old one open keeps it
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
