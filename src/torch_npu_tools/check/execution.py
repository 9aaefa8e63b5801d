"""Runs a command once, follows its processes' records, and ends it at the limit of steps."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from torch_npu_tools import in_script, overlay
from torch_npu_tools.check.processes import interrupt_tree, is_running
from torch_npu_tools.check.progress import Progress
from torch_npu_tools.check.records import Records
from torch_npu_tools.check.report import Row
from torch_npu_tools.in_script import STEP_LIMIT_VARIABLE

_POLL_SECONDS = 0.2
_MIN_SECONDS_FOR_OTHER_RANKS = 5.0


class Outcome(NamedTuple):
    """What one run of the command gave."""

    status: int
    records: list[Row]  # One for each process.
    failures: list[Row]  # The findings that those records do not contain.
    stopped: bool  # It reached the limit of steps.
    interrupted: bool  # The user ended it.


def prepend(environment: dict[str, str], name: str, *folders: str | Path) -> dict[str, str]:
    """Return the environment with the folders at the front of the search path `name`."""
    entries = [*map(str, folders), environment.get(name, "")]
    return environment | {name: os.pathsep.join(filter(None, entries))}


@contextmanager
def with_sitecustomize(environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield an environment in which each Python starts with in_script/sitecustomize.py."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shutil.copy(Path(in_script.__file__).with_name("sitecustomize.py"), folder)
        yield prepend(environment, "PYTHONPATH", folder)


@contextmanager
def _forwarding_signals(interrupt: Callable[[], None]) -> Iterator[list[int]]:
    """Let a signal end only the script, so that the findings so far are reported."""
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        if number != signal.SIGINT:  # Ctrl-C reaches the script by itself.
            interrupt()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
                stack.callback(signal.signal, number, signal.signal(number, forward))
        yield received


def _follow(
    process: "subprocess.Popen[bytes]", records: Records, progress: Progress, steps: int | None
) -> bool:
    """Wait until the command ends or has taken its steps, and return whether it has to be ended."""
    start, deadline, all_halted = time.monotonic(), None, False
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return False
        # One more wait after the last rank has halted lets a `tee` pass its output on.
        if all_halted or (deadline and time.monotonic() > deadline):
            return True
        current = records.current()
        progress.update(current)
        if steps and any(record["reached_limit"] for record in current):
            now = time.monotonic()
            deadline = deadline or now + max(_MIN_SECONDS_FOR_OTHER_RANKS, (now - start) / steps)
            ranks = [record for record in current if record["trains"] or record["reached_limit"]]
            all_halted = all(rank["halted"] or not is_running(rank["pid"]) for rank in ranks)


def execute(
    command: list[str],
    environment: dict[str, str],
    *,
    title: str,
    steps: int | None,
    discard_changes: bool,
    **streams: Any,
) -> Outcome:
    """Run the command, with its progress shown under `title`.

    Args:
        steps: the number of optimizer steps after which all of the command's processes are killed.
        discard_changes: whether its changes to files are discarded. `steps` needs that.
        streams: `stdin`, `stdout` and `stderr`, as for `subprocess.Popen`.
    """
    assert discard_changes or not steps
    with ExitStack() as stack:
        # A process that the script leaves behind may still be writing.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        records = Records(folder)
        if discard_changes:
            command = [*stack.enter_context(overlay.discarding_changes(shared=[folder])), *command]
        settings = {"_TORCH_NPU_CHECK_RECORDS": str(folder), STEP_LIMIT_VARIABLE: str(steps or 0)}
        started: list[subprocess.Popen[bytes]] = []

        def interrupt() -> None:
            # The overlay would pass the signal on, and so interrupt the script a second time.
            if started and started[0].returncode is None:
                interrupt_tree(started[0].pid, spare_root=discard_changes)

        signals = stack.enter_context(_forwarding_signals(interrupt))
        process = subprocess.Popen(command, env=environment | settings, **streams)
        started.append(process)
        if signals:  # One came while it was starting.
            interrupt()
        with closing(Progress(title, steps)) as progress:
            stopped = _follow(process, records, progress, steps)
        if stopped:
            process.kill()  # The kernel then kills every process that the overlay traces.
            process.wait()
        failures = records.failures()
        status = 0 if stopped else process.returncode
        return Outcome(status, records.current(), failures, stopped, bool(signals))
