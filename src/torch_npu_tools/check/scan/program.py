"""Loads the user's files by following imports, and resolves names between those files."""

import ast
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from torch_npu_tools.check import notebook
from torch_npu_tools.check.report import Row, finding
from torch_npu_tools.check.scan.commands import Command, module_files
from torch_npu_tools.check.scan.sources import (
    Function,
    Source,
    Unreadable,
    last_name,
    parse,
    spelled,
    string,
)
from torch_npu_tools.user_code import Project

# A name that more classes share, such as `forward`, does not say which method is called.
_MAX_METHODS_OF_ONE_NAME = 8


class Import(NamedTuple):
    """An imported name, such as `apex.optimizers.FusedAdam`, and the user's files that it runs."""

    source: Source
    node: ast.AST
    name: str
    loads: list[Source]


class Definition(NamedTuple):
    """A function or a class of the user's."""

    source: Source
    node: Function | ast.ClassDef
    is_method: bool


def project_of(command: Command) -> Project:
    """Return the project to which the command's files belong."""
    scripts = [file for file in command.scripts if file.endswith((".py", notebook.SUFFIX))]
    return Project([os.getcwd(), *scripts, *command.tests])


def _imported_names(source: Source) -> Iterator[tuple[ast.AST, str]]:
    for plain in source.nodes(ast.Import):
        yield from ((plain, alias.name) for alias in plain.names)
    for member in source.nodes(ast.ImportFrom):
        base = "." * member.level + (f"{member.module}." if member.module else "")
        yield from ((member, base + alias.name) for alias in member.names)
    for call in source.nodes(ast.Call):
        if last_name(call) in ("import_module", "__import__") and call.args:
            yield from ((call, name) for name in [string(call.args[0])] if name)


