"""Runs a notebook's code cells in order, in its folder, as Jupyter's "Run All" does.

python -m torch_npu_tools.in_script.notebook NOTEBOOK [ARGS...]
"""

import ast
import asyncio
import builtins
import inspect
import linecache
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from torch_npu_tools.check.notebook import Cell, code_cells


def _expand(text: str, frame: FrameType) -> str:
    """Replace `{expression}` and `$name` by their values in Python, where they have one."""

    def value(match: re.Match[str]) -> str:
        if match[0] in ("{{", "}}", "$$"):
            return match[0][0]
        try:
            return str(eval(match[1] or match[2], frame.f_globals, frame.f_locals))
        except Exception:  # It is meant for the shell.
            return match[0]

    return re.sub(r"\{\{|\}\}|\$\$|\{([^{}]+)\}|\$([A-Za-z_]\w*)", value, text)


def _magic(name: str, argument: str, body: str = "") -> list[str] | None:
    argument = _expand(argument, sys._getframe(1)).strip()
    sys.stdout.flush()
    if name == "!!":
        return subprocess.getoutput(argument).splitlines()
    if name == "!":  # As in Jupyter, a failure does not stop the notebook.
        subprocess.run(["bash", "-c", argument], check=False)
    elif name == "cd":
        os.chdir(os.path.expanduser(argument.removeprefix("-q ").strip("\"'") or "~"))
    elif name in ("env", "set_env"):
        if match := re.fullmatch(r"([^=\s]+)\s*[=\s]\s*(.*)", argument):
            os.environ[match[1]] = match[2]
    elif name == "writefile":
        *options, file = shlex.split(argument)
        mode = "a" if {"-a", "--append"}.intersection(options) else "w"
        with open(os.path.expanduser(file), mode, encoding="utf-8") as output:
            output.write(body)
    else:
        subprocess.run([name, *shlex.split(argument)], input=body.encode(), check=True)
    return None


def _display(*objects: object, **_: object) -> None:
    for item in objects:
        if item is not None:
            print(repr(item))


def _run(cell: Cell, namespace: dict[str, Any]) -> None:
    lines = [f"{line}\n" for line in cell.source.split("\n")]
    linecache.cache[cell.file] = (len(cell.source), None, lines, cell.file)
    tree = ast.parse(cell.source, cell.file)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr) and not cell.source.rstrip().endswith(";"):
        call = ast.Call(ast.Name("__display__", ast.Load()), [last.value], [])
        last.value = ast.fix_missing_locations(ast.copy_location(call, last.value))
    code = compile(tree, cell.file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    result = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.run(result)


def main() -> None:
    del sys.argv[0]
    cells = code_cells(sys.argv[0])
    os.chdir(Path(sys.argv[0]).parent)
    sys.path[0] = ""  # Imports follow the working directory, which %cd changes.
    os.environ.setdefault("MPLBACKEND", "Agg")  # A window would wait to be closed.
    vars(builtins).update(__magic__=_magic, __display__=_display, display=_display)
    module = sys.modules["__main__"] = ModuleType("__main__")  # pickle finds classes there.
    for cell in cells:
        _run(cell, vars(module))


if __name__ == "__main__":
    main()
