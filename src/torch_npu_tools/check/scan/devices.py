"""Recognizes tests of a device's type.

`device.type` and `str(device)` say "npu" once the device is an NPU. A string that the program
made itself, such as `args.device`, still says "cuda". So each operand is traced to its origin.
"""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from torch_npu_tools.check.scan.program import Program
from torch_npu_tools.check.scan.sources import Source, last_name, spelled, string

_MAX_DEPTH = 12
_SETTINGS = re.compile(r"\w*(args|opts?|options|cfg|conf|config|settings|hparams|FLAGS)")
_DEVICE_FUNCTIONS = ("torch.device", "torch.get_default_device")
_STRING_METHODS = ("lower", "upper", "strip", "split", "rsplit", "partition", "rpartition")


class _Holds(Enum):
    DEVICE = auto()  # A torch.device.
    NAME = auto()  # Text that names a real device or a process group's backend.


class DeviceTest(NamedTuple):
    """A test of a real device's name against literals.

    Attributes:
        names: The literals, such as "cuda" and "cpu".
        is_positive: Whether the test is true if one of them matches.
    """

    names: frozenset[str]
    is_positive: bool = True

    @property
    def names_cuda(self) -> bool:
        return any(re.search(r"\b(cuda|nccl)\b", name, re.IGNORECASE) for name in self.names)

    @property
    def names_npu(self) -> bool:
        return any(re.search(r"\b(npu|hccl|privateuse)", n, re.IGNORECASE) for n in self.names)


class Devices:
    """Answers questions about the devices in a program's expressions."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[ast.AST, _Holds | None] = {}
        self._depth = 0

    def test(self, source: Source, node: ast.AST) -> DeviceTest | None:
        """Return what the node tests a device for, or None if it is no such test."""
        for subject, literals, is_positive in self._comparisons(source, node):
            names = frozenset(self.strings(source, literals))
            if names and self._holds(source, subject) is _Holds.NAME:
                return DeviceTest(names, is_positive)
        return None

    def _comparisons(
        self, source: Source, node: ast.AST
    ) -> Iterator[tuple[ast.expr, ast.AST, bool]]:
        match node:
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                if isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                    is_positive = isinstance(operator, ast.Eq | ast.In)
                    yield from ((left, right, is_positive), (right, left, is_positive))
            case ast.Call(func=ast.Attribute(value=value, attr=method), args=[argument, *_]):
                if method == "startswith":
                    yield value, argument, True
                elif method == "get":
                    yield argument, value, True
            case ast.Subscript(value=table, slice=key, ctx=ast.Load()):
                if isinstance(key, ast.Attribute) and key.attr == "type":
                    yield key, table, True
            case ast.match_case(pattern=pattern):
                statement = source.parents[node]
                assert isinstance(statement, ast.Match)
                yield statement.subject, pattern, True

    def strings(self, source: Source, node: ast.AST, depth: int = 2) -> Iterator[str]:
        """Yield the literal strings in an expression, or in the variable that it names."""
        inner: list[ast.AST] = []
        match node:
            case ast.Constant() if text := string(node):
                yield text
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                inner += items
            case ast.Dict(keys=keys):
                inner += filter(None, keys)
            case ast.MatchValue() | ast.MatchOr():
                inner += ast.iter_child_nodes(node)
            case ast.Name() | ast.Attribute() if depth:
                # What a caller passes may differ from call to call, so parameters are left out.
                if not any(isinstance(d, ast.arg) for d in source.definitions(node)):
                    for other, value in self._program.values(source, node):
                        yield from self.strings(other, value, depth - 1)
        for item in inner:
            yield from self.strings(source, item, depth)

    def _holds(self, source: Source, node: ast.expr) -> _Holds | None:
        if node not in self._known and self._depth < _MAX_DEPTH:
            self._known[node] = None  # A variable may be defined in terms of itself.
            self._depth += 1
            self._known[node] = self._trace(source, node)
            self._depth -= 1
        return self._known.get(node)

    def _trace(self, source: Source, node: ast.expr) -> _Holds | None:
        origins: list[tuple[Source, ast.expr]] = []
        match node:
            case ast.Attribute(value=owner, attr="type"):
                is_setting = _SETTINGS.fullmatch(last_name(owner)) or spelled(owner) == "self"
                is_setting = is_setting or bool(re.match(r"(self\.)?(cfg|conf)", spelled(owner)))
                is_device = not is_setting or self._holds(source, owner) is _Holds.DEVICE
                return _Holds.NAME if is_device else None
            case ast.Call():
                return self._trace_call(source, node)
            case ast.JoinedStr(values=[ast.FormattedValue(value=value), *_]):
                return self._holds(source, value) and _Holds.NAME
            case ast.Subscript(value=value):
                return _Holds.NAME if self._holds(source, value) is _Holds.NAME else None
            case ast.IfExp(body=body, orelse=orelse):
                origins = [(source, body), (source, orelse)]
            case ast.BoolOp(values=values):
                origins = [(source, value) for value in values]
            case ast.NamedExpr(value=value):
                origins = [(source, value)]
            case ast.Name() | ast.Attribute():
                origins = list(self._program.values(source, node))
                if self._is_declared_device(source, node, is_assigned=bool(origins)):
                    return _Holds.DEVICE
        return self._first(origins)

    def _first(self, origins: list[tuple[Source, ast.expr]]) -> _Holds | None:
        return next(filter(None, (self._holds(*origin) for origin in origins)), None)

    def _is_declared_device(self, source: Source, node: ast.expr, is_assigned: bool) -> bool:
        if isinstance(node, ast.Attribute) and node.attr == "device" and not is_assigned:
            # A tensor's or a model's device. That of an object with settings is usually text.
            owner = last_name(node.value)
            return not (owner in ("self", "cls") or _SETTINGS.fullmatch(owner))
        parameters = [d for d in source.definitions(node) if isinstance(d, ast.arg)]
        annotations = filter(None, (parameter.annotation for parameter in parameters))
        return "torch.device" in map(source.qualified, annotations)

    def _trace_call(self, source: Source, call: ast.Call) -> _Holds | None:
        name, qualified = last_name(call), source.qualified(call.func)
        if qualified in _DEVICE_FUNCTIONS or name == "current_accelerator":
            return _Holds.DEVICE
        if qualified == "torch.distributed.get_backend":
            return _Holds.NAME
        if name in ("str", "repr") and call.args:
            return self._holds(source, call.args[0]) and _Holds.NAME
        if isinstance(call.func, ast.Attribute):
            if name == "type" and not call.args and not call.keywords:  # torch.npu.FloatTensor
                return _Holds.NAME
            if name in _STRING_METHODS:
                return self._holds(source, call.func.value)
        return self._first(list(self._program.values(source, call)))