def _import_root(file: str) -> str:
    """Return the first folder above a file that is not a package."""
    folder = os.path.dirname(file)
    while folder != "/" and os.path.isfile(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    return folder


class Program:
    """The user's files that a command runs or imports, and those among `executed`.

    Attributes:
        entries: The files that the command itself names.
        unreadable: A finding for each file that could not be scanned.
    """

    def __init__(self, command: Command, executed: Iterable[str] = ()) -> None:
        self.sources: list[Source] = []
        self.imports: list[Import] = []
        self.unreadable: list[Row] = []
        self._project = project_of(command)
        self._owns = cache(self._project.owns)
        self._real = cache(os.path.realpath)
        self._by_path: dict[str, Source | None] = {}
        self._own_modules: set[str] = {""}  # A relative import starts with the empty name.
        self._imported_by: dict[Source, dict[Source, None]] = defaultdict(dict)
        self._definitions: dict[str, list[Definition]] = defaultdict(list)

        executed = sorted({notebook.split_file(file)[0] for file in executed})
        folders = [os.path.dirname(os.path.realpath(script)) for script in command.scripts]
        folders = [*filter(self._owns_folder, folders), *command.folders]
        folders += [*map(_import_root, command.tests), *filter(os.path.isdir, sys.path[1:])]
        folders += map(_import_root, executed)  # The program may have extended sys.path.
        self.search_path = list(dict.fromkeys(folders))
        self._module_files = cache(lambda name: module_files(name, self.search_path))

        self.entries = self._load_entries(command)
        self.executed = self._load(executed)
        for source in self.sources:  # The list grows as imports are followed.
            self._follow_imports(source)
            defined: list[Function | ast.ClassDef] = [*source.functions()]
            for node in defined + source.nodes(ast.ClassDef):
                is_method = isinstance(source.parents[node], ast.ClassDef)
                self._definitions[node.name].append(Definition(source, node, is_method))

    def _owns_folder(self, folder: str) -> bool:
        return self._owns(os.path.join(folder, "__main__.py"))

    def _load_entries(self, command: Command) -> list[Source]:
        modules = [self._module_files(f"{module}.__main__") for module in command.modules]
        scripts = self._load([*command.scripts, *(files[-1] for files in modules if files)])
        for code in command.code:
            with suppress(Unreadable):  # Python's own message will be reported.
                scripts.append(Source("<string>", code, parse(code)))
                self.sources.append(scripts[-1])
        for script in scripts:
            script.is_script = True
        return scripts + self._load([*command.tests, *(f for files in modules for f in files)])

    def _load(self, paths: Iterable[str]) -> list[Source]:
        """Return the sources of those files that are the user's and can be parsed."""
        found = []
        for path in filter(self._owns, paths):
            if (real := self._real(path)) not in self._by_path:
                self._by_path[real] = self._parse(os.path.abspath(path))
            if source := self._by_path[real]:
                found.append(source)
        return found

    def _parse(self, path: str) -> Source | None:
        if not os.path.isfile(path):  # The program made the file, and has deleted it.
            return None
        try:
            source = Source.of_file(path)
        except Unreadable as error:
            location = {"file": path, "line": error.line, "source": ""}
            detail = f"The file was not scanned, since {error}."
            self.unreadable.append(finding("scan", os.path.basename(path), detail, location))
            return None
        self.sources.append(source)
        return source

    def _follow_imports(self, source: Source) -> None:
        for node, name in _imported_names(source):
            module = name.lstrip(".")
            if level := len(name) - len(module):
                package = os.path.normpath(os.path.join(source.folder, *[".."] * (level - 1)))
                files = [os.path.join(package, "__init__.py"), *module_files(module, [package])]
            else:
                files = self._module_files(name)
            loads = [loaded for loaded in self._load(files) if loaded is not source]
            self.imports.append(Import(source, node, name, loads))
            self._imported_by[source] |= dict.fromkeys(loads)
            if loads:
                self._own_modules.add(name.partition(".")[0])

    def source_of(self, path: str) -> Source | None:
        """Return the source of a file that has been loaded."""
        return self._by_path.get(self._real(notebook.split_file(path)[0]))

    def is_own(self, qualified: str) -> bool:
        """Return whether an imported name comes from one of the user's modules."""
        return bool(qualified) and qualified.partition(".")[0] in self._own_modules

    def resolve(self, source: Source, name: ast.AST) -> tuple[list[Definition], bool]:
        """Return the functions and classes that a name may mean, and whether that is certain.

        The type of `x` in `x.step` is unknown, so any method with that name may be meant.
        """
        qualified = source.qualified(name)
        named = self._definitions.get(qualified.rpartition(".")[2] or last_name(name), [])
        if not named or (qualified and not self.is_own(qualified)):
            return [], True
        methods = [d for d in named if d.is_method]
        if qualified:
            found = [d for d in named if d.source.scopes[d.node] is d.source.tree]
            found = [d for d in found if not d.is_method] or methods
            return found, len(found) == 1
        around = set(source.ancestors(name))
        visible = [d for d in named if d.source is source and source.parents[d.node] in around]
        if isinstance(name, ast.Name):
            found = [d for d in named if d.source is source and source.scopes[d.node] in around]
            found = [d for d in found if not d.is_method]
            return found, len(found) == 1
        if visible and spelled(name) == f"self.{last_name(name)}":
            return visible, True
        is_specific = len(methods) <= _MAX_METHODS_OF_ONE_NAME
        return methods if is_specific else [], False

    def references(self, source: Source) -> Iterator[ast.expr]:
        """Yield the names in a file that may mean one of the user's functions or classes."""
        for name in source.nodes(ast.Name):
            if name.id in self._definitions or self.is_own(source.aliases.get(name.id, "")):
                yield name
        yield from (node for node in source.nodes(ast.Attribute) if node.attr in self._definitions)

    def calls_of(self, source: Source, function: Function) -> list[tuple[Source, ast.Call]]:
        """Return the calls that may reach a function. `__init__` is reached through its class."""
        return self._calls.get(
            source.parents[function] if function.name == "__init__" else function, []
        )

    @cached_property
    def _calls(self) -> dict[ast.AST, list[tuple[Source, ast.Call]]]:
        calls: dict[ast.AST, list[tuple[Source, ast.Call]]] = defaultdict(list)
        for caller in self.sources:
            for name in self.references(caller):
                if isinstance(call := caller.parents[name], ast.Call) and call.func is name:
                    for definition in self.resolve(caller, name)[0]:
                        calls[definition.node].append((caller, call))
        return calls

    def values(self, source: Source, variable: ast.expr) -> Iterator[tuple[Source, ast.expr]]:
        """Yield the expressions that a variable may hold, or that a call may return."""
        if isinstance(variable, ast.Call):
            yield from self._returned(source, variable.func)
        elif definitions := source.definitions(variable):
            for definition in definitions:
                if isinstance(definition, ast.arg):
                    yield from self._arguments(source, definition)
                elif value := source.assigned(definition):
                    yield source, value
        elif self.is_own(qualified := source.qualified(variable)):
            for other in self._imported_by[source]:
                targets = other.globals_named(qualified.rpartition(".")[2])
                yield from ((other, value) for value in map(other.assigned, targets) if value)

    def _returned(self, source: Source, name: ast.expr) -> Iterator[tuple[Source, ast.expr]]:
        definitions, is_certain = self.resolve(source, name)
        for callee, function, _ in definitions if is_certain else []:
            for result in callee.nodes(ast.Return):
                if result.value and callee.scopes[result] is function:
                    yield callee, result.value

    def _arguments(self, source: Source, parameter: ast.arg) -> Iterator[tuple[Source, ast.expr]]:
        function = source.parents[source.parents[parameter]]
        assert isinstance(function, Function)
        names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
        names = names[1:] if names[:1] in (["self"], ["cls"]) else names
        for caller, call in self.calls_of(source, function):
            given: dict[str | None, ast.expr] = dict(zip(names, call.args, strict=False))
            given |= {keyword.arg: keyword.value for keyword in call.keywords}
            if parameter.arg in given:
                yield caller, given[parameter.arg]
