"""Scans the user's own source, so that one run of `check` names all that ties a program to CUDA.

    commands, program, sources    find the user's files, parse them and resolve names
    devices, guards, reach        trace devices, evaluate conditions, and tell which code runs
    packages, kernels, cuda_api,  make the findings
    branches, effects
    npu_use                       decides whether the program needs transfer_to_npu

Nothing here runs or imports the user's code, or torch.
"""

import re
from collections.abc import Iterable

from torch_npu_tools.check.kinds import FAILS
from torch_npu_tools.check.report import LAUNCHER_ERRORS, Row, finding
from torch_npu_tools.check.scan import branches, cuda_api, kernels, packages
from torch_npu_tools.check.scan.commands import Command
from torch_npu_tools.check.scan.guards import IMPORT_ERRORS, Guards
from torch_npu_tools.check.scan.npu_use import uses_npu
from torch_npu_tools.check.scan.program import Program, project_of
from torch_npu_tools.check.scan.reach import Reach, Run

__all__ = ["Run", "environment", "scan", "scan_after_run", "uses_npu"]

_TRANSFER = "torch_npu.contrib.transfer_to_npu"
_NO_RUN = Run()


def environment(command: list[str]) -> dict[str, str]:
    """Return the variables that tell the command's processes which files are the user's."""
    return project_of(Command(command)).environment()


def scan(
    command: list[str], transfer: bool, executed: Iterable[str] = (), run: Run = _NO_RUN
) -> list[Row]:
    """Return the findings in the user's source.

    Args:
        command: Any command. The files that it names are scanned, with those that they import.
        transfer: Whether transfer_to_npu is on. The program may also import it itself.
        executed: Further files, which its processes have loaded.
        run: What else the processes recorded.
    """
    program = Program(Command(command), executed)
    for script in filter(None, map(program.source_of, run.scripts)):
        script.is_script = True
    transfer = transfer or _TRANSFER in {*run.modules, *(i.name for i in program.imports)}
    rows = list(program.unreadable)
    try:
        reach = Reach(Guards(program, transfer), run)
        for part in (packages, kernels, cuda_api, branches):
            rows += part.findings(reach)
    except RecursionError:
        rows.append(finding("scan", "scan", "The scan is incomplete: code is nested too deeply."))
    # `from package import a, b` is one finding.
    return list({(r["kind"], r["name"], r["file"], r["line"]): r for r in rows}.values())


def _as_package(row: Row) -> Row:
    """Turn the uncaught error for a missing CUDA package into a finding about that package."""
    missing = re.match(r"No module named '([\w.]+)'", row["detail"])
    package = missing and row["name"] == "ModuleNotFoundError" and packages.package_of(missing[1])
    if not package:
        return row
    detail = "It is not installed, so the program ended here."
    changes = {"kind": "package", "name": package.name, "detail": detail}
    return row | changes | {"severity": FAILS, "advice": package.advice}


def scan_after_run(
    command: list[str], transfer: bool, records: list[Row], has_finished: bool
) -> tuple[list[Row], list[Row]]:
    """Scan with the knowledge in the processes' records.

    Returns:
        The records and the scan's findings. Where the program failed at a line that the scan
        names too, the two findings are joined into one, which is among the records.
    """
    used = [row for record in records for row in record["source"]]
    run = Run(
        lines=frozenset((row["file"], row["line"]) for row in used if "line" in row),
        scripts=frozenset(row["file"] for row in used if row.get("is_script")),
        modules=frozenset(row["module"] for row in used if "module" in row),
        is_complete=has_finished and not any(record["raised"] for record in records),
    )
    scanned = scan(command, transfer, {row["file"] for row in used if "file" in row}, run)
    by_line = {(row["kind"], row["file"], row["line"]): row for row in reversed(scanned)}
    joined = []

    def join(row: Row) -> Row:
        row = _as_package(row)
        for kind in ("package", "cuda") if row["name"] in IMPORT_ERRORS else (row["kind"],):
            if same := by_line.get((kind, row["file"], row["line"])):
                joined.append(same)
                is_exception = row["name"].endswith("Error")  # It has no advice of its own.
                return row | {k: same[k] for k in ("kind", "name", "advice") if is_exception}
        return row

    findings = [list(map(join, record["findings"])) for record in records]
    if any(row["severity"] == FAILS for row in joined):  # A launcher's error adds nothing then.
        findings = [[r for r in rows if r["name"] not in LAUNCHER_ERRORS] for rows in findings]
    records = [r | {"findings": rows} for r, rows in zip(records, findings, strict=True)]
    return records, [row for row in scanned if row not in joined]
