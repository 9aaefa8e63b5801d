"""The check of Python's layers passes on the tree, and catches each kind of violation."""

import runpy
from pathlib import Path

import pytest

violations = runpy.run_path(str(Path(__file__).parents[2] / "tools/python_layers.py"))["violations"]


def check(tmp_path, file, text):
    for name in (
        "__init__.py",
        "_C.pyi",
        "npu/__init__.py",
        "npu/streams.py",
        "asd/__init__.py",
        file,
    ):
        path = tmp_path / "src/torch_npu" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if name == file else "")
    return violations(tmp_path / "src")


def test_the_tree_keeps_to_its_layers():
    assert violations() == []


@pytest.mark.parametrize(
    "file, text, message",
    [
        ("npu/streams.py", "from torch_npu import asd", "streams.py:1: imports torch_npu.asd"),
        ("npu/streams.py", "def f():\n    import torch_npu.asd as a", "streams.py:2: imports"),
        ("npu/streams.py", "from .. import asd", "later layer"),
        ("npu/__init__.py", "from ..asd import start", "later layer"),
        ("npu/__init__.py", "importlib.import_module('torch_npu.asd')", "later layer"),
        ("asd/detector.py", "import torch_npu", "facade torch_npu;"),
        ("asd/detector.py", "import torch_npu.npu.streams", "facade torch_npu;"),
        ("asd/detector.py", "from torch_npu import npu", "facade torch_npu.npu;"),
        ("asd/detector.py", "from torch_npu.npu import Stream", "facade torch_npu.npu;"),
        ("stray.py", "", "belongs to no layer"),
    ],
)
def test_a_planted_violation_is_found(tmp_path, file, text, message):
    (found,) = check(tmp_path, file, text)
    assert message in found


def test_submodules_of_the_facades_may_be_imported(tmp_path):
    text = "from torch_npu import _C\nfrom torch_npu.npu import streams"
    assert check(tmp_path, "asd/detector.py", text) == []
