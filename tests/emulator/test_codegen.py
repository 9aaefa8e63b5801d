"""The mistakes in the emulator's operators that its build must catch."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def generate(root, output):
    command = [sys.executable, "-B", root / "emulator/codegen/generate_exports.py", root, output]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codegen")
    assert generate(ROOT, folder / "generated").returncode == 0
    return folder


@pytest.mark.parametrize(
    ("name", "compiles"),
    [
        ("self", True),
        ("outOut|indices", True),
        ("slef", False),
        ("self|slef", False),
        ("cubeMathType", False),  # only other families have it
    ],
)
def test_a_parameter_name_must_exist_in_the_family(build_folder, name, compiles):
    source = f'#include "generated/indexing.h"\nconstexpr emu::ParameterName kName = "{name}";'
    compiler = os.environ.get("CXX", "c++")
    command = [compiler, "-std=c++20", "-fsyntax-only", f"-I{ROOT}", f"-I{build_folder}"]
    result = subprocess.run(
        [*command, "-xc++", "-"], input=source, capture_output=True, text=True, check=False
    )
    assert (result.returncode == 0) == compiles, result.stderr
    assert ("no_entry_of_this_family_has_such_a_parameter" in result.stderr) != compiles


@pytest.fixture
def ops(tmp_path):
    for folder in ("abi", "emulator"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path / "emulator/ops"


@pytest.mark.parametrize(
    ("ledger", "missing"),
    [("matmul/ffn.ledger", "['FFNV2']"), ("../hccl/functions.ledger", "'HcclAllReduce'")],
)
def test_every_entry_needs_a_row_in_the_ledger(ops, tmp_path, ledger, missing):
    (ops / ledger).unlink()
    result = generate(tmp_path, tmp_path / "generated")
    assert result.returncode != 0
    assert ".ledger file" in result.stderr and missing in result.stderr


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("slef.rank > 1", "slef is not a parameter"),
        ("alpha == 1", "alpha needs .value or .dtype"),
        ("self.colour > 1", "a tensor has no colour"),
        ("self.rank > 1 -> soon", "soon is not a status"),
    ],
)
def test_a_bad_rule_is_named(ops, tmp_path, rule, message):
    (ops / "pointwise/more.ini").write_text(f"[Add]\nrules = {rule}\n")
    result = generate(tmp_path, tmp_path / "generated")
    assert result.returncode != 0
    assert f"the rules of Add are invalid: {message}" in result.stderr


def test_the_adapter_expects_each_late_refusal(build_folder):
    """Otherwise the refusal would come on the task queue's thread, where nothing can fall back."""
    exports = "".join(path.read_text() for path in build_folder.glob("generated/*_exports.cpp"))
    definitions = exports.split("constexpr Operator operator_")
    late = {text.partition("{")[0] for text in definitions if "Rules::kLate" in text}
    adapter = "".join(path.read_text() for path in ROOT.glob("csrc/ops/**/*.cpp"))
    called = set(re.findall(r"aclnn::(\w+)", adapter))
    expected = re.findall(r"&aclnn::(\w+)", (ROOT / "csrc/launch/known_calls.cpp").read_text())
    avoided = {"ApplyAdamWV2", "ApplyTopKTopP"}  # The adapter never makes their failing calls.
    assert late and late & called <= {*expected, *avoided}


def test_limits_must_be_in_the_folder_of_their_family(ops, tmp_path):
    (ops / "matmul/ffn.ini").rename(ops / "attention/ffn.ini")
    result = generate(tmp_path, tmp_path / "generated")
    assert result.returncode != 0
    assert "emulator/ops/attention/: ['FFNV2']" in result.stderr
