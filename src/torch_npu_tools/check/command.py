"""Turns the end of the command line into the command to run."""

import os
import shutil
import sys
from typing import NamedTuple

from torch_npu_tools.check import notebook
from torch_npu_tools.check.errors import CannotCheck

_NOTEBOOK_RUNNER = "torch_npu_tools.in_script.notebook"


class Command(NamedTuple):
    """A command, and what the report must say about it."""

    words: list[str]
    notes: list[str]
    may_start_any_python: bool = False


def _notebook(words: list[str]) -> Command:
    cells = notebook.code_cells(words[0])
    lines = [f"cell {cell.number}, line {line}" for cell in cells for line in cell.skipped]
    notes = [f"No packages were installed. Skipped: {'; '.join(lines)}."] if lines else []
    return Command([sys.executable, "-m", _NOTEBOOK_RUNNER, *words], notes, True)


def _program(words: list[str]) -> Command:
    if shutil.which(words[0]):
        return Command(words, [], True)
    if os.path.isfile(words[0]):
        hint = "For a shell script, write `bash` before it."
        raise CannotCheck(f"{words[0]} is not executable, or needs ./ before it. {hint}")
    raise CannotCheck(f"there is no command {words[0]}")


def parse(words: list[str], is_module: bool) -> Command:
    """Return the command for a script, a notebook, a module, or a program after `--`."""
    is_program = words[:1] == ["--"]
    words = words[is_program:]
    if not words:
        raise CannotCheck("name a script or a notebook, or give a command after --")
    if is_module:
        return Command([sys.executable, "-m", *words], [])
    if is_program and not words[0].endswith((".py", notebook.SUFFIX)):
        return _program(words)
    if not os.path.exists(words[0]):
        hint = ". To check a command, write -- before it." if shutil.which(words[0]) else ""
        raise CannotCheck(f"there is no script {words[0]}{hint}")
    if words[0].endswith(".sh"):
        raise CannotCheck(f"{words[0]} is not Python. Write `torch-npu check -- bash {words[0]}`.")
    if words[0].endswith(notebook.SUFFIX):
        return _notebook(words)
    return Command([sys.executable, *words], [])
