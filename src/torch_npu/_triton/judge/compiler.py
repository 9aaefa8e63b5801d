"""Takes a kernel through Huawei's compiler, and reads what it says."""

import functools
import re
import tempfile
from pathlib import Path

from torch_npu._triton.judge.source import Source
from torch_npu._triton.judge.tools import CannotJudgeError, Tools, run
from torch_npu._triton.judge.verdict import Kind, Overflow, Place, Problem, Verdict

_ERROR = re.compile(r"^(.*?)\berror: (.*)$", re.MULTILINE)
_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_BUFFERS = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}
# These only say that an earlier error ended the compilation.
_CONSEQUENCES = re.compile(r"Failed to run \w+ pipeline|External hivmc|Failed to compile")
_CRASH = re.compile(r"LLVM ERROR: .*|Assertion .* failed|UNREACHABLE executed")
_LONGEST_MESSAGE = 300


def _problem(message: str, place: Place | None) -> Problem:
    if sizes := _OVERFLOW.search(message):
        buffer = _BUFFERS.get(sizes[1], sizes[1].upper())
        overflow = Overflow(buffer, int(sizes[2]) // 8, int(sizes[3]) // 8)
        message = (
            f"It needs {overflow.needed:,} bytes of the on-chip buffer {buffer}, "
            f"which has {overflow.available:,}."
        )
        return Problem(Kind.OVERFLOW, message, place, overflow=overflow)
    kind = Kind.DTYPE if re.search("element type|data ?type", message) else Kind.OPERATION
    return Problem(kind, f"Huawei's compiler says: {message[:_LONGEST_MESSAGE]}", place)


def _problems(program: Path, output: str, source: Source) -> tuple[Problem, ...]:
    """Return the errors in the output of a program that failed."""
    # The compiler tries again with other flags, and its last try needs the least.
    found = {}
    for where, message in _ERROR.findall(output):
        if not _CONSEQUENCES.search(message):
            problem = _problem(message, source.place_in(where) or source.start)
            found[problem.overflow.buffer if problem.overflow else problem.place] = problem
    if found:
        return tuple(found.values())
    cause = _CRASH.search(output)
    detail = f": {cause[0][:_LONGEST_MESSAGE]}" if cause else "."
    return (Problem(Kind.CRASH, f"{program.name} crashes on it{detail}", source.start),)


def _scalar_loops(linalg: str, source: Source) -> tuple[Place, ...]:
    lines = (line for line in linalg.splitlines() if "ExtractedLoadOrStore" in line)
    places = {source.place_in(line) or source.start or Place("", 0) for line in lines}
    return tuple(sorted(places))


def _require_readable(tools: Tools, source: Source, folder: str) -> None:
    """Raise if the adapter cannot even read the TTIR, which then is of a newer Triton."""
    parsed = run(tools.adapter, ["kernel.ttir", "-o", "parsed.mlir"], folder)
    if parsed.returncode:
        error = _ERROR.search(parsed.stdout)
        cause = error[2][:_LONGEST_MESSAGE] if error else "it crashes"
        raise CannotJudgeError(f"triton-ascend 3.2.0 cannot read this Triton's IR: {cause}")


@functools.lru_cache(maxsize=1024)
def compile_to_hivm(
    tools: Tools, source: Source, adapter_flags: tuple[str, ...], compiler_flags: tuple[str, ...]
) -> Verdict:
    """Run both programs. Raise CannotJudgeError if their failure says nothing about a card."""
    with tempfile.TemporaryDirectory(prefix="torch_npu-judge-") as folder:
        Path(folder, "kernel.ttir").write_text(source.text)
        locations = ["--mlir-print-debuginfo", "--mlir-print-local-scope"]
        arguments = ["kernel.ttir", *adapter_flags, *locations, "-o", "kernel.mlir"]
        adapted = run(tools.adapter, arguments, folder)
        if adapted.returncode:
            _require_readable(tools, source, folder)
            return Verdict(problems=_problems(tools.adapter, adapted.stdout, source))
        loops = _scalar_loops(Path(folder, "kernel.mlir").read_text(), source)
        arguments = ["kernel.mlir", *compiler_flags, "--save-temps=.", "-o", "kernel"]
        output = run(tools.compiler, arguments, folder).stdout
        # The exit status is 1 in any case, because the last step needs CANN's hivmc.
        if Path(folder, "module.hivm.opt.mlir").exists():
            return Verdict(accepted=True, scalar_loops=loops, tight="overflow" in output)
    if refusal := re.search(r"Unknown command line argument '.*?'|for the --.* option: .*", output):
        raise CannotJudgeError(f"This release of bishengir-compile refuses a flag: {refusal[0]}")
    return Verdict(problems=_problems(tools.compiler, output, source), scalar_loops=loops)
