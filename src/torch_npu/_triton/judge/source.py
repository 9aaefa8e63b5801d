"""Reduces the locations in TTIR to numbers, which survive in any tool's output."""

import re
from dataclasses import dataclass

from torch_npu._triton.judge.verdict import Place

_STRING = r'"(?:[^"\\]|\\.)*"'
_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)\n?", re.MULTILINE)
_FRAME = re.compile(rf"(#loc\d*)|({_STRING})(?::(\d+))?")
_LOCATION_OR_STRING = re.compile(rf"\bloc\(|{_STRING}")
_BRACKET_OR_STRING = re.compile(rf"[()]|{_STRING}")
_NUMBERED = re.compile(r'\bplace"?:(\d+):')
# Triton's library functions, such as tl.sum, and Inductor's helpers are inlined into the kernel.
_LIBRARY = re.compile(r"/triton/language/|/_inductor/runtime/|/torch_npu/_triton/")


@dataclass(frozen=True)
class Source:
    """TTIR in which each location is `loc("place":N:0)`, and the place that each N stands for."""

    text: str
    places: tuple[Place | None, ...]

    def place_in(self, line: str) -> Place | None:
        """Return the place of a line of IR or of a diagnostic."""
        numbers = _NUMBERED.findall(line)
        return self.places[int(numbers[-1]) - 1] if numbers else None

    @property
    def start(self) -> Place | None:
        """The kernel's first line, which is the module's location."""
        return self.place_in(self.text.rstrip().rpartition("\n")[2])


def _unquote(literal: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1]

    text = re.sub(rb"\\([0-9A-Fa-f]{2}|.)", byte, literal[1:-1].encode())
    return text.decode(errors="surrogateescape")


def _frames(location: str, aliases: dict[str, str]) -> list[Place]:
    """Return the lines that a location names, from the innermost call outward."""
    frames = []
    for alias, file, line in _FRAME.findall(location):
        if alias:
            frames += _frames(aliases.get(alias, ""), aliases)
        elif line:
            frames.append(Place(_unquote(file), int(line)))
    return frames


def _end_of_location(text: str, start: int) -> int:
    depth = 1
    for token in _BRACKET_OR_STRING.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise ValueError("The TTIR ends within a location.")


def number_locations(ttir: str) -> Source:
    """Replace each location by the number of its innermost line in the user's own code."""
    aliases = dict(_ALIAS.findall(ttir))
    text = _ALIAS.sub("", ttir)
    numbers: dict[Place | None, int] = {}
    pieces, copied, position = [], 0, 0
    while token := _LOCATION_OR_STRING.search(text, position):
        position = token.end()
        if token[0] != "loc(":
            continue
        position = _end_of_location(text, position)
        frames = _frames(text[token.end() : position], aliases)
        own = [frame for frame in frames if not _LIBRARY.search(frame.file)]
        number = numbers.setdefault(next(iter(own or frames[-1:]), None), len(numbers) + 1)
        pieces += [text[copied : token.start()], f'loc("place":{number}:0)']
        copied = position
    return Source("".join([*pieces, text[copied:]]), tuple(numbers))
