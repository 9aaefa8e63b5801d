"""Check that each folder of C++ uses only the layers before it, by include and by linker symbol.

docs/architecture.md draws the layers. The symbols come from the object files of the last build.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each chain lists its layers from the lowest. A layer may use those before it in its chain. A
# subfolder belongs to its parent's layer, unless it is listed itself.
CHAINS = [
    [
        "abi", "csrc/compat", "csrc/cann", "csrc/core", "csrc/stream", "csrc/memory",
        "csrc/backend", "csrc/launch", "csrc/dispatch", "csrc/dispatch/custom", "csrc/ops",
        "csrc/fusion", "csrc/distributed", "csrc/profiler", "include", "csrc/extension",
        "csrc/python",
    ],
    [
        "abi", "emulator/runtime", "emulator/hccl", "emulator/opapi", "emulator/numerics",
        "emulator/ops", "emulator/installation",
    ],
    ["csrc/overlay"],
    ["csrc/warning_tap"],
]  # fmt: skip
LAYERS = {layer for chain in CHAINS for layer in chain}
INCLUDE_FOLDERS = ("", "include", "abi/include", "emulator/installation/include")
MAX_SOURCES_IN_FOLDER = 25


def layer_of(path: Path) -> str | None:
    """Return the layer of a path that is relative to the project's root."""
    return next((str(folder) for folder in path.parents if str(folder) in LAYERS), None)


def may_use(user: str, used: str | None) -> bool:
    return any(used in chain[: chain.index(user) + 1] for chain in CHAINS if user in chain)


def include_violations(root: Path) -> Iterator[str]:
    tops = sorted({layer.partition("/")[0] for layer in LAYERS})
    for path in sorted(path for top in tops for path in (root / top).rglob("*")):
        if path.suffix not in (".cpp", ".h", ".inc"):
            continue
        source = path.relative_to(root)
        user = layer_of(source)
        if user is None:
            yield f"{source} belongs to no layer. Add its folder to tools/layers.py."
            continue
        for name in re.findall(r'^\s*#\s*include ["<](.+?)[">]', path.read_text(), re.MULTILINE):
            for folder in (source.parent, *INCLUDE_FOLDERS):
                header = Path(os.path.normpath(Path(folder, name)))
                if (root / header).is_file() and not may_use(user, layer_of(header)):
                    yield f"{source} includes {header}, which {user} may not use"


def built_objects(root: Path) -> dict[Path, str]:
    """Return the layer of each object file. Generated sources and precompiled headers have none."""
    database = max(root.glob("build/cp*/compile_commands.json"), key=os.path.getmtime)
    objects = {}
    for entry in json.loads(database.read_text()):
        source = Path(entry["file"])
        if source.parent.name == "Unity":  # it includes the sources of one folder
            source = Path(re.findall(r'#include "(.+)"', source.read_text())[0])
        if layer := layer_of(source.resolve().relative_to(root)):
            objects[Path(entry["directory"], entry["output"])] = layer
    return objects


def symbols(path: Path, types: str) -> set[str]:
    """Return the object's external symbols whose type, in nm's letters, is one of `types`."""
    listing = subprocess.check_output(["nm", "--extern-only", "--demangle", path], text=True)
    return set(re.findall(rf"^[0-9a-f ]+ [{types}] (.+)$", listing, re.MULTILINE))


def symbol_violations(objects: Mapping[Path, str]) -> Iterator[str]:
    # Weak symbols are inline functions and templates, which the include check covers.
    homes = {name: layer for path, layer in objects.items() for name in symbols(path, "BDRT")}
    # torch has these too. The warning tap defines them only for the vendor's wheel.
    homes = {name: layer for name, layer in homes.items() if not name.startswith("c10::warn(")}
    for path, user in objects.items():
        for name in sorted(symbols(path, "U") & homes.keys()):
            if not may_use(user, homes[name]):
                yield f"{user} uses {name}, which is defined in {homes[name]}"


def crowded_folders(root: Path) -> Iterator[str]:
    for top in root.iterdir():
        if top.name.startswith(".") or top.name == "build":
            continue
        for folder, _, names in os.walk(top):
            count = sum(name.endswith((".cpp", ".py")) for name in names)
            if count > MAX_SOURCES_IN_FOLDER:
                yield f"{Path(folder).relative_to(root)} holds {count} sources. Split it."


def main() -> None:
    objects = built_objects(ROOT)
    violations = [*include_violations(ROOT), *symbol_violations(objects), *crowded_folders(ROOT)]
    print(*violations, f"layers: {len(violations)} violations in {len(objects)} units", sep="\n")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
