"""Read the .ledger files, which record the audit. emulator/ops/README.md describes their format."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from operator_limits import Sections

# These map each part of a row to the words that may stand in place of its files.
Parts = dict[str, tuple[str, ...]]
FUNCTION_PARTS: Parts = {"source": ("closed",)}
OPERATOR_PARTS: Parts = {
    "first phase": ("closed",),
    "tiling": ("closed", "none", "unread"),
    "page": ("none", "unread"),
}
NOTES = ("differs", "workaround", "assumed")


class Source(NamedTuple):
    repository: str
    release: str
    path: str


@dataclass
class Row:
    parts: dict[str, list[Source] | str]
    notes: dict[str, str]

    def was_read(self, part: str) -> bool:
        return isinstance(self.parts[part], list)

    def sources(self) -> list[Source]:
        return [file for files in self.parts.values() if isinstance(files, list) for file in files]


def _read_part(section: str, part: str, value: str, words: tuple[str, ...]) -> list[Source] | str:
    if value in words:
        return value
    files = [line.split(maxsplit=2) for line in value.strip().splitlines()]
    if not files or any(len(file) != len(Source._fields) for file in files):
        raise ValueError(
            f"`{part}` of [{section}] must be lines of REPOSITORY RELEASE PATH, "
            f"or one of: {', '.join(words)}"
        )
    return [Source(*file) for file in files]


def read_ledger(folder: Path, expected: Parts) -> dict[str, Row]:
    """Return the row of each entry. The entries of one section share their row."""
    rows: dict[str, Row] = {}
    for sections in map(Sections, sorted(folder.glob("*.ledger"))):
        for section in sections.sections():
            values = dict(sections[section])
            parts = {
                part: _read_part(section, part, values.pop(part, ""), words)
                for part, words in expected.items()
            }
            if unknown := values.keys() - set(NOTES):
                raise ValueError(f"[{section}] has unknown keys: {sorted(unknown)}")
            if repeated := rows.keys() & set(section.split()):
                raise ValueError(f"{sorted(repeated)} have more than one section")
            notes = {key: " ".join(text.split()) for key, text in values.items()}
            rows |= dict.fromkeys(section.split(), Row(parts, notes))
    return rows
