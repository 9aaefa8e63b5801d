"""Read a file of CANN's unit tests, and find each call of a first phase with its expected status.

Nothing is compiled. A small interpreter follows the declarations, loops and branches of a test. A
statement that it cannot read makes the variables that it may change unknown, so a case is either
read exactly or reported as unreadable.
"""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cann_cases import syntax
from cann_cases.syntax import Group, Tree, Unreadable, inside, is_group
from cann_cases.values import CONSTANTS, FUNCTIONS, TRANSPARENT_METHODS, Tensor

DEFAULT_CHIP = "ASCEND910B"  # that of the tests' stub in each repository
ARCHITECTURES = {"DAV_2201": "ASCEND910B", "DAV_3510": "ASCEND950", "DAV_2002": "ASCEND310P"}
MAX_ITERATIONS = 1000
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.USub: operator.neg,
    ast.LShift: operator.lshift, ast.Not: operator.not_, ast.Eq: operator.eq,
    ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.And: all, ast.Or: any,
    ast.Div: lambda a, b: a // b if isinstance(a + b, np.integer) else a / b,
}  # fmt: skip
_FAILURES = (Unreadable, ArithmeticError, LookupError, TypeError, ValueError, AttributeError)


@dataclass
class Call:
    entry: str
    arguments: list[Any]
    chip: str
    has_workspace_size: bool = True  # false if the test passes null for it


@dataclass
class Expectation:
    call: Call
    status: int
    is_equal: bool  # whether the call must return that status, or must not


@dataclass
class Case:
    file: Path
    name: str
    entries: set[str]
    expectations: list[Expectation] = field(default_factory=list)
    unreadable: str = ""


