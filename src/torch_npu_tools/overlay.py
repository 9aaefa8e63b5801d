"""Runs a command and discards its changes to files, by means of the program in csrc/overlay."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

_PROBE = """
import os, sys
with open(sys.argv[1], "a") as file:
    file.write(" changed")
os.rename(sys.argv[1], sys.argv[1] + ".new")
print(open(sys.argv[1] + ".new").read())
"""


class Unavailable(Exception):
    """This system cannot protect the files, so the command must not run."""


def _program() -> str:
    # An editable install keeps built files away from this source file, so ask the distribution.
    program = str(distribution("torch-npu").locate_file("torch_npu_tools/bin/torch-npu-overlay"))
    if not Path(program).is_file():
        raise Unavailable(f"{program} is missing. Install torch_npu again.")
    return program


def _self_test(program: str) -> None:
    with tempfile.TemporaryDirectory() as upper, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "probe")
        file.write_text("kept")
        command = [program, upper, "--", sys.executable, "-ISc", _PROBE, str(file)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        left = {path.name: path.read_text() for path in Path(folder).iterdir()}
    if done.stdout != "kept changed\n" or left != {"probe": "kept"}:
        cause = done.stderr.strip().rpartition("\n")[2] or "The self-test gave a wrong result"
        raise Unavailable(
            f"{cause}. That needs Linux 4.8 or later, the right to use seccomp and to trace one's "
            "own processes with ptrace, and no debugger that is tracing them already."
        )


@contextmanager
def discarding_changes(shared: Sequence[str | Path] = ()) -> Iterator[list[str]]:
    """Yield the command prefix under which one command's changes to files are discarded.

    The command and its descendants see their own changes, but no other process does. Descendants
    are killed when the command ends.

    Args:
        shared (sequence of paths): folders in which changes are real.

    Raises:
        Unavailable: if this system cannot redirect the system calls.
    """
    program = _program()
    _self_test(program)
    with tempfile.TemporaryDirectory(prefix="npu-", ignore_cleanup_errors=True) as private:
        # The command sees `upper` as the root directory and can change its mode, so a private
        # parent directory keeps other users out.
        upper = Path(private, "root")
        upper.mkdir()
        yield [program, str(upper), *map(str, shared), "--"]
