"""Read the .ini files of limits. emulator/ops/README.md describes their format."""

import configparser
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


@dataclass
class Limits:
    dtypes: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by parameter and chip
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
