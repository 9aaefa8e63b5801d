"""Parses Triton's IR (TTIR) from the text that MLIR prints, which has one operation on each line.

The parser knows the structure: results, operands, regions, blocks and locations. What else an
operation's text means is left to the function that translates it.
"""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_NAME = r"%[\w.$-]+"
_VALUE = re.compile(rf"{_NAME}(?:#\d+)?")
_OPERATION = re.compile(rf"(?:((?:{_NAME}(?::\d+)?,? )+)= )?(\"\d+\"|[\w.]+)(.*)")
_SCALAR = r"(?:bf16|index|[if]\d+(?:E\d\w+)?)\b"
_POINTER = rf"(?:!tt\.ptr<)+{_SCALAR}(?:(?:, \d+)?>)+"
_TYPE = re.compile(rf"tensor<(?:\d+x)*(?:{_POINTER}|{_SCALAR})>|{_POINTER}|(?<![\w%.$-]){_SCALAR}")
_PARAMETER = re.compile(rf"({_NAME}): ({_TYPE.pattern})?")
_LOCATION = re.compile(r"(?<![\w.$%#@-])loc\(")
_LIBRARY_FILE = re.compile(r"/triton/(?:triton_patch/)?language/|/triton_helpers\.py$")


@dataclass(frozen=True)
class Type:
    """A tensor's or a scalar's type. A pointer's element is "ptr"."""

    element: str
    shape: tuple[int, ...] = ()
    pointee: str = ""

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element[0] in "fb"

    @property
    def bits(self) -> int:
        digits = re.search(r"\d+", self.element)
        return int(digits[0]) if digits else 64

    def shaped(self, shape: tuple[int, ...]) -> Type:
        return replace(self, shape=shape)

    def of(self, element: str) -> Type:
        """Return the type with this shape and another element."""
        return parse_type(element).shaped(self.shape)


@cache
def parse_type(text: str) -> Type:
    """Parse a type such as `tensor<4x8x!tt.ptr<f32>>`."""
    if tensor := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        return parse_type(tensor[2]).shaped(tuple(map(int, tensor[1].split("x")[:-1])))
    if pointer := re.fullmatch(r"!tt\.ptr<(.*?)(?:, \d+)?>", text):
        return Type("ptr", pointee=pointer[1])
    return Type("i64" if text == "index" else text)


def types_in(text: str) -> list[Type]:
    """Return the types that a piece of IR names, in order."""
    return [parse_type(found) for found in _TYPE.findall(text)]


@dataclass(eq=False)
class Value:
    """An operation's result, or a block's argument. Only arguments may have a declared type."""

    block: Block
    definition: Operation | None = None
    type: Type | None = None
    users: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    """A list of operations, of which the last may leave the block."""

    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    """One operation. In `text`, which follows its name, a string is its index in the module's."""

    name: str
    text: str
    block: Block
    module: Module
    location: str = ""
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)

    @property
    def site(self) -> str:
        """The "file:line" of the user's code that made this operation."""
        return self.module.site(self.location)

    @property
    def last_type(self) -> Type:
        """The last type in the text, which for most operations is the result's."""
        if not (types := types_in(self.text)) or re.search(r"tensor<[\dx]*\?", self.text):
            raise self.unsupported("with this type")
        return types[-1]

    @property
    def strings(self) -> list[str]:
        return [self.module.strings[int(index)] for index in _STRING.findall(self.text)]

    @property
    def symbol(self) -> str:
        """The name of the function that this operation defines or calls."""
        found = re.search(r'@(?:"(\d+)"|([\w.$-]+))', self.text)
        assert found is not None
        return found[2] or self.module.strings[int(found[1])]

    def attribute(self, name: str, default: str = "") -> str:
        """Return the word, number or string that follows `name =`."""
        found = re.search(rf'(?<![\w%]){name} = (?:"(\d+)"|([\w.+-]+))', self.text)
        return default if found is None else found[2] or self.module.strings[int(found[1])]

    def integers(self, name: str) -> list[int]:
        """Return the items of the attribute `name = array<i32: ...>`."""
        found = re.search(rf"{name} = array<\w+:? ?([^>]*)>", self.text)
        return [int(item) for item in re.findall(r"-?\d+", found[1])] if found else []

    def successors(self) -> list[tuple[str, list[Value]]]:
        """Return each block that a branch may go to, with the values that it passes."""
        targets = re.findall(r"(\^\w+)(\([^)]*\))?", self.text)
        counts = [len(_VALUE.findall(passed)) for _, passed in targets]
        passed = iter(self.operands[len(self.operands) - sum(counts) :])
        return [
            (label, [next(passed) for _ in range(count)])
            for (label, _), count in zip(targets, counts, strict=True)
        ]

    def walk(self) -> Iterator[Operation]:
        """Yield this operation and all that it contains."""
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()

    def unsupported(self, detail: str = "") -> NotImplementedError:
        """Return the error for an operation, or a form of it, that has no translation."""
        what = f"{self.name} {detail}".strip()
        return NotImplementedError(f"{self.site}: the emulator cannot run Triton's {what}")


