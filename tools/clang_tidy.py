"""Run clang-tidy on the C++ sources and tests, skipping those unchanged since they passed."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
BUILD = max(ROOT.glob("build/cp*/compile_commands.json"), key=os.path.getmtime).parent
FOLDERS = (
    ROOT,
    ROOT / "include",
    ROOT / "abi/include",
    ROOT / "emulator/installation/include",
    BUILD / "emulator",  # for generated/FAMILY.h
)
PASSED = ROOT / "build/clang-tidy"
TORCH_HEADERS = """
    ATen/CPUFunctions.h ATen/Functions.h ATen/Parallel.h ATen/TensorOperators.h aten_meta_classes.h
    ATen/core/dispatch/Dispatcher.h c10/core/CachingDeviceAllocator.h torch/library.h
""".split()  # noqa: SIM905


@cache
def project_files_in(source: Path) -> frozenset[Path]:
    names = re.findall(r'^#include ["<](.+?)[">]', source.read_text(), re.MULTILINE)
    included = [folder / name for name in names for folder in FOLDERS if (folder / name).is_file()]
    return frozenset({source}).union(*map(project_files_in, included))


def include_flags() -> list[str]:
    """Return the last build's system include folders. Its other flags are specific to GCC."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = " ".join(entry["command"] for entry in database)
    return [f"-isystem{folder}" for folder in sorted(set(re.findall(r"-isystem (\S+)", commands)))]


def module_flags(folder: Path) -> list[str]:
    """Parsing torch's headers takes most of the time, so make them a module, parsed once."""
    (folder / "torch.h").write_text("".join(f"#include <{name}>\n" for name in TORCH_HEADERS))
    (folder / "map").write_text('module torch [system] { header "torch.h" export * }')
    return [
        *("-fmodules", "-fno-implicit-module-maps", f"-fmodule-map-file={folder}/map"),
        *(f"-fmodules-cache-path={folder}", "-include", f"{folder}/torch.h"),
    ]


def uses_torch(source: Path) -> bool:
    texts = (path.read_text() for path in project_files_in(source))
    return any(re.search("^#include <(ATen|c10|torch)/", text, re.MULTILINE) for text in texts)


def passes(source: Path, flags: list[str]) -> bool:
    inputs = [ROOT / ".clang-tidy", ROOT / "requirements-lint.txt"]
    inputs += sorted(project_files_in(source))
    stamp = PASSED / hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", "-std=c++20", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> None:
    PASSED.mkdir(parents=True, exist_ok=True)
    flags = [f"-I{folder}" for folder in FOLDERS] + include_flags()
    sources = [
        path
        for top in ("csrc", "emulator", "examples", "tests")
        for path in (ROOT / top).rglob("*.cpp")
    ]
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        with_torch = flags + module_flags(Path(scratch))
        chosen = [with_torch if uses_torch(source) else flags for source in sources]
        failures = sum(not ok for ok in pool.map(passes, sources, chosen))
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} files are clean")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
