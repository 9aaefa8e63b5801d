"""Works out what stands between the start of a function and one of its lines."""

import ast
import re
from collections.abc import Iterator
from enum import IntEnum

from torch_npu_tools.check.scan.devices import Devices
from torch_npu_tools.check.scan.program import Program
from torch_npu_tools.check.scan.sources import Source, last_name, spelled, string

IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
CALL_ERRORS = ("AssertionError", "RuntimeError", "AttributeError", "OSError")
_EXITS = ("sys.exit", "exit", "quit", "os._exit", "parser.error")
_MAX_DEPTH = 6


class Guard(IntEnum):
    """How well a line is protected. Of several guards, the greatest counts."""

    NONE = 0  # It runs whenever its function does.
    CONDITION = 1  # It depends on a condition whose value is unknown.
    CUDA_CONDITION = 2  # The same, but the condition speaks of CUDA or a GPU.
    HANDLER = 3  # The program handles its failure.
    DEAD = 4  # It never runs on an NPU.


def aborts(statements: list[ast.stmt]) -> bool:
    """Return whether a block ends by raising an exception or by ending the program."""
    match statements:
        case [*_, ast.Raise()]:
            return True
        case [*_, ast.Expr(value=ast.Call(func=function))]:
            return spelled(function) in _EXITS
    return False


def leaves(statements: list[ast.stmt]) -> bool:
    """Return whether a block ends by skipping the rest of the block around it."""
    match statements:
        case [*_, ast.Return() | ast.Continue() | ast.Break()]:
            return True
        case [*_, ast.Expr(value=call)]:
            return last_name(call) in ("skip", "skipTest")
    return False


def mentions(node: ast.AST, pattern: str) -> bool:
    """Return whether a name or a string in the node matches the regular expression."""
    words = (last_name(inner) or string(inner) for inner in ast.walk(node))
    return any(re.search(pattern, word, re.IGNORECASE) for word in words)


def _catches(caught: list[ast.expr], errors: tuple[str, ...]) -> bool:
    names = {last_name(node) for expression in caught for node in ast.walk(expression)}
    return not caught or not names.isdisjoint((*errors, "Exception", "BaseException"))


