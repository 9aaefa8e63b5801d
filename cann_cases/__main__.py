"""Put the calls of CANN's unit tests to the emulator, and report how many agree."""

import argparse
import ctypes
import multiprocessing
import re
import sys
import sysconfig
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cann_cases.caller import Emulator, Entry, declared_entries
from cann_cases.causes import cause_of
from cann_cases.reader import Call, Case, Expectation, read_cases

CHIPS = {
    "ASCEND910B": "Ascend910B3",
    "ASCEND910_93": "Ascend910_9392",
    "ASCEND950": "Ascend950DT",
    "ASCEND910_95": "Ascend950DT",
    "ASCEND310P": "Ascend310P3",
}
PACKAGES = Path(sysconfig.get_path("platlib"))
Answer = tuple[int, str] | None


@dataclass
class Disagreement:
    case: Case
    expected: Expectation
    status: int
    message: str

    @property
    def is_about_acceptance(self) -> bool:
        expects_success = self.expected.is_equal and self.expected.status == 0
        return expects_success != (self.status == 0)

    def __str__(self) -> str:
        call, negation = self.expected.call, "" if self.expected.is_equal else "not "
        return (
            f"{self.case.file}: {self.case.name}: {call.entry} on {call.chip}: expected "
            f"{negation}{self.expected.status}, got {self.status} {self.message}"
        )


def find_cases(checkouts: list[Path], entries: dict[str, Entry]) -> list[Case]:
    """Return the cases of these entries. A folder named `experimental` is in no release."""
    files = [
        file
        for checkout in checkouts
        for file in sorted(checkout.glob("*/*/tests/ut/**/test_*.cpp"))
        if "experimental" not in file.relative_to(checkout).parts
        and entries.keys()
        & re.findall(r"aclnn(\w+?)(?:GetWorkspaceSize)?\b", file.read_text(errors="replace"))
    ]
    return [case for file in files for case in read_cases(file) if case.entries & entries.keys()]


def answer(chip: str, calls: list[Call]) -> list[Answer]:
    ctypes.CDLL(str(PACKAGES / "torch/lib/libtorch_cpu.so"))
    emulator, entries = Emulator(PACKAGES / "torch_npu/emulator", chip), declared_entries()
    return [emulator.plan(entries[call.entry], call) for call in calls]


def ask_emulator(cases: list[Case]) -> dict[int, Answer]:
    """Return the answer to each call, by its id. Each chip takes a process."""
    by_chip = defaultdict(list)
    for case in cases:
        for expected in case.expectations:
            by_chip[CHIPS[expected.call.chip]].append(expected.call)
    answers: dict[int, Answer] = {}
    for chip, calls in by_chip.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            answers |= zip(
                map(id, calls), process.submit(answer, chip, calls).result(), strict=True
            )
    return answers


def compare(cases: list[Case], entries: dict[str, Entry]) -> list[Disagreement]:
    """Return each case's worst disagreement, and mark the cases that cannot be put."""
    for case in cases:
        case.expectations = [item for item in case.expectations if item.call.entry in entries]
        if any(item.call.chip not in CHIPS for item in case.expectations):
            case.unreadable = "a chip that is not emulated"
        elif not case.expectations:
            case.unreadable = case.unreadable or "no expected status"
    readable = [case for case in cases if not case.unreadable]
    answers = ask_emulator(readable)
    disagreements = []
    for case in readable:
        found = []
        for expected in case.expectations:
            if (got := answers[id(expected.call)]) is None:
                case.unreadable = "arguments that do not fit the declaration"
            elif (got[0] == expected.status) != expected.is_equal:
                found.append(Disagreement(case, expected, *got))
        if found and not case.unreadable:
            disagreements.append(max(found, key=lambda item: item.is_about_acceptance))
    return disagreements


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"\n{title}: {counts.total()}")
    for name, count in counts.most_common():
        print(f"{count:6}  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cann_cases", description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path, help="of ops-math, ops-nn and the like")
    parser.add_argument("--family", action="append", help="only this family's entries")
    parser.add_argument("--entry", action="append", help="only this entry, without `aclnn`")
    parser.add_argument("--list", action="store_true", help="print each disagreement")
    parser.add_argument("--need", type=float, default=98, help="fail under this share, in percent")
    args = parser.parse_args()
    entries = {
        name: entry
        for name, entry in declared_entries().items()
        if entry.family in (args.family or [entry.family]) and name in (args.entry or [name])
    }
    cases = find_cases(args.checkouts, entries)
    disagreements = compare(cases, entries)

    def family(case: Case) -> str:
        return entries[case.expectations[0].call.entry].family

    read = Counter(family(case) for case in cases if not case.unreadable)
    if not read:
        parser.error("these folders hold no readable case of the chosen entries")
    if args.list:
        print(*disagreements, "", sep="\n")
    wrong = Counter(family(item.case) for item in disagreements)
    print(f"{'Family':12}{'Cases':>7}{'Agree':>7}")
    for name in sorted(read):
        print(f"{name:12}{read[name]:7}{read[name] - wrong[name]:7}")
    print_counts("Not read", Counter(case.unreadable for case in cases if case.unreadable))
    causes = Counter(cause_of(item.expected, item.status, item.message) for item in disagreements)
    print_counts("Disagreements", causes)

    total = read.total()
    exact = total - len(disagreements)
    verdicts = total - sum(item.is_about_acceptance for item in disagreements)
    print(f"\nOf {total} cases, {exact} ({exact / total:.1%}) get the expected status.")
    print(f"{verdicts} ({verdicts / total:.1%}) agree on whether the call is accepted.")
    sys.exit(100 * exact / total < args.need)


if __name__ == "__main__":
    main()
