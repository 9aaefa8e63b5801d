"""The parts of the check. A part is some suites of programs on one chip and one release of CANN."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    suites: tuple[str, ...]  # These are the names in worker.py, or "scripts".
    chip: str = "Ascend910B3"
    cann: str = "9.1.0"
    quick: bool = True  # CI runs the quick parts.
    # If false, the vendor's adapter is expected to fail often, and only its arguments matter.
    judges_the_vendor: bool = True
    # If false, our adapter skips the programs in which the vendor's launched nothing, to save time.
    runs_everything: bool = True


_FUSED = ("most used fused", "other fused")

PARTS = {
    "opinfo": Part(("opinfo",)),
    "a2": Part(("operators", *_FUSED, "special", "collectives", "fused collectives")),
    "a3": Part(_FUSED, chip="Ascend910_9391"),
    "950": Part(("operators", *_FUSED, "special", "fused collectives"), chip="Ascend950DT"),
    "310p": Part(("operators",), chip="Ascend310P3", judges_the_vendor=False),
    # The vendor's wheel calls an entry's older version only if CANN lacks the newer one.
    "cann-8.2": Part(_FUSED, cann="8.2.RC1", judges_the_vendor=False, runs_everything=False),
    "opinfo-dtypes": Part(
        ("opinfo, other dtypes",), quick=False, judges_the_vendor=False, runs_everything=False
    ),
    "opinfo-950": Part(
        ("opinfo, few samples",), chip="Ascend950DT", quick=False, runs_everything=False
    ),
    "models": Part(("models",), quick=False),
    "scripts": Part(("scripts",), quick=False),
}


def chip_family() -> str:
    """Return the family of the emulated chip, without starting the device."""
    chip = os.environ["NPU_EMU_CHIP"]
    families = {"910B": "A2", "910_93": "A3", "950": "950", "310P": "310P"}
    return next(family for mark, family in families.items() if mark in chip)
