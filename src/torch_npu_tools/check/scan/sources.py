"""Parses one source file, and indexes its scopes, imported names and assignments."""

import ast
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import decode_source
from itertools import accumulate
from typing import TypeVar

from torch_npu_tools.check import notebook
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.report import Row

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Node = TypeVar("_Node", bound=ast.AST)

MAX_BYTES = 4 << 20
_MAX_QUOTED = 80


class Unreadable(Exception):
    """A file cannot be scanned. The message says why."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason)
        self.line = line


def read(path: str) -> bytes:
    """Return a source file's content."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"it cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MiB")
    return content


def parse(text: str) -> ast.Module:
    """Return the syntax tree of Python code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The program's own run shows the warnings.
            return ast.parse(text)
    except SyntaxError as error:
        raise Unreadable(f"it is not valid Python: {error.msg}", error.lineno or 1) from None
    except ValueError as error:
        raise Unreadable(f"it is not valid Python: {error}") from None
    except (RecursionError, MemoryError):
        raise Unreadable("its code is nested too deeply") from None


def spelled(node: ast.AST) -> str:
    """Return a name such as `self.device` as it is written, or "" for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c`, `a.b.c(x)` and `a["c"]`, or "" if the expression has no name."""
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            return key
    return ""


def string(node: ast.AST | None) -> str:
    """Return the value of a string literal, or "" for any other expression."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def is_under(name: str, *packages: str) -> bool:
    """Return whether the dotted name is one of the packages, or something in one."""
    return any(name == package or name.startswith(f"{package}.") for package in packages)


class Source:
    """A parsed file. A scope is the module or a function; a class's body runs in its scope."""

    def __init__(self, path: str, text: str, tree: ast.Module) -> None:
        self.path, self.tree = path, tree
        self.is_script = False
        self.cell_offsets: dict[str, int] = {}  # The number of lines before each cell.
        self.parents: dict[ast.AST, ast.AST] = {}
        self.scopes: dict[ast.AST, ast.AST] = {tree: tree}
        self.aliases: dict[str, str] = {}
        self._lines = text.split("\n")
        self._nodes: dict[type, list[ast.AST]] = defaultdict(list)
        self._assignments: dict[tuple[ast.AST, str], list[ast.expr]] = defaultdict(list)
        self._reads: dict[str, list[ast.expr]] = defaultdict(list)
        self._index_nodes()
        self._index_names()

    @classmethod
    def of_file(cls, path: str) -> "Source":
        """Read and parse a Python file or a notebook."""
        if path.endswith(notebook.SUFFIX):
            return cls._of_notebook(path)
        try:
            text = decode_source(read(path))
        except (SyntaxError, ValueError, LookupError) as error:
            raise Unreadable(f"its text cannot be decoded: {error}") from None
        return cls(path, text, parse(text))

    @classmethod
    def _of_notebook(cls, path: str) -> "Source":
        try:
            cells = notebook.code_cells(path)
        except (CannotCheck, OSError) as error:
            raise Unreadable(str(error).removesuffix(".")) from None
        text = "\n".join(cell.source for cell in cells)
        source = cls(path, text, parse(text))
        offsets = accumulate((cell.source.count("\n") + 1 for cell in cells), initial=0)
        source.cell_offsets = dict(zip((cell.file for cell in cells), offsets, strict=False))
        return source

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def _index_nodes(self) -> None:
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            self._nodes[type(node)].append(node)
            outer = self.scopes[node]
            body = node.body if isinstance(node, Function) else ()
            for child in reversed(list(ast.iter_child_nodes(node))):
                if child._fields or isinstance(child, ast.stmt):  # Operators are shared objects.
                    self.parents[child] = node
                    self.scopes[child] = node if child in body else outer
                    pending.append(child)

    def _index_names(self) -> None:
        for plain in self.nodes(ast.Import):
            for alias in plain.names:
                root = alias.name.partition(".")[0]
                self.aliases[alias.asname or root] = alias.name if alias.asname else root
        for member in self.nodes(ast.ImportFrom):
            base = "." * member.level + (f"{member.module}." if member.module else "")
            self.aliases |= {a.asname or a.name: base + a.name for a in member.names}
        names: list[ast.Name | ast.Attribute] = [*self.nodes(ast.Name), *self.nodes(ast.Attribute)]
        for node in names:
            if isinstance(node.ctx, ast.Store):
                name = spelled(node)
                self._assignments[self._owner(node, name), name].append(node)
            else:
                self._reads[last_name(node)].append(node)

    def _owner(self, node: ast.AST, name: str) -> ast.AST:
        """Return what holds a variable: a function, the class for `self.x`, or else the module."""
        classes = (outer for outer in self.ancestors(node) if isinstance(outer, ast.ClassDef))
        if name.startswith("self."):
            return next(classes, self.tree)
        return self.tree if "." in name else self.scopes[node]

    def nodes(self, kind: type[_Node]) -> list[_Node]:
        """Return the nodes of one type, in the order of the file."""
        return self._nodes[kind]  # type: ignore[return-value]

    def functions(self) -> list[Function]:
        """Return all functions and methods."""
        return [*self.nodes(ast.FunctionDef), *self.nodes(ast.AsyncFunctionDef)]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around a node, from the innermost to the module."""
        while node is not self.tree:
            node = self.parents[node]
            yield node

    def block(self, statement: ast.AST) -> list[ast.stmt]:
        """Return the list of statements that holds a statement."""
        parent = self.parents[statement]
        blocks = (getattr(parent, field, []) for field in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if statement in block)

    def qualified(self, node: ast.AST) -> str:
        """Return an imported name in full: `F.relu` gives `torch.nn.functional.relu`."""
        root, dot, rest = spelled(node).partition(".")
        return self.aliases[root] + dot + rest if root in self.aliases else ""

    def assigned(self, target: ast.AST) -> ast.expr | None:
        """Return the expression that is assigned to a target, if there is one of its own."""
        match parent := self.parents[target]:
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.NamedExpr(value=value):
                return value
            case ast.Tuple(elts=targets):
                values = self.assigned(parent)
                if isinstance(values, ast.Tuple) and len(values.elts) == len(targets):
                    return dict[ast.AST, ast.expr](zip(targets, values.elts, strict=True))[target]
        return None

    def globals_named(self, name: str) -> list[ast.expr]:
        """Return the targets of the module's assignments to a name."""
        return self._assignments.get((self.tree, name), [])

    def definitions(self, read: ast.expr) -> list[ast.expr | ast.arg]:
        """Return the assignments' targets and the parameter from which a variable may be read."""
        name = spelled(read)
        if not name or "." in name:
            return [*self._assignments.get((self._owner(read, name), name), [])] if name else []
        scope, around = self.scopes[read], set(self.ancestors(read))
        while True:
            found: list[ast.expr | ast.arg] = []
            for target in reversed(self._assignments.get((scope, name), [])):
                statement = self.parents[target]
                is_later = target.lineno > read.lineno and scope is self.scopes[read]
                if not is_later and statement not in around:
                    found.append(target)
                    if self.parents[statement] in around:  # It hides all earlier assignments.
                        return found
            if isinstance(scope, Function):
                arguments = ast.iter_child_nodes(scope.args)
                found += [a for a in arguments if isinstance(a, ast.arg) and a.arg == name]
            if found or scope is self.tree:
                return found
            scope = self.scopes[scope]

    def reads_of_name(self, name: str) -> list[ast.expr]:
        """Return the places that read a variable or an attribute with this name."""
        return self._reads.get(name, [])

    def reads(self, target: ast.expr) -> list[ast.expr]:
        """Return the places in this file that may read what is assigned to a target."""
        reads = self.reads_of_name(last_name(target))
        if isinstance(target, ast.Attribute):
            return [read for read in reads if isinstance(read, ast.Attribute)]
        return [read for read in reads if target in self.definitions(read)]

    def text_of(self, node: ast.expr | ast.pattern) -> str:
        """Return the start of an expression as it is written."""
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        text = self._lines[node.lineno - 1].encode(errors="replace")[node.col_offset : end]
        return text.decode(errors="replace")[:_MAX_QUOTED]

    def location(self, node: ast.AST) -> Row:
        """Return a finding's location. A method's call is where Python puts it: at its name."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            line = node.func.end_lineno or node.lineno
        else:
            line = getattr(node, "lineno", 1)
        cells = [(file, offset) for file, offset in self.cell_offsets.items() if offset < line]
        file, offset = cells[-1] if cells else (self.path, 0)
        return {"file": file, "line": line - offset, "source": self._lines[line - 1].strip()}
