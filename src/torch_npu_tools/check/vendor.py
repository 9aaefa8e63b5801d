"""`check --vendor PYTHON`: runs the command under the vendor's wheel, on the emulator."""

import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import distribution, version
from pathlib import Path
from typing import NamedTuple

import torch_npu_tools
from torch_npu_tools.check import chip, execution, report
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.execution import Outcome, prepend
from torch_npu_tools.check.kinds import FAILS
from torch_npu_tools.check.report import Row
from torch_npu_tools.in_script import UNJUDGED, WARNING_TAP_VARIABLE

LOG = "vendor.log"
_PROBE_SECONDS = 120
_PROBE = """
import importlib.util, json, os, sys, sysconfig
from importlib.metadata import version

if importlib.util.find_spec("torch_npu_tools"):
    sys.exit("It has this package instead.")
if not importlib.util.find_spec("torch_npu"):
    sys.exit("It has no torch_npu.")
if version("torch").split(".")[:2] != sys.argv[1].split(".")[:2]:
    sys.exit(f"It has torch {version('torch')}, but the emulator is for torch {sys.argv[1]}.")
import torch_npu
facts = [torch_npu.__version__, os.path.realpath(sys.prefix), sysconfig.get_path("scripts")]
print("\\nFACTS", json.dumps(facts))
"""
_SETTINGS = {
    "ACL_OP_INIT_MODE": "2",  # Legacy operators raise an error that we can recognize.
    "TASK_QUEUE_ENABLE": "0",  # A refusal is raised at its own line.
    "TORCH_NPU_DISABLED_WARNING": "0",
    "TORCHDYNAMO_DISABLE": "1",  # Its compilers generate kernels for real cards.
}
# A finding of these kinds is about something else than the operators at its line.
_UNRELATED_KINDS = ("sync", "race", "branch", "compile")


class Wheel(NamedTuple):
    """The vendor's installation, and the command as it runs there."""

    python: str
    version: str
    prefix: str
    scripts: str
    command: list[str]

    def description(self) -> Row:
        """Return the report's `vendor`."""
        return {"python": self.python, "version": self.version}


def _on_emulator(command: list[str]) -> list[str]:
    settings = str(chip.emulator_home() / "set_env.sh")
    return ["bash", "-c", 'source "$0" && exec "$@"', settings, *command]


def _warning_tap() -> str:
    library = str(distribution("torch-npu").locate_file("torch_npu_tools/bin/libwarning_tap.so"))
    if not os.path.isfile(library):
        raise CannotCheck(f"{library} is missing. Install torch_npu again.")
    return library