class Guards:
    """Evaluates the conditions around a line as they would come out on a machine with an NPU."""

    def __init__(self, program: Program, transfer: bool) -> None:
        self.program, self.transfer = program, transfer
        self.devices = Devices(program)
        self._truths: dict[ast.AST, bool | None] = {}
        self._after_exits: dict[ast.AST, Guard] = {}

    def of(self, source: Source, node: ast.AST, errors: tuple[str, ...] = CALL_ERRORS) -> Guard:
        """Return a node's guard within its function. A handler counts if it catches `errors`."""
        guard, scope = Guard.NONE, source.scopes[node]
        while node is not scope:
            parent = source.parents[node]
            guard = max([guard, *self._guards(source, parent, node, errors)])
            if isinstance(node, ast.stmt):
                guard = max(guard, self._earlier_exits(source, node))
            node = parent
        return guard

    def _guards(
        self, source: Source, parent: ast.AST, node: ast.AST, errors: tuple[str, ...]
    ) -> Iterator[Guard]:
        match parent:
            case ast.If(test=test) | ast.While(test=test) if node is not test:
                if isinstance(parent, ast.If) or self._truth(source, test) is False:
                    yield self._when(source, test, node in parent.body)
            case ast.IfExp(test=test) if node is not test:
                yield self._when(source, test, node is parent.body)
            case ast.BoolOp(values=values):
                for value in values[: [id(v) for v in values].index(id(node))]:
                    yield self._when(source, value, isinstance(parent.op, ast.And))
            case ast.match_case(pattern=pattern) if node is not pattern:
                yield self._when(source, parent, True)
            case ast.ExceptHandler() | ast.Lambda():
                yield Guard.CONDITION
            case ast.Try() if node in parent.body or node in parent.orelse:
                for handler in parent.handlers:
                    caught = [handler.type] if handler.type else []
                    if _catches(caught, errors) and not aborts(handler.body):
                        yield Guard.HANDLER
                    elif _catches(caught, IMPORT_ERRORS) and not aborts(handler.body):
                        yield Guard.CONDITION  # An import before this line may fail.
            case ast.With(items=items) if node in parent.body:
                for call in (item.context_expr for item in items):
                    is_handler = last_name(call) in ("suppress", "raises", "assertRaises")
                    if is_handler and _catches(getattr(call, "args", []), errors):
                        yield Guard.HANDLER

    def _earlier_exits(self, source: Source, statement: ast.stmt) -> Guard:
        """Return the guard that earlier lines such as `if not available: return` provide."""
        if statement not in self._after_exits:
            guard = Guard.NONE
            for each in source.block(statement):
                self._after_exits[each] = guard
                if isinstance(each, ast.If):
                    for arm, is_taken in ((each.body, True), (each.orelse, False)):
                        if leaves(arm):
                            guard = max(guard, self._when(source, each.test, not is_taken))
                elif isinstance(each, ast.Try):
                    if any(leaves(handler.body) for handler in each.handlers):
                        guard = max(guard, Guard.CONDITION)
                elif last_name(getattr(each, "value", None) or each) == "importorskip":
                    guard = max(guard, Guard.CONDITION)
        return self._after_exits[statement]

    def _when(self, source: Source, test: ast.AST, wanted: bool) -> Guard:
        truth = self._truth(source, test)
        if truth is not None:
            return Guard.NONE if truth == wanted else Guard.DEAD
        condition = test.pattern if isinstance(test, ast.match_case) else test
        return Guard.CUDA_CONDITION if mentions(condition, "cuda|gpu") else Guard.CONDITION

    def _truth(self, source: Source, node: ast.AST, depth: int = 0) -> bool | None:
        if node not in self._truths and depth < _MAX_DEPTH:
            self._truths[node] = None  # A variable may be defined in terms of itself.
            self._truths[node] = self._evaluate(source, node, depth + 1)
        return self._truths.get(node)

    def _evaluate(self, source: Source, node: ast.AST, depth: int) -> bool | None:
        test = self.devices.test(source, node)
        if test and test.names_cuda and not test.names_npu and "cpu" not in test.names:
            return not test.is_positive
        match node:
            case ast.Constant(value=value) if depth == 1:
                return bool(value)  # A variable that holds a constant is often a setting.
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                truth = self._truth(source, operand, depth)
                return None if truth is None else not truth
            case ast.BoolOp(op=operator, values=values):
                truths = {self._truth(source, value, depth) for value in values}
                decisive = isinstance(operator, ast.Or)
                return decisive if decisive in truths else None if None in truths else not decisive
            case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[name]):
                if string(name) == "__main__":
                    return source.is_script
            case ast.Attribute(attr="is_cuda") if not self.transfer:
                return False
            case ast.Name() | ast.Attribute() | ast.Call():
                return self._evaluate_name(source, node, depth)
        return None

    def _evaluate_name(self, source: Source, node: ast.expr, depth: int) -> bool | None:
        qualified = source.qualified(node.func if isinstance(node, ast.Call) else node)
        if last_name(node) == "TYPE_CHECKING" or qualified == "torch.version.cuda":
            return False
        if qualified in ("torch.cuda.is_available", "torch.cuda.device_count"):
            return self.transfer
        if qualified in ("torch.npu.is_available", "torch_npu.npu.is_available"):
            return True
        if not all(source.assigned(d) for d in source.definitions(node)):
            return None  # It may be a parameter or a loop's variable.
        values = self.program.values(source, node)
        truths = {self._truth(other, value, depth) for other, value in values}
        return truths.pop() if len(truths) == 1 else None
