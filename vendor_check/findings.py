"""Works out from the journals where the adapters differ, and which entries were covered."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tests.ops.opinfo import known
from vendor_check.comparison import Difference, compare_calls, pair_calls, stem
from vendor_check.journal import CRASH, Journal, Step
from vendor_check.parts import Part

# In these suites the vendor's adapter may fail for limits of its own, such as a CPU fallback.
_BEYOND_THE_VENDOR = ("opinfo", "other fused")
_WRONG_RESULT = re.compile(rf"AssertionError|{CRASH}|.*synchronize\w* failed", re.IGNORECASE)


def _subject(program: str) -> str:
    """Return a program's name without its dtype, its case number and spaces."""
    return re.sub(r"-\d+$| in (b?float|int)\d+$", "", program).replace(" ", "_")


def _is_known_failure(program: str) -> bool:
    name, _, dtype = program.partition(" in ")
    return bool(known(name, dtype or "float32"))


def _vendor_failures(suite: str, program: str, step: Step) -> Iterator[tuple[Difference, str]]:
    error = step["error"]
    refused = [call["entry"] for call in step["calls"] if call["status"] != 0]
    if error and refused:
        yield Difference(stem(refused[-1]), "", "refused"), error.rpartition("api failed. ")[2]
    elif error and (_WRONG_RESULT.match(error) or not suite.startswith(_BEYOND_THE_VENDOR)):
        yield Difference(_subject(program), "", "results"), error


@dataclass
class Findings:
    # For each difference, a description of it in each program that shows it.
    differences: dict[Difference, dict[str, str]] = field(default_factory=dict)
    launched: set[str] = field(default_factory=set)  # The vendor's adapter launched these entries.
    compared: set[str] = field(default_factory=set)  # We compared our calls of these entries.
    pairs: int = 0

    def add(self, name: str, part: Part, suite: str, vendor: Journal, ours: Journal) -> None:
        for program, steps in vendor.items():
            found: list[tuple[Difference, str]] = []
            for step in steps:
                self.launched.update(step["launched"])
                if part.judges_the_vendor:
                    found += _vendor_failures(suite, program, step)
            # A program ends early if a step breaks the device, so the lengths may differ.
            for theirs, own in zip(steps, ours.get(program, []), strict=False):
                must_pass = not theirs["error"] or (
                    part.judges_the_vendor and "opinfo" not in suite
                )
                if own["error"] and must_pass and not _is_known_failure(program):
                    found.append((Difference(_subject(program), "", "fails"), own["error"]))
                for first, second in pair_calls(theirs["calls"], own["calls"]):
                    self.pairs += 1
                    self.compared.add(second["entry"])
                    found += compare_calls(first, second)
            for difference, description in found:
                examples = self.differences.setdefault(difference, {})
                examples.setdefault(f"{name}, {program}", description)
