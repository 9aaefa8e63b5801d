"""The docstrings of the operators in `torch.ops.npu` and `torch.ops.atb`.

Each Markdown file here describes one operator family, with a `## name` section for each operator.
The files are read when a program first accesses an operator as `torch_npu.NAME`.
"""

import functools
import re
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from torch._ops import OpOverloadPacket


class Family(NamedTuple):
    """The contents of one Markdown file."""

    introduction: str
    operators: dict[str, str]  # Maps an operator's name to its description.


@functools.cache
def families() -> dict[str, Family]:
    """Map each file's stem to its contents."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*.md")):
        parts = [part.strip() for part in path.read_text(encoding="utf-8").split("\n## ")]
        sections = (part.partition("\n\n") for part in parts[1:])
        found[path.stem] = Family(parts[0], {name: text for name, _, text in sections})
    return found


def schemas(operator: OpOverloadPacket) -> list[Any]:
    """Return the overloads' schemas, except the synonyms that only rename `self` to `input`."""
    return [
        schema
        for overload, schema in sorted(operator._schemas.items())
        if not overload.endswith("input")
    ]


def signatures(operator: OpOverloadPacket) -> str:
    """Return the schemas without their namespace, wrapped to fit a terminal."""
    lines = []
    for schema in schemas(operator):
        text = str(schema).partition("::")[2]
        # Torch prints the default 1e-06 as 9.9999999999999995e-07.
        text = re.sub(r"(?<==)\d+\.\d*(e-\d+)?", lambda number: repr(float(number[0])), text)
        # Protect the space between a type and its argument, so that lines break only at commas.
        text = re.sub(r"(?<!,) ", "\0", text)
        lines += textwrap.wrap(
            text, 96, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
    return "\n".join(lines).replace("\0", " ")


def description(name: str) -> str | None:
    """Return an operator's text, or None for one that an extension added to the namespace."""
    for family in families().values():
        if name in family.operators:
            return family.operators[name]
    if match := re.fullmatch(r"_(\w+?)(_out)?_writing", name):
        return (
            f"Internal: the kernel behind the in-place or `out` form of `{match[1]}`. It declares "
            "the tensors that it\nmutates and returns none of them, so that `torch.compile` can "
            "trace it."
        )
    return None


def attach(operator: OpOverloadPacket) -> None:
    """Set the operator's `__doc__`."""
    if text := description(operator.__name__):
        operator.__doc__ = f"{signatures(operator)}\n\n{text}"
