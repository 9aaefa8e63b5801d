"""Compile the shapes and rules of an operator's limits to calls of opapi/rules.h."""

import ast
import json
import re

from operator_limits import DTYPES, GROUPS, Limits

_OPERATORS: dict[type[ast.AST], str] = {
    ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-",
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


class _Compiler:
    def __init__(self, parameters: str, patterns: str) -> None:
        declarations = [part.strip() for part in parameters.split(",")]
        self.declarations = declarations
        self.positions = {re.split("[ *]", part)[-1]: i for i, part in enumerate(declarations)}
        self.letters = set(re.findall(r"\b[A-Z]\w*", patterns))

    def position(self, name: str) -> int:
        return self.positions[name if name in self.positions else name + "Optional"]

    def name(self, name: str) -> str:
        if name in DTYPES:
            return str(DTYPES[name])
        if name == "chip":
            return "r.chip()"
        if name in self.letters:
            return f'r.size("{name}")'
        position = self.position(name)
        for kind, reader in (("char", "text"), (r"\*", "given"), ("^(float|double) ", "real")):
            if re.search(kind, self.declarations[position]):
                return f"r.{reader}({position})"
        return f"r.integer({position})"

    def comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> str:
        if not isinstance(operator, ast.In | ast.NotIn):
            return f"({self(left)} {_OPERATORS[type(operator)]} {self(right)})"
        choices = right.elts if isinstance(right, ast.Tuple) else GROUPS[ast.unparse(right)]
        values = [self.name(item) if isinstance(item, str) else self(item) for item in choices]
        found = " || ".join(f"{self(left)} == {value}" for value in values)
        return f"({found})" if isinstance(operator, ast.In) else f"!({found})"

    def __call__(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value):
                return json.dumps(value)
            case ast.Name(name):
                return self.name(name)
            case ast.Attribute(ast.Name(name), attribute):
                return f"r.{attribute}({self.position(name)})"
            case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), index):
                return f"r.size({self.position(name)}, {self(index)})"
            case ast.Subscript(ast.Name(name), index):
                return f"r.item({self.position(name)}, {self(index)})"
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                return f"r.length({self.position(name)})"
            case ast.Call(ast.Name("fits"), [ast.Name(name), patterns]):
                return f"r.fits({self.position(name)}, {self(patterns)})"
            case ast.Call(ast.Name("ceil"), [ast.BinOp(left, ast.Div(), right)]):
                return f"r.ceil({self(left)}, {self(right)})"
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as operator, right):
                function = "remainder" if isinstance(operator, ast.Mod) else "quotient"
                return f"r.{function}({self(left)}, {self(right)})"
            case ast.BinOp(left, operator, right):
                return f"({self(left)} {_OPERATORS[type(operator)]} {self(right)})"
            case ast.UnaryOp(operator, operand):
                return f"{_OPERATORS[type(operator)]}({self(operand)})"
            case ast.BoolOp(operator, values):
                return "(" + f" {_OPERATORS[type(operator)]} ".join(map(self, values)) + ")"
            case ast.Compare(left, operators, rights):
                links = zip([left, *rights], operators, rights, strict=False)
                return "(" + " && ".join(self.comparison(*link) for link in links) + ")"
            case ast.IfExp(condition, yes, no):
                return f"({self(condition)} ? {self(yes)} : {self(no)})"
        raise SyntaxError(f"a rule cannot contain {ast.unparse(node)}")


def compile_rules(parameters: str, limits: Limits) -> list[str]:
    """Return statements that use `r`, the Rules of a call."""
    inline = re.findall(r'fits\(\w+, "(.*?)"', " ".join(limits.rules))
    compiler = _Compiler(parameters, " ".join([*limits.patterns.values(), *inline]))
    statements = [f"r.require_absent({compiler.position(name)});" for name in limits.not_emulated]
    for name, patterns in limits.patterns.items():
        statements.append(f'r.require_shape({compiler.position(name)}, "{patterns}");')
    for rule in limits.rules:
        demand, _, condition = rule.partition(" when ")
        expression = f"not ({condition}) or ({demand})" if condition else demand
        code = compiler(ast.parse(expression, mode="eval").body)
        statements.append(f"r.require({code}, {json.dumps(rule)});")
    return statements
