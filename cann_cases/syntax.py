"""Just enough C++ syntax for a unit test: bracket trees, statements and expressions."""

import ast
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

NUMBER_TYPES = {
    "bool", "int", "long", "float", "double", "size_t",
    *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}  # fmt: skip

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_IGNORED = re.compile(
    rf"({_STRING})|//[^\n]*|/\*.*?\*/|^#if 0\b.*?^#endif|^\s*#[^\n]*", re.S | re.M
)
_TOKEN = re.compile(
    rf"{_STRING}|0x\w+|\.?\d[\d.]*(?:[eE][-+]?\d+)?\w*|\w+|[=!<>]=|&&|\|\||<<|\+\+|->|\S"
)
# Applied in order. They remove the templates, namespaces and qualifiers that change no value.
_SIMPLIFICATIONS = [
    (r"\b(?:static_|reinterpret_|const_)cast\s*<[^<>]*\*\s*>", ""),
    (r"\((?:const )?\w+\s*\*\s*\)(?=\s*[\w(])", ""),
    (r"\b(?:\w+::)+|\b(?:const|constexpr|static)\b", ""),
    (r"\bstatic_cast\s*<\s*(\w+)\s*>", r"\1"),
    (r"\bnumeric_limits<\s*(\w+)\s*>::(\w+)\(\)", r"numeric_limit('\1', '\2')"),
    (r"\b(?:vector|array|initializer_list)\s*<(?:[^<>;]|<[^<>;]*>)*>", "vector "),
]
_SPELLINGS = {
    "&&": "and", "||": "or", "!": "not", "->": ".",
    "true": "True", "false": "False", "nullptr": "None", "NULL": "None",
}  # fmt: skip


class Unreadable(Exception):
    """The source uses more of C++ than this tool reads."""


@dataclass
class Group:
    bracket: str
    items: "Tree"


Tree: TypeAlias = list[str | Group]


def is_group(item: str | Group, bracket: str) -> bool:
    return isinstance(item, Group) and item.bracket == bracket


def inside(item: str | Group) -> Tree:
    if not isinstance(item, Group):
        raise Unreadable(f"a bracket is missing before {item}")
    return item.items


def parse(source: str) -> Tree:
    source = _IGNORED.sub(lambda match: match[1] or " ", source)
    for pattern, replacement in _SIMPLIFICATIONS:
        source = re.sub(pattern, replacement, source)
    stack: list[Tree] = [[]]
    for token in _TOKEN.findall(source):
        if token in "([{":
            stack[-1].append(group := Group(token, []))
            stack.append(group.items)
        elif token not in ")]}":
            stack[-1].append(token)
        elif len(stack) > 1:
            stack.pop()
    return stack[0]


def words(tree: Tree) -> Iterator[str]:
    for item in tree:
        yield from words(item.items) if isinstance(item, Group) else [item]


def split(tree: Tree, separator: str) -> list[Tree]:
    parts: list[Tree] = [[]]
    for item in tree:
        if item == separator:
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def statements(tree: Tree) -> Iterator[Tree]:
    """Split a block. A loop, or an `if` with its `else`, is one statement."""
    current: Tree = []
    for item, following in zip(tree, [*tree[1:], None], strict=False):
        current.append(item)
        has_body = is_group(current[0], "{") or current[0] in ("if", "for", "while", "switch")
        if (item == ";" or (has_body and is_group(item, "{"))) and following != "else":
            yield current
            current = []


def _number(token: str) -> str:
    if token.startswith("0x") or not re.search(r"[.eE]", token):
        digits = token.rstrip("uUlL")
        suffix = token[len(digits) :].lower()
        value = int(digits, 16 if digits.startswith("0x") else 8 if digits[0] == "0" else 10)
        bits = 64 if "l" in suffix or value >= 2**31 else 32
        return f"{'u' if 'u' in suffix else ''}int{bits}_t({value})"
    return f"float({token[:-1]})" if token[-1] in "fF" else f"double({token})"


def _as_python(tree: Tree) -> str:
    parts: list[str] = []
    cast = ""
    for previous, item in zip([None, *tree], tree, strict=False):
        if isinstance(item, Group):
            follows_name = isinstance(previous, str) and previous.isidentifier()
            only = item.items[0] if len(item.items) == 1 else None
            if item.bracket == "(" and not follows_name and str(only) in NUMBER_TYPES:
                cast = str(only)
                continue
            forms = {"(": "({})", "[": "[{}]", "{": "([{}])" if previous == "vector" else "[{}]"}
            is_constructor = item.bracket == "{" and follows_name and previous != "vector"
            text = forms["(" if is_constructor else item.bracket].format(_as_python(item.items))
        elif item == "&" and previous in (None, ","):
            continue  # A pointer to a variable is read as the variable.
        elif re.match(r"\.?\d", item):
            text = _number(item)
        else:
            text = _SPELLINGS.get(item) or python_name(item)
        if cast and item != "-":
            text, cast = f"{cast}({text})", ""
        parts.append(text)
    return " ".join(parts)


def python_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name


def expression(tree: Tree) -> ast.expr:
    """Parse an expression, with Python's syntax tree for C++'s. A braced list becomes a list."""
    try:
        return ast.parse(_as_python(tree), mode="eval").body
    except (SyntaxError, ValueError):
        raise Unreadable("an expression that is not supported") from None
