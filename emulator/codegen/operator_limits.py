"""Read the .ini files of limits. emulator/ops/README.md describes their format."""

import configparser
import functools
import operator
import re
from dataclasses import dataclass, field
from pathlib import Path

FAMILIES = ["A2", "A3", "950", "310P"]  # in the order of emu::Family

# Maps the dtype names of the .ini files to the enumerators of aclDataType, without "ACL_".
_ENUMERATORS = {
    "f32": "FLOAT", "f16": "FLOAT16", "bf16": "BF16", "f64": "DOUBLE", "bool": "BOOL",
    "i4": "INT4", "i8": "INT8", "i16": "INT16", "i32": "INT32", "i64": "INT64",
    "u8": "UINT8", "u16": "UINT16", "u32": "UINT32", "u64": "UINT64",
    "c32": "COMPLEX32", "c64": "COMPLEX64", "c128": "COMPLEX128",
    "f8e5m2": "FLOAT8_E5M2", "f8e4m3": "FLOAT8_E4M3FN", "f8e8m0": "FLOAT8_E8M0", "hif8": "HIFLOAT8",
    "f4e2m1": "FLOAT4_E2M1", "f4e1m2": "FLOAT4_E1M2",
}  # fmt: skip
_ACL_TYPES = Path(__file__).parents[2] / "abi/acl_types.h"
_CODES = dict(re.findall(r"\bACL_(\w+) = (\d+),", _ACL_TYPES.read_text()))
DTYPES = {name: int(_CODES[enumerator]) for name, enumerator in _ENUMERATORS.items()}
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
FORMATS = {
    "NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NC1HWC0_C04": 12, "HWCN": 16,
    "NDHWC": 27, "FRACTAL_NZ": 29, "NCDHW": 30, "DHWCN": 31, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33,
    "NC": 35, "NCL": 47, "FRACTAL_NZ_C0_16": 50, "FRACTAL_NZ_C0_32": 51, "FRACTAL_NZ_C0_2": 52,
    "FRACTAL_NZ_C0_4": 53, "FRACTAL_NZ_C0_8": 54,
}  # fmt: skip
_PRIVATE = sum(1 << code for name, code in FORMATS.items() if re.search("FRACTAL|C0", name))
# Maps a name that stands for dtypes or for formats to a bit for each of their codes.
SETS = {
    **{name: 1 << code for name, code in (DTYPES | FORMATS).items()},
    **{name: sum(1 << DTYPES[dtype] for dtype in group) for name, group in GROUPS.items()},
    "private": _PRIVATE,
    "plain": 2**64 - 1 - _PRIVATE,
    "any": 2**64 - 1,
}
CONDITIONS = ("returns early when", "AI CPU when", "strided when")
MAX_RANK = 8


def union(names: list[str]) -> int:
    return functools.reduce(operator.or_, (SETS[name] for name in names), 0)


@dataclass
class Limits:
    dtypes: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by parameter and chip
    ranks: dict[str, tuple[int, int]] = field(default_factory=dict)
    chips: list[str] = field(default_factory=lambda: FAMILIES)
    absent_status: str = ""  # What the other chips answer, if that is not the default.
    shapes: str = "any"
    since: str = ""
    first_phases: list[str] = field(default_factory=lambda: ["GetWorkspaceSize"])
    same_dtype: list[str] = field(default_factory=list)
    tagged: list[str] = field(default_factory=list)
    patterns: dict[str, str] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)
    not_emulated: list[str] = field(default_factory=list)
    formats: dict[str, int] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, list[str]] = field(default_factory=dict)  # by their key in CONDITIONS
    workspaces: list[str] = field(default_factory=list)

    def parameters(self) -> set[str]:
        named = {name for name, _ in self.dtypes}
        return named.union(self.ranks, self.formats, self.same_dtype, self.tagged)

    def accepted(self, parameter: str, family: str) -> set[str]:
        on_a2 = self.dtypes.get((parameter, "A2"), set(DTYPES) - ONLY_WHERE_NAMED)
        return self.dtypes.get((parameter, family), on_a2 - {"bf16"} if family == "310P" else on_a2)

    def dtype_mask(self, parameter: str, family: str) -> int:
        return sum(1 << DTYPES[dtype] for dtype in self.accepted(parameter, family))

    def add(self, key: str, value: str) -> None:
        words = value.split()
        lines = list(filter(None, value.strip().splitlines()))
        if key == "chips":
            chips, _, self.absent_status = value.partition(" -> ")
            self.chips = chips.split()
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
            self.rules += lines
        elif key.startswith("rules -> "):
            self.rules += [line + key.removeprefix("rules") for line in lines]
        elif key == "let":
            self.definitions |= dict(line.split(" = ", 1) for line in lines)
        elif key in CONDITIONS:
            self.conditions.setdefault(key, []).append(" ".join(words))
        elif key == "workspace":
            self.workspaces.append(" ".join(words))
        elif key.startswith("format of "):
            self.formats |= dict.fromkeys(key.split()[2:], union(words))
        elif key.startswith("shape of "):
            self.patterns |= dict.fromkeys(key.split()[2:], value)
        elif key.startswith("rank of "):
            bounds = [int(bound) for bound in value.split("-")]
            if bounds[-1] > MAX_RANK:
                raise ValueError(f"{key} is {value}, but the emulator stops at {MAX_RANK}")
            self.ranks |= dict.fromkeys(key.split()[2:], (bounds[0], bounds[-1]))
        else:
            names, _, family = key.partition(" on ")
            if family not in ("", *FAMILIES):
                raise ValueError(f"{key} names an unknown chip")
            dtypes = {dtype for word in words for dtype in GROUPS.get(word, [word])}
            self.dtypes |= {(name, family or "A2"): dtypes for name in names.split()}


class Sections(configparser.ConfigParser):
    def __init__(self, file: Path) -> None:
        super().__init__(interpolation=None)
        self.read(file, encoding="utf-8")

    def optionxform(self, optionstr: str) -> str:
        return optionstr  # parameter names keep their case


def read_limits(*files: Path) -> dict[str, Limits]:
    limits: dict[str, Limits] = {}
    for sections in map(Sections, files):
        for section in sections.sections():
            for name in section.split():
                entry = limits.setdefault(name, Limits())
                for key, value in sections[section].items():
                    entry.add(key, value)
    return limits
