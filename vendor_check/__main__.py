"""Run the same programs under the vendor's wheel and ours, and exit with 0 if they agree."""

import argparse
import os
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vendor_check.comparison import Difference
from vendor_check.entries import our_entries, vendor_entries
from vendor_check.environment import ROOT
from vendor_check.findings import Findings
from vendor_check.known import read_known_differences, unrecorded, unseen
from vendor_check.parts import PARTS
from vendor_check.recording import read_journals, record_part
from vendor_check.sharding import report_missing_rules

REQUIRED_COVERAGE = 0.9
EXAMPLES = 3
QUICK_PARTS = [name for name, part in PARTS.items() if part.quick]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m vendor_check", description=__doc__)
    parser.add_argument("vendor_python", help="the Python that has the vendor's wheel")
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--parts", nargs="+", choices=PARTS, help="run only these parts")
    selection.add_argument(
        "--quick", dest="parts", action="store_const", const=QUICK_PARTS, help="run CI's parts"
    )
    parser.add_argument(
        "--reuse",
        nargs="+",
        choices=("vendor", "ours"),
        default=[],
        help="keep the existing recordings of these adapters",
    )
    parser.add_argument(
        "--recordings", type=Path, default=ROOT / "build/vendor-check", help="their folder"
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many parts run at once")
    parser.add_argument("--verbose", action="store_true", help="also show recorded differences")
    return parser.parse_args()


def line_of(difference: Difference) -> str:
    """Return the line that would record the difference in differences.ini."""
    return f"{difference.subject}: {difference.parameter} {difference.kind}".replace("  ", " ")


def show(difference: Difference, examples: dict[str, str]) -> None:
    print(line_of(difference))
    programs = {description: program for program, description in reversed(examples.items())}
    for description, program in list(programs.items())[:EXAMPLES]:
        print(f"    {program}: {description}")


def print_pass_counts(folder: Path) -> None:
    for side, title in (("vendor", "the vendor's adapter"), ("ours", "ours")):
        programs = read_journals(folder, side, "opinfo")["opinfo"].values()
        passed = sum(not any(step["error"] for step in steps) for steps in programs)
        print(f"OpInfo under {title}: {passed} of {len(programs)} ({passed / len(programs):.1%}).")


def print_coverage(findings: Findings, vendor_python: str) -> float:
    """Return which share the vendor's wheel launched of our entries that it contains."""
    ours = our_entries()
    shared = ours & vendor_entries(vendor_python)
    launched = shared & findings.launched
    share = len(launched) / len(shared)
    print(
        f"Our adapter calls {len(ours)} aclnn entries. The vendor's wheel contains {len(shared)} "
        f"of them, and launched {len(launched)} ({share:.1%}).\n"
        f"Arguments were compared for {len(ours & findings.compared)} entries, in "
        f"{findings.pairs} pairs of calls."
    )
    for title, entries in (
        ("Not in the wheel", ours - shared),
        ("Not launched", shared - launched),
        ("Launched, but not compared", launched - findings.compared),
    ):
        if entries:
            print(
                textwrap.fill(f"{title}: {' '.join(sorted(entries))}", 100, subsequent_indent="  ")
            )
    return share


def main() -> None:
    args = parse_arguments()
    names = args.parts or list(PARTS)
    python = os.path.abspath(args.vendor_python)  # Resolving the link would leave its environment.
    known = read_known_differences()
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda name: record_part(name, python, args.recordings, args.reuse), names))

    findings = Findings()
    for name in names:
        vendor, ours = (read_journals(args.recordings, side, name) for side in ("vendor", "ours"))
        for suite in vendor:
            findings.add(name, PARTS[name], suite, vendor[suite], ours[suite])

    new = unrecorded(findings.differences, known)
    for difference in sorted(findings.differences) if args.verbose else new:
        show(difference, findings.differences[difference])
    stale = unseen(findings.differences, known) if set(names) == set(PARTS) else []
    for difference in stale:
        print(f"{line_of(difference)} is in differences.ini, but was not seen")
    print(f"{len(findings.differences)} differences, of which {len(new)} are not recorded.")
    if "opinfo" in names:
        print_pass_counts(args.recordings)

    is_short = False
    if set(names) >= set(QUICK_PARTS):
        is_short = print_coverage(findings, python) < REQUIRED_COVERAGE
    if is_short:
        print(f"The vendor's wheel must launch at least {REQUIRED_COVERAGE:.0%}.")
    lacks_rules = set(names) >= set(QUICK_PARTS) and report_missing_rules(python)
    sys.exit(bool(new or stale or lacks_rules or is_short))


if __name__ == "__main__":
    main()