def _probe(python: str, environment: dict[str, str]) -> list[str]:
    problem = f"--vendor needs a Python with the vendor's torch_npu, which {python} is not."
    try:
        done = subprocess.run(
            _on_emulator([python, "-c", _PROBE, version("torch")]),
            env=environment | _SETTINGS | {"TORCH_TRANSFER_TO_NPU": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CannotCheck(f"{problem} It did not answer in {_PROBE_SECONDS} seconds.") from None
    facts = done.stdout.partition("\nFACTS ")[2].partition("\n")[0]
    if not facts:
        lines = [line for line in done.stderr.splitlines() if not line.startswith("[ERROR] ")]
        raise CannotCheck(" ".join([problem, *lines[-1:]]))
    return list(json.loads(facts))


def _translated(words: list[str], python: str, scripts: str) -> list[str]:
    """Return the command with the vendor's counterpart of a program of our environment."""
    program = Path(shutil.which(words[0]) or words[0])
    if words[0] == sys.executable or program.name.rstrip("0123456789.") == "python":
        return [python, *words[1:]]
    if program.absolute().parent != Path(sys.executable).parent:
        return words
    with program.open("rb") as file:
        if not re.match(rb"#!.*python", file.readline(4096)):
            return words
    if not Path(scripts, program.name).is_file():
        raise CannotCheck(f"--vendor: {scripts} has no {program.name}. Install it for {python}.")
    return [os.path.join(scripts, program.name), *words[1:]]


def find(python: str, command: list[str], environment: dict[str, str]) -> Wheel:
    """Return the wheel that `python` has, or raise CannotCheck if it cannot run the command."""
    found = shutil.which(os.path.expanduser(python))
    if not found:
        raise CannotCheck(f"--vendor needs a Python interpreter, but {python!r} is no program")
    python = os.path.abspath(found)  # Following its link would leave a virtual environment.
    _warning_tap()
    release, prefix, scripts = _probe(python, environment)
    return Wheel(python, release, prefix, scripts, _translated(command, python, scripts))


@contextmanager
def _environment(wheel: Wheel, environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield an environment in which `python` is the vendor's, and can import our hooks."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        programs, packages = Path(folder, "bin"), Path(folder, "packages")
        programs.mkdir()
        packages.mkdir()
        (packages / "torch_npu_tools").symlink_to(Path(torch_npu_tools.__file__).parent)
        for name in ("python", "python3"):
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(wheel.python)} "$@"\n')
            (programs / name).chmod(0o700)
        plugins = filter(None, [environment.get("PYTEST_PLUGINS"), "torch_npu_tools.pytest_plugin"])
        environment = environment | _SETTINGS | {"PYTEST_PLUGINS": ",".join(plugins)}
        environment["_TORCH_NPU_CHECK_VENDOR"] = wheel.prefix
        environment[WARNING_TAP_VARIABLE] = _warning_tap()
        environment = prepend(environment, "PATH", programs, wheel.scripts)
        with execution.with_sitecustomize(prepend(environment, "PYTHONPATH", packages)) as result:
            yield result


def run(wheel: Wheel, environment: dict[str, str], steps: int | None, folder: Path) -> Outcome:
    """Run the command with its changes to files discarded, and its output in `folder`."""
    title = "torch-npu check, under the vendor's wheel"
    print(f"{title} first. Its output goes to {folder / LOG}.", file=sys.stderr, flush=True)
    with ExitStack() as stack:
        log = stack.enter_context((folder / LOG).open("wb"))
        is_file = sys.stdin is not None and stat.S_ISREG(os.fstat(0).st_mode)
        if is_file:  # Both runs can read a file, but only the second gets a pipe or a terminal.
            stack.callback(os.lseek, 0, os.lseek(0, 0, os.SEEK_CUR), os.SEEK_SET)
        outcome = execution.execute(
            _on_emulator(wheel.command),
            stack.enter_context(_environment(wheel, environment)),
            title=title,
            steps=steps,
            discard_changes=True,
            stdin=None if is_file else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    if outcome.interrupted:
        raise CannotCheck("interrupted during the run under the vendor's wheel")
    return outcome


def _findings(outcome: Outcome) -> list[Row]:
    return [row for record in outcome.records for row in record["findings"]] + outcome.failures


def _repeats(row: Row, known: Row) -> bool:
    """Return whether a finding under the vendor's wheel says no more than one of our own run."""
    if known["kind"] in _UNRELATED_KINDS or report.mildness(known) > report.mildness(row):
        return False
    if row["name"].partition(".")[0] == known["name"].partition(".")[0] and "::" in row["name"]:
        return True  # In a backward pass, only our own run knows the operator's forward line.
    libraries = row.get("library"), known.get("library")
    if libraries[0] and libraries[1] and libraries[0]["source"] != libraries[1]["source"]:
        return False
    is_same_line = (row["file"], row["line"]) == (known["file"], known["line"])
    return is_same_line and (bool(row["file"]) or row["name"] == known["name"])


def new_findings(theirs: Outcome, ours: Outcome) -> list[Row]:
    """Return what the run under the vendor's wheel found, and our own run did not."""
    rows = [row for row in _findings(theirs) if row["name"] not in report.LAUNCHER_ERRORS]
    for row in rows:
        if row["name"] == "crash":
            row |= {"kind": "vendor", "severity": FAILS, "advice": f"See {LOG}."}
            row["detail"] = f"Under the vendor's wheel: {row['detail']}"
    if any(row["name"] == UNJUDGED for row in rows):  # The other ranks then lose their peer.
        rows = [row for row in rows if "hccl" not in row["detail"].lower()]
    is_explained = any(row["severity"] == FAILS or row["name"] == UNJUDGED for row in rows)
    is_explained |= any(row["kind"] == "error" for row in rows)
    if not is_explained and ours.status == 0:
        if not theirs.records:
            detail = "No process loaded the vendor's wheel."
            rows.append(report.finding("error", "no vendor", detail, advice=f"See {LOG}."))
        elif theirs.status != 0:
            detail = f"Under the vendor's wheel the script ended {report.ending(theirs.status)}."
            rows.append(
                report.finding("vendor", "exit", detail, severity=FAILS, advice=f"See {LOG}.")
            )
    known = _findings(ours)
    return [
        row
        for row in rows
        if row["name"] == UNJUDGED or not any(_repeats(row, other) for other in known)
    ]


def notes(theirs: Outcome) -> list[str]:
    """Return what the run under the vendor's wheel could not determine."""
    found = ["The vendor's wheel ran without torch.compile, and gives most warnings only once."]
    if any(row["name"] == UNJUDGED for row in _findings(theirs)):
        found.append("The emulator could not run all of the program under the vendor's wheel.")
    return found
