"""Compile the shapes and rules of an operator's limits to functions that use opapi/rules.h."""

import json
import re

from operator_limits import Limits
from rule_expressions import Compiler


def _function(statements: list[str]) -> str:
    return "\n".join(["[](Rules& r) {", *statements, "}"]) if statements else "nullptr"


def _stop(compiler: Compiler, condition: str) -> list[str]:
    return [f"if (r.stops({code})) return;" for code in compiler.alternatives(condition)]


def _rule(compiler: Compiler, line: str) -> list[str]:
    rule, _, status = line.partition(" -> ")
    demand, _, condition = rule.partition(" when ")
    if demand == "stop":
        return _stop(compiler, condition)
    if demand == "accept":
        return [f"if ({compiler.compile(condition)}) return;"]
    if not re.fullmatch(r"late|\d{6}|", status):
        raise SyntaxError(f"{status} is not a status")
    code = compiler.compile(f"not ({condition}) or ({demand})" if condition else demand)
    arguments = [code, json.dumps(rule), "Rules::kLate" if status == "late" else status]
    return [f"r.require({', '.join(filter(None, arguments))});"]


def compile_rules(parameters: str, limits: Limits) -> tuple[str, str]:
    """Return the `rules` and the `early_returns` of an emu::Operator."""
    expressions = " ".join([*limits.rules, *limits.definitions.values()])
    patterns = [*limits.patterns.values(), *re.findall(r'fits\([^"]+"(.*?)"', expressions)]
    compiler = Compiler(parameters, " ".join(patterns), limits.definitions)

    rules = [f"r.require_absent({compiler.position(name)});" for name in limits.not_emulated]
    for name, shapes in limits.patterns.items():
        rules.append(f'r.require_shape({compiler.position(name)}, "{shapes}");')
    for line in limits.rules:
        rules += _rule(compiler, line)
    for key, method in (("AI CPU when", "use_ai_cpu"), ("strided when", "read_strides")):
        for condition in limits.conditions.get(key, []):
            rules += [f"r.{method}({code});" for code in compiler.alternatives(condition)]
    rules += [f"r.add_workspace({compiler.compile(size)});" for size in limits.workspaces]

    early = limits.conditions.get("returns early when", [])
    early_returns = [statement for condition in early for statement in _stop(compiler, condition)]
    if limits.absent_status:
        demand = " or ".join(f'chip == "{chip}"' for chip in limits.chips)
        early_returns[:0] = _rule(compiler, f"{demand} -> {limits.absent_status}")
    return _function(rules), _function(early_returns)
