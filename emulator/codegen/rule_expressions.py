"""Compile an expression of the .ini files to C++ that uses `r`, the Rules of a call."""

import ast
import functools
import json
import re
from enum import Enum, auto
from typing import NamedTuple

from operator_limits import DTYPES, FORMATS, SETS, union

_OPERATORS: dict[type[ast.AST], str] = {
    ast.And: "&&", ast.Or: "||", ast.Add: "+", ast.Sub: "-", ast.Mult: "*",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_CONSTANTS = {"undefined": -1, **DTYPES, **FORMATS}
_SETTINGS = ("chip", "cann", "cube_cores", "vector_cores")
_PROPERTIES = ("rank", "numel", "bytes", "format", "contiguous", "transposed")


class Kind(Enum):
    NUMBER = auto()  # also a truth value, a dtype or a string
    SEQUENCE = auto()
    TENSOR = auto()
    SCALAR = auto()


class Value(NamedTuple):
    """Compiled code. That of a tensor or a scalar is a Rules::Operand."""

    code: str
    kind: Kind = Kind.NUMBER
    position: int | None = None  # set if this is a whole parameter that may be absent
    is_list: bool = False


def _literal(value: object) -> str:
    if type(value) is not int:
        return json.dumps(value)
    if value == -(2**63):
        return "INT64_MIN"
    return f"({value}L)" if abs(value) < 2**63 else repr(float(value))


def _folded(node: ast.expr) -> int | None:
    """Return the value of integer arithmetic on literals, such as 2 ** 63 - 1."""
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(ast.USub(), operand) if (inner := _folded(operand)) is not None:
            return -inner
        case ast.BinOp(left, ast.Pow() | ast.Sub() as operator, right):
            a, b = _folded(left), _folded(right)
            if a is not None and b is not None and b >= 0:
                return int(a**b) if isinstance(operator, ast.Pow) else a - b
    return None


class Compiler:
    def __init__(self, parameters: str, patterns: str, definitions: dict[str, str]) -> None:
        self.declarations = [part.strip() for part in parameters.split(",")]
        self.positions = {re.split("[ *]", part)[-1]: i for i, part in enumerate(self.declarations)}
        self.letters = set(re.findall(r"\b[A-Z]\w*", patterns))
        self.definitions = definitions
        self.loop_variables: dict[str, Value] = {}
        self.loops = 0

    def compile(self, expression: str) -> str:
        return self.number(self.parse(expression))

    def alternatives(self, condition: str) -> list[str]:
        """Compile each side of an `or` apart, so that an absent argument decides only its own."""
        match node := self.parse(condition):
            case ast.BoolOp(ast.Or(), sides):
                return list(map(self.number, sides))
        return [self.number(node)]

    def parse(self, expression: str) -> ast.expr:
        try:
            return ast.parse(expression.strip(), mode="eval").body
        except SyntaxError as error:
            raise SyntaxError(f"{error.msg} in {expression}") from None

    def position(self, name: str) -> int:
        for candidate in (name, name + "Optional", name.removesuffix("_")):
            if candidate in self.positions:
                return self.positions[candidate]
        raise SyntaxError(f"{name} is not a parameter")

    def expanded(self, node: ast.expr) -> ast.expr:
        """Replace the name of a `let` with its definition."""
        if isinstance(node, ast.Name) and node.id in self.definitions.keys() - self.loop_variables:
            return self.expanded(self.parse(self.definitions[node.id]))
        return node

    def number(self, node: ast.expr) -> str:
        value = self.value(node)
        if value.position is not None:
            return f"r.given({value.position})"
        if value.kind is not Kind.NUMBER:
            raise SyntaxError(f"{ast.unparse(node)} is not a number")
        return value.code

    def operand(self, node: ast.expr, *kinds: Kind) -> str:
        value = self.value(node)
        if value.kind not in kinds:
            raise SyntaxError(f"{ast.unparse(node)} is not a {kinds[0].name.lower()}")
        return value.code

    def sequence(self, node: ast.expr) -> str:
        """A tensor stands for its shape here, and a number for a sequence of one."""
        value = self.value(node)
        if value.kind is Kind.TENSOR:
            return f"r.shape({value.code})"
        return value.code if value.kind is Kind.SEQUENCE else f"r.tuple({{{self.number(node)}}})"

    def dtype(self, node: ast.expr) -> str:
        value = self.value(node)
        return value.code if value.kind is Kind.NUMBER else f"r.dtype({value.code})"

    def name(self, name: str) -> Value:
        if name in self.loop_variables:
            return self.loop_variables[name]
        if name in self.letters:
            return Value(f'r.size("{name}")')
        if name in _CONSTANTS:
            return Value(_literal(_CONSTANTS[name]))
        if name in _SETTINGS:
            return Value(f"r.{name}()")
        position = self.position(name)
        declaration = self.declarations[position]
        if found := re.search(r"acl(Tensor|Scalar)(List)?\b", declaration):
            kind = Kind[found[1].upper()]
            return Value(f"Rules::Operand{{{position}}}", kind, position, bool(found[2]))
        if re.search(r"acl\w+Array\b", declaration):
            return Value(f"r.items({position})", Kind.SEQUENCE, position)
        for pattern, reader in ((r"\bchar\b", "text"), (r"\b(float|double) ", "real")):
            if re.search(pattern, declaration):
                return Value(f"r.{reader}({position})")
        return Value(f"r.integer({position})")

    def attribute(self, owner: ast.expr, name: str) -> Value:
        if name in ("shape", "strides"):
            return Value(f"r.{name}({self.operand(owner, Kind.TENSOR)})", Kind.SEQUENCE)
        if name in ("dtype", "itemsize"):
            return Value(f"r.{name}({self.operand(owner, Kind.TENSOR, Kind.SCALAR)})")
        if name == "value":
            return Value(f"r.value({self.operand(owner, Kind.SCALAR)})")
        if name not in _PROPERTIES:
            raise SyntaxError(f"a tensor has no {name}")
        return Value(f"r.{name}({self.operand(owner, Kind.TENSOR)})")

    def subscript(self, owner: ast.expr, index: ast.expr) -> Value:
        if (value := self.value(owner)).is_list:
            return Value(f"Rules::Operand{{{value.position}, {self.number(index)}}}", value.kind)
        items = self.operand(owner, Kind.SEQUENCE)
        if not isinstance(index, ast.Slice):
            return Value(f"r.item({items}, {self.number(index)})")
        if index.step:
            raise SyntaxError("a slice cannot have a step")
        start = self.number(index.lower) if index.lower else "0"
        stop = self.number(index.upper) if index.upper else "INT64_MAX"
        return Value(f"r.slice({items}, {start}, {stop})", Kind.SEQUENCE)

    def members(self, node: ast.expr) -> list[ast.expr]:
        node = self.expanded(node)
        if not isinstance(node, ast.Tuple):
            return [node]
        return [member for item in node.elts for member in self.members(item)]

    def membership(self, left: ast.expr, right: ast.expr) -> str:
        names, tests = [], []
        for member in self.members(right):
            if isinstance(member, ast.Name) and member.id in SETS.keys() - self.letters:
                names.append(member.id)
            elif (value := self.value(member)).kind is Kind.SEQUENCE:
                tests.append(f"r.contains({value.code}, {self.compared(left)})")
            else:
                tests.append(f"{self.compared(left)} == {self.number(member)}")
        if names:
            tests.append(f"r.is_one_of({self.dtype(left)}, {union(names):#x}U)")
        return f"({' || '.join(tests)})"

    def compared(self, node: ast.expr) -> str:
        if self.value(node).kind is Kind.SCALAR:
            raise SyntaxError(f"{ast.unparse(node)} needs .value or .dtype")
        return self.number(node)

    def comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> str:
        negation = "!" if isinstance(operator, ast.NotIn | ast.NotEq) else ""
        if isinstance(operator, ast.In | ast.NotIn):
            return negation + self.membership(left, right)
        first, second = self.value(left), self.value(right)
        if first.kind is second.kind is Kind.SEQUENCE and isinstance(operator, ast.Eq | ast.NotEq):
            return f"{negation}r.equal({first.code}, {second.code})"
        return f"({self.compared(left)} {_OPERATORS[type(operator)]} {self.compared(right)})"

    def loop(self, function: str, generator: ast.GeneratorExp) -> str:
        outer = dict(self.loop_variables)
        headers = ""
        for clause in generator.generators:
            self.loops += 1
            i, source = f"i{self.loops}", self.value(clause.iter)
            if source.is_list:
                headers += f"for (int64_t {i} = 0; {i} < r.length({source.position}); ++{i}) "
                item = Value(f"Rules::Operand{{{source.position}, {i}}}", source.kind)
            else:
                headers += f"for (int64_t {i} : {self.operand(clause.iter, Kind.SEQUENCE)}) "
                item = Value(i)
            self.loop_variables[ast.unparse(clause.target)] = item
            headers += "".join(f"if ({self.number(test)}) " for test in clause.ifs)
        element = self.number(generator.elt)
        self.loop_variables = outer
        bodies = {
            "all": f"{headers}if (!{element}) return false; return true;",
            "any": f"{headers}if ({element}) return true; return false;",
            "sum": f"int64_t total = 0; {headers}total += {element}; return total;",
        }
        return f"([&] {{ {bodies[function]} }}())"

    def call(self, function: str, arguments: list[ast.expr]) -> Value | None:
        def nested(codes: list[str]) -> Value:
            return Value(functools.reduce(lambda a, b: f"r.{function}({a}, {b})", codes))

        match function, arguments:
            case "all" | "any" | "sum", [ast.GeneratorExp() as generator]:
                return Value(self.loop(function, generator))
            case "len", [items] if (position := self.value(items).position) is not None:
                return Value(f"r.length({position})")
            case "len", [items]:
                return Value(f"std::ssize({self.operand(items, Kind.SEQUENCE)})")
            case "is_null", [ast.Name(name)]:
                return Value(f"r.is_null({self.position(name)})")
            case "sum" | "prod" | "min" | "max", [items]:
                method = {"min": "least", "max": "greatest"}.get(function, function)
                return Value(f"r.{method}({self.operand(items, Kind.SEQUENCE)})")
            case "min" | "max", [_, _, *_]:
                return nested([self.number(argument) for argument in arguments])
            case "itemsize", [dtype]:
                return Value(f"int64_t(element_size(aclDataType({self.dtype(dtype)})))")
            case "abs", [number]:
                return Value(f"r.abs({self.number(number)})")
            case "ceil", [ast.BinOp(left, ast.Div(), right)]:
                return nested([self.number(left), self.number(right)])
            case "range", [_] | [_, _]:
                start, stop = ["0", *map(self.number, arguments)][-2:]
                return Value(f"r.range({start}, {stop})", Kind.SEQUENCE)
            case ("promote", [_, _, *_]) | ("promote_scalar" | "can_cast", [_, _]):
                return nested([self.dtype(argument) for argument in arguments])
            case "in_range", [scalar, dtype]:
                return nested([self.operand(scalar, Kind.SCALAR), self.dtype(dtype)])
            case "fits", [tensor, patterns]:
                return nested([self.operand(tensor, Kind.TENSOR), self.number(patterns)])
            case "valid_dims" | "distinct_dims", [dims, tensor]:
                return nested([self.sequence(dims), self.sequence(tensor)])
            case "broadcast" | "broadcasts", [_, _, *_]:
                code = f"r.{function}({{{', '.join(map(self.sequence, arguments))}}})"
                return Value(code, Kind.SEQUENCE if function == "broadcast" else Kind.NUMBER)
            case "reduced", [tensor, dims, keep]:
                shapes = f"{self.sequence(tensor)}, {self.sequence(dims)}"
                return Value(f"r.reduced({shapes}, {self.number(keep)})", Kind.SEQUENCE)
        return None

    def arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Value | None:
        a, b = self.value(left), self.value(right)
        if isinstance(operator, ast.Add) and a.kind is b.kind is Kind.SEQUENCE:
            return Value(f"r.join({a.code}, {b.code})", Kind.SEQUENCE)
        first, second = (
            value.code if value.kind is Kind.NUMBER else self.compared(node)
            for value, node in ((a, left), (b, right))
        )
        match operator:
            case ast.FloorDiv():
                return Value(f"r.quotient({first}, {second})")
            case ast.Mod():
                return Value(f"r.remainder({first}, {second})")
            case ast.Div():
                return Value(f"(double({first}) / {second})")
            case ast.Add() | ast.Sub() | ast.Mult():
                return Value(f"({first} {_OPERATORS[type(operator)]} {second})")
        return None

    def value(self, node: ast.expr) -> Value:
        node = self.expanded(node)
        if (constant := _folded(node)) is not None:
            return Value(_literal(constant))
        match node:
            case ast.Constant(value):
                return Value(_literal(value))
            case ast.Name(name):
                return self.name(name)
            case ast.Tuple(items):
                return Value(f"r.tuple({{{', '.join(map(self.number, items))}}})", Kind.SEQUENCE)
            case ast.Attribute(owner, name):
                return self.attribute(owner, name)
            case ast.Subscript(owner, index):
                return self.subscript(owner, index)
            case ast.Call(ast.Name(name), arguments) if result := self.call(name, arguments):
                return result
            case ast.BinOp(left, operator, right) if result := self.arithmetic(
                left, operator, right
            ):
                return result
            case ast.UnaryOp(ast.Not() | ast.USub() as sign, operand):
                return Value(f"({'!' if isinstance(sign, ast.Not) else '-'}{self.number(operand)})")
            case ast.BoolOp(junction, values):
                return Value(
                    f"({f' {_OPERATORS[type(junction)]} '.join(map(self.number, values))})"
                )
            case ast.Compare(left, operators, rights):
                links = zip([left, *rights], operators, rights, strict=False)
                return Value(f"({' && '.join(self.comparison(*link) for link in links)})")
            case ast.IfExp(condition, yes, no):
                a, b = self.value(yes), self.value(no)
                if a.kind is b.kind and a.kind is not Kind.NUMBER:
                    return Value(f"({self.number(condition)} ? {a.code} : {b.code})", a.kind)
                return Value(f"({self.number(condition)} ? {self.number(yes)} : {self.number(no)})")
        raise SyntaxError(f"a rule cannot contain {ast.unparse(node)}")
