"""Run the same programs under the vendor's wheel and ours, and exit with 0 if they agree."""

import argparse
import configparser
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.ops.opinfo import known
from vendor_check.comparison import compare
from vendor_check.environment import ROOT, run_on_emulator

Report = dict[str, dict[str, Any]]


def run_programs(python: str, folder: Path) -> tuple[Report, set[str]]:
    """Return each program's outcome, and the aclnn entries that were launched."""
    folder.mkdir()
    trace, outcomes = folder / "trace.jsonl", folder / "report.json"
    run_on_emulator(python, "-m", "vendor_check.worker", str(outcomes), NPU_EMU_TRACE=str(trace))
    report: Report = json.loads(outcomes.read_text())

    output = run_on_emulator(
        python, "examples/quick_start.py", "--checkpoint", str(folder / "digits.pt")
    )
    accuracy = float(re.findall(r"accuracy ([\d.]+)%", output)[-1])
    report["quick start"] = {"calls": []} if accuracy > 95 else {"error": f"accuracy {accuracy}%"}

    for expandable in (False, True):
        allocator = f"expandable_segments:{expandable}"
        settings = {"PYTORCH_NPU_ALLOC_CONF": allocator, "NPU_EMU_DEVICES": "2"}
        output = run_on_emulator(
            python, "-m", "vendor_check.runtime", NPU_EMU_TRACE=str(trace), **settings
        )
        report |= {f"{name}, {allocator}": {"calls": []} for name in output.split()}

    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    output = run_on_emulator(
        python, *launcher, "--nproc-per-node=2", "-m", "vendor_check.collectives"
    )
    report |= {name: {"calls": []} for name in output.split()}

    with trace.open() as lines:
        records = [record for record in map(json.loads, lines) if record["result"] == 0]
    return report, {record["call"].removeprefix("aclnn") for record in records}


def run_opinfo(python: str, folder: Path) -> Report:
    """Return each entry's error, which may be empty, and the aclnn entries that it launched."""
    outcomes = folder / "opinfo.json"
    trace = str(folder / "opinfo.jsonl")
    run_on_emulator(
        python, "-m", "vendor_check.opinfo", str(outcomes), NPU_EMU_TRACE=trace, OMP_NUM_THREADS="1"
    )
    report: Report = json.loads(outcomes.read_text())
    return report


def read_known_differences() -> set[tuple[str, str]]:
    table = configparser.ConfigParser(interpolation=None)
    table.read(Path(__file__).with_name("differences.ini"))
    return {
        (case.strip(), key.strip())
        for row in table.values()
        if row.get("reason")
        for line in row["differences"].strip().splitlines()
        for cases, _, keys in [line.partition(":")]
        for case in cases.split(",")
        for key in keys.split(",")
    }


def disagreements(vendor: Report, ours: Report) -> Iterator[str]:
    unseen = read_known_differences()
    recorded = set(unseen)
    for case in ours:
        errors = [
            (side, report[case].get("error"))
            for side, report in (("the vendor's", vendor), ("ours", ours))
        ]
        yield from (f"{case}: fails under {side}: {error}" for side, error in errors if error)
        if any(error for _, error in errors):
            continue
        for key, description in sorted(compare(vendor[case]["calls"], ours[case]["calls"]).items()):
            unseen.discard((case, key))
            if (case, key) not in recorded:
                yield f"{case}: {key}: {description}"
    yield from (f"{case}: {key}: in differences.ini, but not seen" for case, key in sorted(unseen))


def entries_of_our_adapter() -> set[str]:
    """Return the aclnn entries that we call, which are those whose names are in our library."""
    from torch_npu import _C

    library = Path(_C.emulator_home()).parent / "lib/libtorch_npu.so"
    used = {name.decode() for name in re.findall(rb"aclnn(\w+)\0", library.read_bytes())}
    declarations = "".join(path.read_text() for path in (ROOT / "abi/aclnn").glob("*.h"))
    return used & set(re.findall(r"ACLNN\(\s*(\w+),", declarations))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendor_python", help="the Python that has the vendor's wheel")
    parser.add_argument(
        "--report", type=Path, help="write each OpInfo entry's outcome to this JSON file"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        vendor, launched = run_programs(args.vendor_python, Path(scratch, "vendor"))
        ours, _ = run_programs(sys.executable, Path(scratch, "ours"))
        vendor_opinfo = run_opinfo(args.vendor_python, Path(scratch, "vendor"))
        our_opinfo = run_opinfo(sys.executable, Path(scratch, "ours"))
    if args.report:
        args.report.write_text(json.dumps({"vendor": vendor_opinfo, "ours": our_opinfo}, indent=1))

    problems = list(disagreements(vendor, ours))
    for name, outcome in our_opinfo.items():
        if not vendor_opinfo[name]["error"]:
            launched.update(vendor_opinfo[name]["entries"])
            if outcome["error"] and not known(name, "float32"):
                problems.append(
                    f"OpInfo {name}: passes only under the vendor's: {outcome['error']}"
                )
    print(*problems, sep="\n")
    entries = entries_of_our_adapter()
    print(f"{len(ours)} programs ran under both adapters; {len(problems)} checks disagree.")
    for side, report in (("the vendor's", vendor_opinfo), ("ours", our_opinfo)):
        passed = sum(not outcome["error"] for outcome in report.values())
        print(f"OpInfo under {side}: {passed} of {len(report)} ({passed / len(report):.1%}).")
    print(
        f"Ours calls {len(entries)} aclnn entries; the vendor's launched {len(entries & launched)}."
    )
    print("Not launched:", *sorted(entries - launched))
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
