"""Finds and runs Huawei's two programs."""

import os
import signal
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from torch_npu._core import settings

SECONDS_ALLOWED = 120
_ADAPTER = "backends/ascend/triton-adapter-opt"


class CannotJudgeError(Exception):
    """The compiler gave no answer about the kernel, for the reason in the message."""


@dataclass(frozen=True)
class Tools:
    """triton-ascend's `triton-adapter-opt`, and ascendnpu-ir's `bishengir-compile`."""

    adapter: Path
    compiler: Path
    # Whether the adapter belongs to the Triton that makes the TTIR.
    is_installed_triton: bool


def _in_package(package: str, relative: str) -> Path | None:
    spec = find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    return next((path for folder in folders if (path := Path(folder, relative)).is_file()), None)


def find_tools() -> Tools:
    """Return the programs, or raise CannotJudgeError, which says how to install them."""
    adapter = installed = _in_package("triton", _ADAPTER)
    if not installed and (folder := settings.text("TORCH_NPU_TRITON_ASCEND")):
        adapter = Path(folder, "triton", _ADAPTER).absolute()
        if not adapter.is_file():
            raise CannotJudgeError(
                f"TORCH_NPU_TRITON_ASCEND={folder} does not hold triton-ascend 3.2.0: "
                f"it has no triton/{_ADAPTER}."
            )
    compiler = _in_package("ascendnpuir", "bin/bishengir-compile")
    if adapter and compiler:
        return Tools(adapter, compiler, adapter == installed)
    steps = [] if compiler else ["run `pip install ascendnpu-ir`"]
    if not adapter:
        steps.append(
            "run `pip install --no-deps --target DIR triton-ascend==3.2.0` and set "
            "TORCH_NPU_TRITON_ASCEND=DIR"
        )
    raise CannotJudgeError(f"Huawei's compiler is not installed: {', then '.join(steps)}.")


def run(program: Path, arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """Run a program in `folder`, with no core dump and a time limit. Its output is in `stdout`."""
    # For an Ascend950, bishengir-compile runs bishengir-compile-a5, which it looks for on the PATH.
    # With nothing else there it stops at HIVM, whether or not CANN is installed.
    environment = {
        "PATH": str(program.parent),
        "TMPDIR": str(folder),
        "LLVM_DISABLE_SYMBOLIZATION": "1",
    }
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = libraries
    # The limit on CPU time ends a child that is left behind when the program is killed.
    limits = f'ulimit -c 0; ulimit -t {4 * SECONDS_ALLOWED}; exec "$@"'
    try:
        result = subprocess.run(
            ["/bin/sh", "-c", limits, "sh", str(program), *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=SECONDS_ALLOWED,
        )
    except subprocess.TimeoutExpired:
        raise CannotJudgeError(f"{program.name} took more than {SECONDS_ALLOWED} s.") from None
    if result.returncode == -signal.SIGKILL:
        raise CannotJudgeError(f"{program.name} was killed, perhaps for lack of memory.")
    if result.returncode in (126, 127):
        raise CannotJudgeError(f"{program.name} does not start: {result.stdout.strip()}")
    return result