class Interpreter:
    def __init__(self) -> None:
        self.chip = DEFAULT_CHIP
        self.scoped_chip = ""
        self.variables: dict[str, Any] = {}
        self.expectations: list[Expectation] = []

    def lookup(self, name: str) -> Any:
        if re.match(r"ASCEND\d|DAV_", name):
            return ARCHITECTURES.get(name, name)
        value = self.variables.get(name, CONSTANTS.get(name, Unreadable("an unknown name")))
        if isinstance(value, Unreadable):
            raise value
        return value

    def current_chip(self) -> str:
        return self.scoped_chip or self.chip

    def call(self, entry: str, arguments: list[Any], workspace_size: ast.expr) -> Call:
        is_null = ast.unparse(workspace_size) == "None"
        return Call(entry, arguments, self.current_chip(), not is_null)

    def method(self, owner: Any, name: str, arguments: list[ast.expr]) -> Any:
        if name in TRANSPARENT_METHODS:
            return owner
        if name.startswith("TestGetWorkspaceSize") and isinstance(owner, Call):
            return self.call(owner.entry, owner.arguments, arguments[0])
        match name, owner, list(map(self.evaluate, arguments)):
            case "size", list(), []:
                return np.int64(len(owner))
            case "push_back" | "emplace_back", list(), [item]:
                return owner.append(item)
            case "ViewDims" | "Format", Tensor(), [value]:
                setattr(owner, "shape" if name == "ViewDims" else "format", value)
                return owner
        raise Unreadable("an unknown method")

    def function(self, name: str, arguments: list[ast.expr]) -> Any:
        if name == "OP_API_UT":
            inputs, outputs, *others = map(self.evaluate, arguments[1:])
            return Call(ast.unparse(arguments[0])[5:], [*inputs, *outputs, *others], "")
        if found := re.fullmatch(r"aclnn(\w+)GetWorkspaceSize", name):
            return self.call(found[1], list(map(self.evaluate, arguments[:-2])), arguments[-2])
        values = list(map(self.evaluate, arguments))
        if name == "SetPlatformSocVersion":
            self.chip = values[0]
        elif name in ("SocVersionManager", "NpuArchManager"):
            self.scoped_chip = values[0]
        elif found := re.fullmatch(r"(?:EXPECT|ASSERT)_(EQ|NE)", name):
            call, status = sorted(values, key=lambda value: not isinstance(value, Call))
            if isinstance(call, Call):
                self.expectations.append(Expectation(call, int(status), found[1] == "EQ"))
        elif name in FUNCTIONS:
            return FUNCTIONS[name](*values)
        else:
            raise Unreadable("a helper function")
        return None

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.lookup(name)
            case ast.List(items):
                return list(map(self.evaluate, items))
            case ast.Subscript(owner, index):
                return self.evaluate(owner)[self.evaluate(index)]
            case ast.Call(ast.Attribute(_, "GetSocVersion" | "GetCurNpuArch")):
                return self.current_chip()
            case ast.Call(ast.Attribute(owner, name), arguments):
                return self.method(self.evaluate(owner), name, arguments)
            case ast.Call(ast.Name(name), arguments):
                return self.function(name, arguments)
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self.evaluate(operand))
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                operands = self.evaluate(left), self.evaluate(right)
                if any(isinstance(operand, Call) for operand in operands):
                    raise Unreadable("a branch on the status")
                return _OPERATORS[type(kind)](*operands)
            case ast.BoolOp(junction, values):
                return _OPERATORS[type(junction)](map(self.evaluate, values))
        raise Unreadable("an expression that is not supported")

    def value(self, tree: Tree) -> Any:
        return self.evaluate(syntax.expression(tree))

    def declare(self, type_name: str, name: str, rest: Tree) -> None:
        is_array = bool(rest) and is_group(rest[0], "[")
        rest = rest[is_array:]
        if not rest:
            value = self.value([type_name, Group("(", [])])
        elif rest[0] != "=":
            value = self.value(rest if is_array else [type_name, *rest])
        else:
            value = self.value(rest[1:])
            if type_name in FUNCTIONS and not is_array and not isinstance(value, Call):
                value = FUNCTIONS[type_name](value)
        self.variables[syntax.python_name(name)] = value

    def branch(self, condition: Tree, rest: Tree) -> None:
        yes, *others = syntax.split(rest, "else")
        if self.value(condition):
            self.run(yes)
        elif others:
            self.run(rest[len(yes) + 1 :])

    def loop(self, header: Tree, body: Tree) -> None:
        if ":" in header:
            declaration, items = syntax.split(header, ":")
            for item in self.value(items):
                self.variables[syntax.python_name(str(declaration[-1]))] = item
                self.run(body)
            return
        start, condition, step = syntax.split(header, ";")
        [counter] = [str(word) for word in step if word != "++"]
        self.run([*start, ";"])
        for _ in range(MAX_ITERATIONS):
            if not self.value(condition):
                return
            self.run(body)
            self.variables[counter] += 1
        raise Unreadable("a long loop")

    def execute(self, statement: Tree) -> None:
        plain = statement[:-1] if statement[-1] == ";" else statement
        is_pointer = plain[1:2] == ["*"]
        if plain[1:2] in (["*"], ["&"]):
            plain = ["auto" if is_pointer else plain[0], *plain[2:]]
        match plain:
            case [] | ["cout" | "using", *_]:
                pass
            case ["if", Group(items=condition), *_]:
                self.branch(condition, statement[2:])
            case ["for", Group(items=header), *_]:
                self.loop(header, statement[2:])
            case [Group("{", block)]:
                self.run(block)
            case ["return" | "continue" | "break" | "while" | "switch" | "GTEST_SKIP", *_]:
                raise Unreadable("a jump")
            case [str(kind), str(name), *rest] if kind.isidentifier() and name.isidentifier():
                self.declare(kind, name, rest)
            case [str(name), "=", *rest]:
                self.variables[syntax.python_name(name)] = self.value(rest)
            case [*_, Group("(")] if "=" not in plain:
                if "TestPrecision" not in plain:
                    self.value(plain)
            case _:
                raise Unreadable("a statement that is not supported")

    def run(self, block: Tree) -> None:
        for statement in syntax.statements(block):
            try:
                self.execute(statement)
            except _FAILURES as error:
                reason = error if isinstance(error, Unreadable) else Unreadable("an unknown form")
                text = " ".join(syntax.words(statement))
                if re.search(
                    r"\b(EXPECT_|ASSERT_|GTEST_SKIP|return|continue|break)|Soc|Arch", text
                ):
                    raise reason from None
                target = syntax.split(statement, "=")[0]
                for name in [*syntax.words(target), *re.findall(r"& (\w+)", text)]:
                    if name not in CONSTANTS:
                        self.variables[syntax.python_name(name)] = reason

    def run_test(self, fixture: Tree, case: Case, body: Tree) -> None:
        outer = self.variables
        self.variables, self.expectations, self.scoped_chip = dict(outer), [], ""
        try:
            self.run_hooks(fixture, "SetUp")
            self.run(body)
            case.expectations = self.expectations
            case.unreadable = "" if case.expectations else "no expected status"
        except Unreadable as error:
            case.unreadable = str(error)
            # The test may have changed the chip after the point that it failed at.
            if found := re.findall(
                r"SetPlatformSocVersion (ASCEND\w+)", " ".join(syntax.words(body))
            ):
                self.chip = found[-1]
        self.run_hooks(fixture, "TearDown")
        self.variables = outer

    def run_hooks(self, fixture: Tree, prefix: str) -> None:
        """Follow a fixture's changes of the chip."""
        for i, item in enumerate(fixture):
            if item == prefix or (prefix == "SetUp" and item == "SetUpTestCase"):
                body = next((part for part in fixture[i:] if is_group(part, "{")), Group("{", []))
                text = " ".join(syntax.words(inside(body)))
                for chip in re.findall(r"\b(ASCEND\d\w+|DAV_\d+)", text):
                    self.chip = ARCHITECTURES.get(chip, chip)


def read_cases(file: Path) -> Iterator[Case]:
    """Yield the file's tests, which run in order and may leave the chip changed for the next."""
    source = file.read_text(encoding="utf-8", errors="replace")
    tree = syntax.parse(source)
    mention = r"OP_API_UT aclnn(\w+)|aclnn(\w+)GetWorkspaceSize"
    file_entries = {a or b for a, b in re.findall(mention, " ".join(syntax.words(tree)))}
    interpreter = Interpreter()
    fixtures: dict[str, Tree] = {}
    start = 0
    for i, item in enumerate(tree):
        if item != ";" and not (is_group(item, "{") and "=" not in tree[start:i]):
            continue
        part, start = tree[start : i + 1], i + 1
        match part:
            case ["TEST_F" | "TEST" | "TEST_P", Group(items=[str(suite), _, str(name)]), body]:
                found = re.findall(mention, " ".join(syntax.words(inside(body))))
                case = Case(file, name, {a or b for a, b in found} or file_entries)
                if not name.startswith("DISABLED_"):
                    with np.errstate(all="ignore"):
                        interpreter.run_test(fixtures.get(suite, []), case, inside(body))
                    yield case
            case ["class", str(name), *_, Group(items=members)]:
                fixtures[name] = members
            case [*_, ";"] if "=" in part:
                with contextlib.suppress(Unreadable):
                    interpreter.run(part)
