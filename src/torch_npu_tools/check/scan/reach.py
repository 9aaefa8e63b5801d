"""Works out which functions and modules run, from the calls in the source and the run itself."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torch_npu_tools.check.scan.guards import CALL_ERRORS, IMPORT_ERRORS, Guard, Guards
from torch_npu_tools.check.scan.sources import Function, Source, last_name

# These call the function that they are given.
_RUNNERS = ("spawn", "start_processes", "Process", "Thread", "Fire", "notebook_launcher")


class Run(NamedTuple):
    """What the processes recorded.

    Attributes:
        lines: The files and lines that were on the stack while an operator ran.
        scripts: The files that ran as `__main__`.
        modules: The top-level modules of the libraries that were imported.
        is_complete: Whether the program reached its end without an error.
    """

    lines: frozenset[tuple[str, int]] = frozenset()
    scripts: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()
    is_complete: bool = False


class Reach:
    """Tells how sure it is that a line runs."""

    def __init__(self, guards: Guards, run: Run) -> None:
        self.guards, self.program, self.run = guards, guards.program, run
        self._edges: dict[ast.AST, list[tuple[ast.AST, Guard]]] = defaultdict(list)
        weakest: dict[ast.AST, Guard] = {}
        for caller, callee, guard in self._all_edges():
            self._edges[caller].append((callee, guard))
            weakest[callee] = min(guard, weakest.get(callee, guard))
        entries: set[ast.AST] = {source.tree for source in self.program.entries}
        # The scopes that are entered only under a handler, or never.
        self._protected = {s: g for s, g in weakest.items() if g >= Guard.HANDLER}
        for scope in entries:
            self._protected.pop(scope, None)
        seen = {source.tree for source in self.program.executed} | set(self._seen_running())
        self._certain = self._closure(entries | (seen - set(self._protected)))
        callees = (callee for scope in self._certain | seen for callee in self._callees(scope))
        self._likely = self._closure({*self._certain, *seen, *callees})

    def guard(self, source: Source, node: ast.AST, errors: tuple[str, ...] = CALL_ERRORS) -> Guard:
        """Return the guard of a node within the whole program."""
        scope = source.scopes[node]
        outer = Guard.NONE if scope in self._certain else Guard.CONDITION
        if self._protected.get(scope) is Guard.HANDLER:
            outer = Guard.HANDLER
        return max(outer, self.guards.of(source, node, errors))

    def is_likely(self, source: Source, node: ast.AST) -> bool:
        """Return whether the node's function runs, or one that runs may call it."""
        return source.scopes[node] in self._likely

    def _callees(self, scope: ast.AST, most: Guard = Guard.HANDLER) -> Iterator[ast.AST]:
        return (callee for callee, guard in self._edges[scope] if guard <= most)

    def _closure(self, scopes: Iterable[ast.AST]) -> set[ast.AST]:
        """Return the scopes, with all those that they enter unconditionally."""
        found, pending = set(scopes), list(scopes)
        while pending:
            callees = set(self._callees(pending.pop(), Guard.NONE)) - found
            found |= callees
            pending += callees
        return found

    def _seen_running(self) -> Iterator[ast.AST]:
        for file, line in self.run.lines:
            if source := self.program.source_of(file):
                line += source.cell_offsets.get(file, 0)
                around = [
                    function
                    for function in source.functions()
                    if function.body[0].lineno <= line <= (function.end_lineno or 0)
                ]
                yield max(around, key=lambda f: f.lineno) if around else source.tree

    def _all_edges(self) -> Iterator[tuple[ast.AST, ast.AST, Guard]]:
        for source, node, _, loads in self.program.imports:
            for loaded in loads:
                yield source.scopes[node], loaded.tree, self.guards.of(source, node, IMPORT_ERRORS)
        for source in self.program.sources:
            for name in self.program.references(source):
                for callee, guard in self._edges_of_name(source, name):
                    yield source.scopes[name], callee, guard
            for function in source.functions():
                # pytest calls tests, and a decorator may register a function with a framework.
                is_method = isinstance(source.parents[function], ast.ClassDef)
                if function.name.startswith("test") or (function.decorator_list and not is_method):
                    yield source.scopes[function], function, Guard.CONDITION

    def _edges_of_name(self, source: Source, name: ast.expr) -> Iterator[tuple[ast.AST, Guard]]:
        definitions, is_certain = self.program.resolve(source, name)
        if not definitions:
            return
        call = source.parents[name]
        call = source.parents[call] if isinstance(call, ast.keyword) else call
        is_called = isinstance(call, ast.Call) and (
            call.func is name or last_name(call) in _RUNNERS
        )
        guard = self.guards.of(source, name, IMPORT_ERRORS + CALL_ERRORS)
        guard = guard if is_certain and is_called else max(guard, Guard.CONDITION)
        for _, node, _ in definitions:
            if isinstance(node, ast.ClassDef):
                for method in (member for member in node.body if isinstance(member, Function)):
                    # A handler around the constructor does not cover the other methods.
                    later = guard if guard is Guard.DEAD else Guard.CONDITION
                    yield method, guard if method.name == "__init__" else later
            else:
                yield node, guard
