"""Build torch_npu for other releases of torch and Python, and run a smoke test under each.

    python tools/matrix.py [2.10 ...] [path/to/python ...]

For a torch release, micromamba creates a conda-forge environment. A path names an interpreter that
already has torch; torch_npu and the test tools are installed into its environment.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/matrix"
PYTHON_FOR_TORCH = {"2.9": "3.12", "2.10": "3.10", "2.12": "3.11", "2.14": "3.13"}
TOOLS = (
    "scikit-build-core>=1.2",
    "cmake",
    "ninja",
    "nlohmann-json",
    "expecttest",
    "lightning",
    "numpy",
    "pytest",
    "pytest-timeout",
    "scipy",
    "transformers>=5",
)
SMOKE_TESTS = """
    compile/test_compile_replay compile/test_inductor compile/test_lazy_fusion
    ops/attention/test_attention ops/random/test_random ops/test_training
    runtime/test_copies runtime/test_graphs runtime/test_memory runtime/test_memory_tools
    runtime/test_streams tools/test_profiler tools/test_transfer_to_npu
""".split()  # noqa: SIM905
USE_STABLE_EXTENSION = """
import sys, torch
if torch.__version__ < "2.10":  # The extension targets 2.10.
    sys.exit()
x = torch.arange(6.0).view(2, 3)
on_device = x.npu()
torch.ops.load_library(sys.argv[1])
assert torch.equal(torch.ops.stable_example.roll(on_device, 2).cpu(), x.roll(2))
"""


def run(*command: str | Path, folder: Path = ROOT) -> bool:
    path = os.pathsep.join([str(Path(command[0]).parent), os.environ["PATH"]])
    return subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}).returncode == 0


def build_stable_extension() -> Path:
    """Build the Stable ABI example once, since one binary must load under every torch release."""
    folder = shutil.copytree(
        ROOT / "examples/extensions", FOLDER / "extensions", dirs_exist_ok=True
    )
    if not run(sys.executable, "setup.py", "--quiet", "build_ext", "--inplace", folder=folder):
        sys.exit("The example extensions do not build.")
    return folder / "stable.so"


def interpreter(choice: str) -> Path:
    """Return the Python for a command-line argument, creating its environment if necessary."""
    if choice not in PYTHON_FOR_TORCH:
        if not Path(choice).is_file():
            sys.exit(
                f"{choice} is neither an interpreter nor one of {', '.join(PYTHON_FOR_TORCH)}."
            )
        return Path(choice).absolute()
    prefix = FOLDER / choice
    if not (prefix / "bin/python").exists():
        micromamba = shutil.which("micromamba") or sys.exit(
            "Install micromamba, or name an interpreter."
        )
        packages = (
            f"python={PYTHON_FOR_TORCH[choice]}",
            f"pytorch-cpu={choice}",
            "pybind11",
            "pip",
        )
        if not run(
            micromamba, "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge", *packages
        ):
            sys.exit(f"The environment for torch {choice} could not be created.")
    return prefix / "bin/python"


def build_and_test(python: Path, stable_extension: Path) -> str:
    """Return "passed", or a text that names the first step that failed."""
    install = (python, "-m", "pip", "install", "--quiet")
    # An unoptimized build takes half the time, and compatibility with torch does not depend on it.
    options = (f"-Cbuild-dir={python.parents[1]}/torch_npu_build", "-Ccmake.build-type=None")
    steps: dict[str, tuple[str | Path, ...]] = {
        "installing the tools": (*install, *TOOLS),
        "the build": (*install, "--no-build-isolation", "--no-deps", *options, ROOT),
        "the Stable ABI extension": (python, "-c", USE_STABLE_EXTENSION, stable_extension),
        "the tests": (
            python,
            "-m",
            "pytest",
            "-q",
            *(f"tests/{name}.py" for name in SMOKE_TESTS),
        ),
    }
    return next(
        (f"failed in {step}" for step, command in steps.items() if not run(*command)), "passed"
    )


def main() -> None:
    pythons = {choice: interpreter(choice) for choice in sys.argv[1:] or PYTHON_FOR_TORCH}
    stable_extension = build_stable_extension()
    results = {
        choice: build_and_test(python, stable_extension) for choice, python in pythons.items()
    }
    for choice, result in results.items():
        print(f"{choice}: {result}")
    sys.exit(set(results.values()) != {"passed"})


if __name__ == "__main__":
    main()
