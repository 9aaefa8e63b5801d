"""Read the tables of limits/, whose README describes the format."""

import configparser
from dataclasses import dataclass, field
from pathlib import Path

FAMILIES = ["A2", "A3", "950", "310P"]  # in the order of emu::Family

DTYPES = {
    "f32": 0, "f16": 1, "i8": 2, "i32": 3, "u8": 4, "i16": 6, "u16": 7, "u32": 8, "i64": 9,
    "u64": 10, "f64": 11, "bool": 12, "c64": 16, "c128": 17, "bf16": 27, "c32": 33,
    "f8e5m2": 35, "f8e4m3": 36, "f8e8m0": 37,
    "i4": 29, "hif8": 34, "f4e2m1": 40, "f4e1m2": 41,
}  # fmt: skip
ONLY_WHERE_NAMED = {"i4", "hif8", "f4e2m1", "f4e1m2"}
GROUPS = {
    "floats": ["f32", "f16", "bf16"],
    "ints": ["i8", "i16", "i32", "i64", "u8"],
    "uints": ["u16", "u32", "u64"],
    "complex": ["c64", "c128"],
    "halves": ["f16", "bf16"],
    "fp8": ["f8e5m2", "f8e4m3"],
    "fp4": ["f4e2m1", "f4e1m2"],
}


@dataclass
class Limits:
    dtypes: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by parameter, family
    ranks: dict[str, tuple[int, int]] = field(default_factory=dict)
    chips: list[str] = field(default_factory=lambda: FAMILIES)
    shapes: str = "any"
    since: str = ""
    first_phases: list[str] = field(default_factory=lambda: ["GetWorkspaceSize"])
    same_dtype: list[str] = field(default_factory=list)
    tagged: list[str] = field(default_factory=list)
    patterns: dict[str, str] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)
    not_emulated: list[str] = field(default_factory=list)

    def parameters(self) -> set[str]:
        return {name for name, _ in self.dtypes}.union(self.ranks, self.same_dtype, self.tagged)

    def accepted(self, parameter: str, family: str) -> set[str]:
        on_a2 = self.dtypes.get((parameter, "A2"), set(DTYPES) - ONLY_WHERE_NAMED)
        return self.dtypes.get((parameter, family), on_a2 - {"bf16"} if family == "310P" else on_a2)

    def dtype_mask(self, parameter: str, family: str) -> int:
        return sum(1 << DTYPES[dtype] for dtype in self.accepted(parameter, family))

    def add(self, key: str, value: str) -> None:
        words = value.split()
        if key == "chips":
            self.chips = words
        elif key == "since":
            self.since = value
        elif key == "also planned by":
            self.first_phases += words
        elif key == "shapes":
            self.shapes = value
        elif key == "same dtype":
            self.same_dtype = words
        elif key == "format by rank":
            self.tagged = words
        elif key == "not emulated":
            self.not_emulated += words
        elif key == "rules":
            self.rules += value.strip().splitlines()
        elif key.startswith("shape of "):
            self.patterns |= dict.fromkeys(key.split()[2:], value)
        elif key.startswith("rank of "):
            bounds = [int(bound) for bound in value.split("-")]
            self.ranks |= dict.fromkeys(key.split()[2:], (bounds[0], bounds[-1]))
        else:
            names, _, family = key.partition(" on ")
            dtypes = {dtype for word in words for dtype in GROUPS.get(word, [word])}
            self.dtypes |= {(name, family or "A2"): dtypes for name in names.split()}


class _Tables(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # parameter names keep their case


def read_limits(*files: Path) -> dict[str, Limits]:
    tables = _Tables(interpolation=None)
    tables.read(files)
    limits: dict[str, Limits] = {}
    for section in tables.sections():
        for name in section.split():
            operator = limits.setdefault(name, Limits())
            for key, value in tables[section].items():
                operator.add(key, value)
    return limits