@dataclass(eq=False)
class Module:
    """A kernel, and the functions that were not inlined into it."""

    strings: list[str] = field(default_factory=list)
    locations: dict[str, str] = field(default_factory=dict)
    functions: dict[str, Operation] = field(default_factory=dict)

    @property
    def kernel(self) -> Operation:
        return next(f for f in self.functions.values() if not f.text.startswith(" private"))

    def _frames(self, location: str) -> Iterator[tuple[str, str]]:
        for alias, file, line in re.findall(r'(#\w+)|"(\d+)":(\d+)', location):
            if alias:
                yield from self._frames(self.locations.get(alias, ""))
            else:
                yield self.strings[int(file)], line

    def site(self, location: str) -> str:
        """Return the innermost "file:line" of a location that is not in Triton's own library."""
        frames = list(self._frames(location))
        own = [frame for frame in frames if not _LIBRARY_FILE.search(frame[0])]
        return ":".join((own or frames)[0]) if frames else "an unknown line"


def _unescape(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return (
            bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)
        )

    return _ESCAPE.sub(byte, text.encode()).decode(errors="replace")


def _split_locations(line: str) -> tuple[str, str]:
    """Return the line without its locations, and the last of them."""
    location = ""
    while found := _LOCATION.search(line):
        end, depth = found.end(), 1
        while depth:
            depth += (line[end] == "(") - (line[end] == ")")
            end += 1
        location = line[found.end() : end - 1]
        line = line[: found.start()].rstrip() + line[end:]
    return line, location


_Scope = ChainMap[str, Value]


class _Parser:
    def __init__(self, text: str) -> None:
        self.module = Module()
        lines = []
        for line in _STRING.sub(self._intern, text).splitlines():
            line = line.partition("//")[0].strip()
            if line.startswith("#"):
                alias, _, location = line.partition(" = ")
                self.module.locations[alias] = location
            elif line:
                lines.append(_split_locations(line))
        self._lines = iter(lines)
        self._region([], ChainMap())

    def _intern(self, string: re.Match[str]) -> str:
        self.module.strings.append(_unescape(string[1]))
        return f'"{len(self.module.strings) - 1}"'

    def _region(
        self, arguments: list[tuple[str, str]], outer: _Scope
    ) -> tuple[list[Block], str, str]:
        """Read up to a closing brace. Return the blocks, and that line's text and location."""
        scope = outer.new_child()

        def open_block(label: str, declared: list[tuple[str, str]]) -> Block:
            block = Block(label)
            for name, type in declared:
                scope[name] = Value(block, type=parse_type(type) if type else None)
                block.arguments.append(scope[name])
            return block

        blocks = [open_block("", arguments)]
        for line, location in self._lines:
            if line.startswith("}"):
                return blocks, line, location
            if line.startswith("^"):
                if not blocks[-1].operations:
                    blocks.pop()
                blocks.append(open_block(re.split(r"[(:]", line)[0], _PARAMETER.findall(line)))
            else:
                blocks[-1].operations.append(self._operation(line, location, blocks[-1], scope))
        return blocks, "", ""

    def _operation(self, line: str, location: str, block: Block, scope: _Scope) -> Operation:
        found = _OPERATION.fullmatch(line)
        if found is None:
            raise ValueError(f"This is not a line of Triton's IR: {line}")
        results, name, text = found.groups("")
        name = self.module.strings[int(name[1:-1])] if name.startswith('"') else name
        operation = Operation(name, text, block, self.module, location)

        if name == "tt.func":
            arguments, used = _PARAMETER.findall(text), ""
            self.module.functions[operation.symbol] = operation
        else:  # A loop declares its variables as `%i = %start`.
            arguments = [(variable, "") for variable in re.findall(rf"({_NAME}) = ", text)]
            used = re.sub(rf"{_NAME} = ", "", text)
        for operand in _VALUE.findall(used):
            operation.operands.append(scope[operand])
            scope[operand].users.append(operation)

        while line.endswith("{"):
            blocks, line, operation.location = self._region(arguments, scope)
            operation.regions.append(blocks)
            operation.text += line
            arguments = []

        for result, count in re.findall(rf"({_NAME})(?::(\d+))?", results):
            for alias in [f"{result}#{i}" for i in range(int(count))] if count else [result]:
                scope[alias] = Value(block, operation)
                operation.results.append(scope[alias])
        return operation


def parse(text: str) -> Module:
    """Parse the text of a module."""
    return _Parser(text).module
