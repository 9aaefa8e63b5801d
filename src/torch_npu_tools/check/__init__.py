"""`torch-npu check`: runs a script under torch_npu._debug.check, and reports the findings."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from torch_npu_tools import overlay
from torch_npu_tools.check import (
    chip,
    command,
    execution,
    memory,
    page,
    report,
    sarif,
    scan,
    summary,
    vendor,
)
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.report import Row

_USAGE_ERROR = 2
_USAGE = """%(prog)s [OPTIONS] SCRIPT_OR_NOTEBOOK [ARGS...]
       %(prog)s [OPTIONS] -m MODULE [ARGS...]
       %(prog)s [OPTIONS] -- COMMAND [ARGS...]"""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `torch-npu check`."""
    parser.usage = _USAGE
    add = parser.add_argument
    add("--chip", help="such as Ascend950DT (default: NPU_EMU_CHIP, else Ascend910B3)")
    add("--devices", type=int, help="how many to emulate")
    add(
        "--steps",
        type=_positive,
        metavar="N",
        help="stop after N optimizer steps, and discard changes to files",
    )
    add(
        "--vendor",
        metavar="PYTHON",
        help="also run under the vendor's torch_npu, which this interpreter has",
    )
    add(
        "--sizes-only",
        action="store_true",
        help="size the model: compute no values, run past the capacity, discard changes to files",
    )
    add(
        "--transfer",
        action=argparse.BooleanOptionalAction,
        help='make "cuda" mean "npu" (default: if the program does not use the NPU)',
    )
    add(
        "--allow",
        action="append",
        default=[],
        choices=report.ALLOWABLE,
        help="report this kind of problem, but do not fail for it",
    )
    add("--output", type=Path, default=Path("npu-check"), metavar="DIR", help="the reports' folder")
    add("-m", dest="module", action="store_true", help="run a module, as python -m does")
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _environment(options: argparse.Namespace) -> dict[str, str]:
    environment = os.environ | {"TORCH_NPU_RUNTIME": "emulator"}
    environment |= {"TORCH_DEVICE_BACKEND_AUTOLOAD": "1", "TORCH_NPU_FALLBACK_CPU_DISABLE": "0"}
    environment["TORCH_NPU_TRACK_LAUNCHES"] = "1"  # This is how a kernel's failure is detected.
    for name, value in (("NPU_EMU_CHIP", options.chip), ("NPU_EMU_DEVICES", options.devices)):
        if value is not None:
            environment[name] = str(value)
    return environment


def _observe(
    program: command.Command, environment: dict[str, str], steps: int | None, discard_changes: bool
) -> execution.Outcome:
    with ExitStack() as stack:
        if program.may_start_any_python:
            environment = stack.enter_context(execution.with_sitecustomize(environment))
        return execution.execute(
            program.words,
            environment,
            title="torch-npu check",
            steps=steps,
            discard_changes=discard_changes,
        )


def _write(result: Row, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)  # The script may have removed it.
        (folder / "report.json").write_text(json.dumps(result, indent=1) + "\n")
        (folder / "report.sarif").write_text(json.dumps(sarif.render(result), indent=1) + "\n")
        (folder / "report.html").write_text(page.render(result), encoding="utf-8")
    finally:
        print(summary.render(result, folder))


def _check(options: argparse.Namespace) -> int:
    program = command.parse(options.words, options.module)
    environment = _environment(options) | scan.environment(program.words)
    setup = chip.query(environment)
    transfer = not scan.uses_npu(program.words) if options.transfer is None else options.transfer
    if transfer or options.transfer is not None:
        environment["TORCH_TRANSFER_TO_NPU"] = str(int(transfer))
    if options.sizes_only:
        environment["NPU_EMU_KERNELS"] = "off"
    # Neither the zeros of a run without kernels nor the half-written files of a run that is cut
    # short may replace a real checkpoint.
    has_kernels = environment.get("NPU_EMU_KERNELS", "") in ("", "on", "1")
    discard_changes = bool(options.steps) or not has_kernels
    wheel = None
    if options.vendor is not None:
        wheel = vendor.find(options.vendor, program.words, environment)
    options.output.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=options.output).close()  # Fail now if the folder is not writable.

    # The vendor's run is first and its changes are discarded, so both see the same files.
    theirs = vendor.run(wheel, environment, options.steps, options.output) if wheel else None
    ours = _observe(program, environment, options.steps, discard_changes)

    has_finished = ours.status == 0 and not ours.stopped and not ours.interrupted
    records, findings = scan.scan_after_run(program.words, transfer, ours.records, has_finished)
    findings += ours.failures + memory.judge(records, setup["capacity"])
    unknown = list(program.notes)
    if theirs:
        findings += vendor.new_findings(theirs, ours)
        unknown += vendor.notes(theirs)
    setup |= {"command": program.words, "transfer": transfer, "sizes_only": options.sizes_only}
    setup |= {"step_limit": options.steps, "stopped": ours.stopped, "unknown": unknown}
    setup |= {"changes_discarded": discard_changes, "vendor": wheel and wheel.description()}
    result = report.combine(setup, ours.status, records, findings, options.allow)
    _write(result, options.output)
    return int(result["exit_status"])


def run(options: argparse.Namespace) -> int:
    """Check the script that the parsed options name, and return the command's exit status."""
    try:
        return _check(options)
    except overlay.Unavailable as error:
        message = f"the script was not run, since your files could not be protected. {error}"
    except (CannotCheck, OSError) as error:
        message = str(error)
    print(f"torch-npu check: {summary.printable(message)}", file=sys.stderr)
    return _USAGE_ERROR
