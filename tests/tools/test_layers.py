"""tools/layers.py finds includes and linker symbols that point to a later layer."""

import runpy
import subprocess
from pathlib import Path

import pytest

LAYERS = runpy.run_path(str(Path(__file__).parents[2] / "tools/layers.py"))


def write(root, name, text=""):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("csrc/stream/a.cpp", "csrc/core/b.h", True),
        ("csrc/core/a.cpp", "csrc/stream/b.h", False),
        ("csrc/dispatch/a.h", "csrc/dispatch/custom/b.h", False),
        ("csrc/ops/norm/a.cpp", "csrc/ops/matmul/b.h", True),
        ("emulator/ops/norm/a.cpp", "abi/b.h", True),
        ("emulator/hccl/a.cpp", "csrc/compat/b.h", False),
        ("csrc/python/a.cpp", "emulator/runtime/b.h", False),
    ],
)
def test_an_include_must_point_to_an_earlier_layer(tmp_path, source, header, allowed):
    write(tmp_path, header)
    write(tmp_path, source, f'#include "{header}"\n')
    violations = list(LAYERS["include_violations"](tmp_path))
    assert [f"{source} includes {header}" in line for line in violations] == [True] * (not allowed)


def test_a_relative_include_is_checked_too(tmp_path):
    write(tmp_path, "csrc/stream/b.h")
    write(tmp_path, "csrc/core/a.cpp", '#include "../stream/b.h"\n')
    [violation] = LAYERS["include_violations"](tmp_path)
    assert "includes csrc/stream/b.h" in violation


def test_a_new_folder_needs_a_layer(tmp_path):
    write(tmp_path, "csrc/misc/a.cpp")
    [violation] = LAYERS["include_violations"](tmp_path)
    assert "belongs to no layer" in violation


def test_a_symbol_of_a_later_layer_is_found_without_an_include(tmp_path):
    objects = {}
    for layer, defined, called in [("csrc/core", "low", "high"), ("csrc/stream", "high", "low")]:
        source = write(
            tmp_path, f"{defined}.cpp", f"int {called}(); int {defined}() {{ return {called}(); }}"
        )
        subprocess.run(["c++", "-c", source], cwd=tmp_path, check=True)
        objects[source.with_suffix(".o")] = layer
    assert list(LAYERS["symbol_violations"](objects)) == [
        "csrc/core uses high(), which is defined in csrc/stream"
    ]


def test_a_folder_holds_at_most_25_sources(tmp_path):
    for number in range(25):
        write(tmp_path, f"src/{number}.py")
    assert not list(LAYERS["crowded_folders"](tmp_path))
    write(tmp_path, "src/one_more.cpp")
    assert list(LAYERS["crowded_folders"](tmp_path)) == ["src holds 26 sources. Split it."]
