"""Reads a Jupyter notebook's code cells as plain Python, with the same line numbers.

A magic or a `!` line becomes a call of `__magic__`, which in_script/notebook.py defines.
"""

import ast
import json
import os
import re
import textwrap
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from torch_npu_tools.check.errors import CannotCheck

SUFFIX = ".ipynb"
_CELL_FILE = re.compile(r"(.*\.ipynb)#cell-(\d+)", re.DOTALL)
_MAGIC = re.compile(r"(\s*)([\w\s,.()]+=\s*)?(?:!!?|%(\w+)\s*)(.*)")
_HELP = re.compile(r"(\s*)(\?.*|[\w.*]+\?\??\s*)")
_TIMING_OPTIONS = re.compile(r"(?:-[nrp]\s*\d+\s+|-[tcqo]\s+)*")
# These would change the environment that is being checked, and could replace torch_npu.
_INSTALLS = re.compile(r"\b(pip3?|uv|conda|mamba|apt|apt-get)\b[^;&|]*\s(install|uninstall|add)\b")
_INSTALLERS = {"pip", "uv", "conda", "mamba"}
_TIMERS = {"time", "timeit"}
_SHELLS = {"bash", "sh"}
_WITHOUT_EFFECT = {
    *("autoreload", "autosave", "config", "load_ext", "reload_ext", "matplotlib", "precision"),
    *("tensorboard", "watermark", "who", "whos", "xmode", "pwd", "ls"),
}


class Cell(NamedTuple):
    """A code cell."""

    number: int  # Its position among all cells, from 1.
    file: str  # The file name that its code has in frames and findings.
    source: str  # Plain Python.
    lines: list[str]  # As the user wrote them.
    skipped: list[int]  # The lines that install packages, which are left out.


def split_file(file: str) -> tuple[str, int | None]:
    """Return the notebook and the cell that a `Cell.file` names. Other files have no cell."""
    match = _CELL_FILE.fullmatch(file)
    return (match[1], int(match[2])) if match else (file, None)


def _refusal(message: str, line: int) -> SyntaxError:
    return SyntaxError(message, ("", line, 0, ""))


def _syntax_error(lines: list[str]) -> SyntaxError | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            return error
    return None


def _translate_line(text: str, number: int, skipped: list[int]) -> str | None:
    """Return the Python for a line in IPython's syntax, or None if it is not such a line."""
    if match := _HELP.fullmatch(text):
        return f"{match[1]}pass"
    if not (match := _MAGIC.fullmatch(text)):
        return None
    indent, target, name, argument = match[1], match[2] or "", match[3] or "!", match[4]
    if name in _TIMERS:
        return indent + target + _TIMING_OPTIONS.sub("", argument, count=1)
    if name in _INSTALLERS or (name == "!" and _INSTALLS.search(argument)):
        skipped.append(number)
        return f"{indent}{target}[]" if target else f"{indent}pass"
    if name in _WITHOUT_EFFECT and not target:
        return f"{indent}pass"
    if name not in ("!", "cd", "env", "set_env"):
        raise _refusal(f"the magic %{name} is not supported", number)
    return f"{indent}{target}__magic__({'!!' if target and name == '!' else name!r}, {argument!r})"


def _translate_lines(lines: list[str], skipped: list[int]) -> list[str]:
    # Only Python's parser can tell a magic from a line inside a string or brackets.
    while error := _syntax_error(lines):
        first = last = min(error.lineno or 1, len(lines)) - 1
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        text = " ".join(line.removesuffix("\\") for line in lines[first : last + 1])
        if (python := _translate_line(text, first + 1, skipped)) is None:
            raise error
        lines[first : last + 1] = [python, *[""] * (last - first)]
    return lines


def _translate(text: str, skipped: list[int]) -> str:
    lines = textwrap.dedent(text).split("\n")
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        if not (match := re.fullmatch(r"%%(\w+)\s*(.*)", line)):
            break
        name, argument, body = match[1], match[2], lines[index + 1 :]
        if name in _TIMERS or name == "capture":
            setup = _TIMING_OPTIONS.sub("", f"{argument} ", count=1).strip()
            lines[index] = setup if name == "timeit" else ""
            continue
        if name in _SHELLS and _INSTALLS.search("\n".join(body)):
            skipped.append(index + 1)
            return ""
        if name not in (*_SHELLS, "writefile"):
            raise _refusal(f"the magic %%{name} is not supported", index + 1)
        content = "\n".join(body).removesuffix("\n") + "\n"
        return "\n" * index + f"__magic__({name!r}, {argument!r}, {content!r})"
    return "\n".join(_translate_lines(lines, skipped))


def _sources(path: Path) -> dict[int, str]:
    try:
        content: Any = json.loads(path.read_bytes())  # This accepts a byte-order mark.
        language = content.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        if not language.lower().startswith("python"):
            raise CannotCheck(f"{path} is a notebook in {language}, not in Python")
        cells = enumerate(content["cells"], 1)
        return {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, RecursionError) as error:
        raise CannotCheck(f"{path} is not a notebook, since it is not JSON: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise CannotCheck(f"{path} is not a notebook in Jupyter's format 4") from None


def code_cells(path: str | Path) -> list[Cell]:
    """Return a notebook's code cells.

    Raises:
        CannotCheck: if it is broken, or has a syntax error or a magic that is not supported.
    """
    cells = []
    for number, text in _sources(Path(path)).items():
        text = re.sub("\r\n?", "\n", text)
        skipped: list[int] = []
        try:
            source = _translate(text, skipped)
        except SyntaxError as error:
            raise CannotCheck(f"{path}, cell {number}, line {error.lineno}: {error.msg}") from None
        except ValueError as error:  # It contains a null character.
            raise CannotCheck(f"{path}, cell {number}: {error}") from None
        file = f"{os.path.abspath(path)}#cell-{number}"
        cells.append(Cell(number, file, source, text.split("\n"), skipped))
    return cells
