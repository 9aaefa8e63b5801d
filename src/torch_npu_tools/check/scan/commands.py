"""Finds the Python code that a command starts, whatever launcher or shell script it goes through.

This is a guess from the command's words. The files that the processes really load are added later.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from torch_npu_tools.check import notebook
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.scan.sources import Unreadable, read

_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_PYTHON = re.compile(r"python[\d.]*")
_MAX_TEST_FOLDERS = 2000
# pytest's default `norecursedirs`, and folders that never hold the user's tests.
_NO_TESTS = re.compile(r"\..*|.*\.egg|build|dist|node_modules|venv|site-packages|__pycache__")
_LEADING_VARIABLE = re.compile(r"^.*(\$\w+|[)}`])/")  # As in "$(dirname "$0")/train.py".


def module_files(module: str, folders: list[str]) -> list[str]:
    """Return the files that importing a module runs: those of its packages, and then its own."""
    files: list[str] = []
    for part in filter(None, module.split(".")):
        bases = [os.path.join(folder, part) for folder in folders]
        candidates = (base + ending for base in bases for ending in ("/__init__.py", ".py"))
        file = next(filter(os.path.isfile, candidates), None)
        if file is None:
            folders = list(filter(os.path.isdir, bases))  # It may be a namespace package.
        else:
            files.append(file)
            folders = [os.path.dirname(file)] if file.endswith("/__init__.py") else []
    return files


def _words(script: str) -> Iterator[str]:
    """Yield the words of a shell script. A quote that is never closed ends only its own line."""
    for line in re.sub("[\r\0]", "", script).replace("\\\n", " ").split("\n"):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        with suppress(ValueError):
            yield from lexer


def _test_files(top: str) -> Iterator[str]:
    for folder, inner, files in islice(os.walk(top), _MAX_TEST_FOLDERS):
        inner[:] = sorted(name for name in inner if not _NO_TESTS.fullmatch(name))
        names = (n for n in sorted(files) if re.fullmatch(r"(test_.*|.*_test|conftest)\.py", n))
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))


def _interpreter(path: str) -> str:
    """Return the `#!` line of a file, or "" if it has none."""
    with suppress(OSError), open(path, "rb") as file:
        line = os.fsdecode(file.readline(512))
        return line if line.startswith("#!") else ""
    return ""


class Command:
    """What a command names.

    Attributes:
        scripts: The Python files and notebooks that it runs as `__main__`.
        tests: The files that pytest collects.
        modules: The names after `-m`.
        code: The programs after `python -c`.
        launchers: The files of the commands that it finds through PATH.
        words: Its arguments, with those of the shell scripts that it runs.
    """

    def __init__(self, command: list[str]) -> None:
        self.scripts: list[str] = []
        self.tests: list[str] = []
        self.modules: list[str] = []
        self.code: list[str] = []
        self.launchers: list[str] = []
        self.words: list[str] = []
        self.folders = [os.getcwd()]
        self._shell_scripts: set[str] = set()
        self._add(command)

    def _find(self, word: str) -> str:
        """Return the path of the file or folder that a word names, or ""."""
        names = os.path.expanduser(os.path.expandvars(word)), _LEADING_VARIABLE.sub("", word)
        paths = (os.path.join(folder, name) for name in names for folder in self.folders)
        return next((os.path.abspath(path) for path in paths if word and os.path.exists(path)), "")

    def _add(self, words: list[str]) -> None:
        self.words += words
        program, runs_pytest, tests = "", False, len(self.tests)
        for previous, word in zip(["", *words], words, strict=False):
            name, path = os.path.basename(word), self._find(word.partition("::")[0])
            if name in ("pytest", "py.test"):
                program, runs_pytest = "pytest", True
            elif name in _SHELLS or _PYTHON.fullmatch(name):
                program = name
            elif program in _SHELLS and re.fullmatch(r"-[a-z]*c", previous):
                self._add(list(_words(word)))
            elif previous == "-c" and program.startswith("python"):
                self.code.append(word)
            elif previous in ("-m", "--module") and program != "pytest":
                self.modules.append(word)
                program = ""
            elif previous == "cd" and os.path.isdir(path):
                self.folders.insert(0, path)
            elif program == "pytest" and path:
                is_module = os.path.isfile(path) and path.endswith(".py")
                self.tests += [path] if is_module else _test_files(path)
            elif path and self._add_file(path, os.path.basename(previous)):
                program = ""
            elif re.fullmatch(r"[a-z][\w-]*", word):
                self._add_launcher(word)
        if runs_pytest and len(self.tests) == tests:
            self.tests += _test_files(self.folders[0])

    def _add_file(self, path: str, previous: str) -> bool:
        """Add the path if it is a program, and return whether it is."""
        after_python = _PYTHON.fullmatch(previous)
        if os.path.isdir(path) and after_python:
            path = os.path.join(path, "__main__.py")
        if not os.path.isfile(path):  # Reading a pipe would take its content from the program.
            return False
        interpreter = _interpreter(path)
        if path.endswith(notebook.SUFFIX):
            self._add_notebook(path)
        elif path.endswith(".py") or "python" in interpreter or after_python:
            self.scripts.append(path)
        elif path.endswith(".sh") or previous in _SHELLS or re.search(r"sh\b", interpreter):
            if (real := os.path.realpath(path)) not in self._shell_scripts:
                self._shell_scripts.add(real)
                self.folders.append(os.path.dirname(path))
                with suppress(Unreadable):
                    self._add(list(_words(read(path).decode("utf-8-sig", "replace"))))
        else:
            return False
        return True

    def _add_notebook(self, path: str) -> None:
        if path not in self.scripts:
            self.scripts.append(path)
            self.folders.insert(0, os.path.dirname(path))
            with suppress(CannotCheck, OSError):  # The scan reports this when it reads the cells.
                text = "\n".join(line for cell in notebook.code_cells(path) for line in cell.lines)
                for line in re.findall(r"^\s*!(.*)", text.replace("\\\n", " "), re.MULTILINE):
                    self._add(list(_words(line)))

    def _add_launcher(self, name: str) -> None:
        folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        if (path := shutil.which(name, path=folders)) and "python" in _interpreter(path):
            self.launchers.append(path)
