"""`torch-npu check`: runs a script under torch_npu._debug.check, and reports the findings."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch_npu_tools import overlay
from torch_npu_tools.check import page, records, report, summary
from torch_npu_tools.check.report import Row

_USAGE_ERROR = 2
_QUERY_CHIP = """
import torch, torch_npu
chip = torch.npu.get_device_properties(0)
print(chip.name, chip.total_memory, torch.npu.device_count())
"""


class _CannotCheck(Exception):
    """The script cannot be run at all, for example because the chip's name is unknown."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `torch-npu check`."""
    add = parser.add_argument
    add("--chip", help="such as Ascend950DT (default: NPU_EMU_CHIP, else Ascend910B3)")
    add("--devices", type=int, help="how many to emulate")
    add(
        "--sizes-only",
        action="store_true",
        help="size the model: compute no values, lift the memory limit, discard changes to files",
    )
    add(
        "--transfer",
        action=argparse.BooleanOptionalAction,
        help='make "cuda" mean "npu" (default: if the script does not mention the NPU)',
    )
    add(
        "--allow",
        action="append",
        default=[],
        choices=report.ALLOWABLE,
        help="report this kind of problem, but do not fail for it",
    )
    add("--output", type=Path, default=Path("npu-check"), metavar="DIR", help="the reports' folder")
    add("-m", dest="module", action="store_true", help="SCRIPT is a module, as for python -m")
    add("script", metavar="SCRIPT")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS")


def _mentions_npu(arguments: list[str]) -> bool:
    scripts = [
        Path(argument)
        for argument in arguments
        if argument.endswith(".py") or argument is arguments[0]
    ]
    pattern = re.compile(rb"""torch_npu|\.npu\b|["']npu["':]""")
    return any(pattern.search(path.read_bytes()) for path in scripts if os.path.isfile(path))


def _query_chip(environment: dict[str, str]) -> dict[str, Any]:
    command = [sys.executable, "-c", _QUERY_CHIP]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        lines = [line for line in done.stderr.splitlines() if not line.startswith("[ERROR] ")]
        raise _CannotCheck(lines[-1] if lines else "torch_npu crashed. Run `torch-npu doctor`.")
    name, capacity, devices = done.stdout.split()[-3:]
    return {"chip": name, "capacity": int(capacity), "devices": int(devices)}


def _run_script(command: list[str], environment: dict[str, str]) -> int:
    script = subprocess.Popen(command, env=environment)
    # Ctrl-C also reaches the script. Ignore it here, so that the findings so far are reported.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(number, lambda *_: script.send_signal(signal.SIGINT))
    return script.wait()


def _observe(command: list[str], environment: dict[str, str]) -> tuple[int, list[Row], list[Row]]:
    """Run the script. Return its exit status, its processes' records and further failures."""
    with ExitStack() as stack:
        # A process that the script leaves behind may still be writing.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        records.prepare(folder)
        overlay_prefix = []
        # With kernels off all values are zeros, which must not overwrite a real checkpoint.
        if environment.get("NPU_EMU_KERNELS", "") not in ("", "on", "1"):
            overlay_prefix = stack.enter_context(overlay.discarding_changes(shared=[folder]))
        environment = environment | {"_TORCH_NPU_CHECK_RECORDS": str(folder)}
        status = _run_script([*overlay_prefix, sys.executable, *command], environment)
        return status, *records.read(folder)


def _check(options: argparse.Namespace) -> int:
    if not options.module and not os.path.exists(options.script):
        raise _CannotCheck(f"there is no script {options.script}")
    environment = os.environ | {"TORCH_NPU_RUNTIME": "emulator"}
    environment |= {"TORCH_DEVICE_BACKEND_AUTOLOAD": "1", "TORCH_NPU_FALLBACK_CPU_DISABLE": "0"}
    for name, value in (("NPU_EMU_CHIP", options.chip), ("NPU_EMU_DEVICES", options.devices)):
        if value is not None:
            environment[name] = str(value)
    setup = _query_chip(environment)
    options.output.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=options.output).close()  # Fail now if the folder is not writable.

    arguments = [options.script, *options.arguments]
    transfer = not _mentions_npu(arguments) if options.transfer is None else options.transfer
    if transfer or options.transfer is not None:
        environment["TORCH_TRANSFER_TO_NPU"] = str(int(transfer))
    if options.sizes_only:
        environment |= {"NPU_EMU_KERNELS": "off", "NPU_EMU_MEMORY": "1T"}
    environment["TORCH_NPU_TRACK_LAUNCHES"] = "1"  # This is how a kernel's failure is detected.
    command = ["-m", *arguments] if options.module else arguments
    status, processes, failures = _observe(command, environment)

    setup |= {"command": command, "transfer": transfer, "sizes_only": options.sizes_only}
    result = report.combine(setup, status, processes, failures, options.allow)
    try:
        options.output.mkdir(parents=True, exist_ok=True)  # The script may have removed it.
        (options.output / "report.json").write_text(json.dumps(result, indent=1) + "\n")
        (options.output / "report.html").write_text(page.render(result), encoding="utf-8")
    finally:
        print(summary.render(result, options.output))
    return int(result["exit_status"])


def run(options: argparse.Namespace) -> int:
    """Check the script that the parsed options name, and return the command's exit status."""
    try:
        return _check(options)
    except overlay.Unavailable as error:
        reason = "the script was not run, since its zeros could not be kept out of your files"
        print(f"torch-npu check: {reason}. {error}", file=sys.stderr)
        return _USAGE_ERROR
    except (_CannotCheck, OSError) as error:
        print(f"torch-npu check: {error}", file=sys.stderr)
        return _USAGE_ERROR
