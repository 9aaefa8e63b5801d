"""Takes a kernel through Huawei's compiler, and reads what it says."""

import functools
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from torch_npu._triton.judge.source import Source
from torch_npu._triton.judge.tools import CannotJudgeError, Tools, run
from torch_npu._triton.judge.verdict import Kind, Overflow, Place, Problem, Verdict

_ERROR = re.compile(r"^(.*?)\berror: (.*)$", re.MULTILINE)
_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_BUFFERS = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}
# These only say that an earlier error ended the compilation.
_CONSEQUENCES = re.compile(r"Failed to run \w+ pipeline|External hivmc|apply Conversion Patterns")
_CRASH = re.compile(r"LLVM ERROR: .*|Assertion .* failed|UNREACHABLE executed")
_BAD_FLAG = re.compile(r"Unknown command line argument '.*?'|for the --.* option: .*")
_LEFT_UNCONVERTED = "Dialect `tt' not found"
_LONGEST_MESSAGE = 200
# A smaller overflow may not occur with another release. One of vllm-ascend's kernels, whose blocks
# were tuned on a card, overflows here by 6%.
_CERTAIN_OVERFLOW = 1.125

# Operations of newer Tritons, and what means the same to triton-ascend 3.2.0.
_OLDER_FORMS = (
    (r"\bttg\.barrier [\w|]+", "gpu.barrier"),
    (r"\bllvm\.intr\.assume (%\S+) : i1", r'"llvm.intr.assume"(\1) : (i1) -> ()'),
    (
        r"%(\S+) = tt\.unsplat (\S+) : (tensor<1x\w+>)",
        r"%zero.\1 = arith.constant 0 : index\n%\1 = tensor.extract \2[%zero.\1] : \3",
    ),
    # This is how triton-ascend 3.2.1 lowers conversions of float8.
    (r"tt\.fp_to_fp (%\S+) : (\S*f8E\S+) ->", r"arith.extf \1 : \2 to"),
    (r"tt\.fp_to_fp (%\S+), rounding = rtne : (\S+) -> (?=\S*f8E)", r"arith.truncf \1 : \2 to "),
)


def _in_older_forms(ttir: str) -> str:
    for pattern, replacement in _OLDER_FORMS:
        ttir = re.sub(pattern, replacement, ttir)
    return ttir


def _problem(message: str, place: Place | None) -> Problem:
    if sizes := _OVERFLOW.search(message):
        buffer = _BUFFERS.get(sizes[1], sizes[1].upper())
        overflow = Overflow(buffer, int(sizes[2]) // 8, int(sizes[3]) // 8)
        message = (
            f"It needs {overflow.needed:,} bytes of the on-chip buffer {buffer}, "
            f"which has {overflow.available:,}."
        )
        remedy = "Use smaller blocks, and loop over them."
        certain = overflow.needed > _CERTAIN_OVERFLOW * overflow.available
        return Problem(Kind.OVERFLOW, message, place, remedy, overflow, certain)
    kind = Kind.DTYPE if re.search("element type|data ?type|support cast", message) else None
    message = f"Huawei's compiler says: {message.strip()[:_LONGEST_MESSAGE]}"
    return Problem(kind or Kind.OPERATION, message, place)


def _problems(program: Path, output: str, source: Source) -> tuple[Problem, ...]:
    """Return the errors in the output of a program that failed."""
    # The compiler tries again with other flags, so a later error replaces an earlier one.
    found: dict[object, Problem] = {}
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


def _inexact_divisions(linalg: str, hivm: str, source: Source) -> tuple[Problem, ...]:
    """Return the divisions of int32 tiles, if the compiler computes them in float32."""
    if not all(re.search(call, hivm) for call in ("@vcast_int32_t_to_float", r"@vdiv\w*_float")):
        return ()
    message = "The card divides int32 in float32, so a quotient may be wrong past 2^24."
    remedy = "If the operands can be that large, convert them to int64."
    lines = re.findall(r"arith\.divsi .* : tensor<[\dx]+xi32>.*", linalg)
    places = dict.fromkeys(map(source.place_in, lines))
    return tuple(Problem(Kind.PRECISION, message, place, remedy) for place in places)


def _adapter_failed(problems: tuple[Problem, ...], is_cards_adapter: bool) -> Verdict:
    if is_cards_adapter:
        return Verdict(problems=tuple(replace(problem, certain=True) for problem in problems))
    raise CannotJudgeError(
        f"triton-ascend 3.2.0 may be too old for this Triton or this chip. {problems[0].message}"
    )


def _compile(
    tools: Tools,
    source: Source,
    flags: tuple[tuple[str, ...], tuple[str, ...]],
    is_cards_adapter: bool,
    folder: Path,
) -> Verdict:
    (folder / "kernel.ttir").write_text(_in_older_forms(source.text), encoding="utf-8")
    locations = ["--mlir-print-debuginfo", "--mlir-print-local-scope"]
    adapted = run(
        tools.adapter, ["kernel.ttir", *flags[0], *locations, "-o", "kernel.mlir"], folder
    )
    if adapted.returncode:
        return _adapter_failed(_problems(tools.adapter, adapted.stdout, source), is_cards_adapter)
    linalg = (folder / "kernel.mlir").read_text(errors="replace")
    loops = _scalar_loops(linalg, source)
    arguments = ["kernel.mlir", *flags[1], "--save-temps=.", "-o", "kernel"]
    output = run(tools.compiler, arguments, folder).stdout
    # The exit status is 1 in any case, because the last step needs CANN's hivmc.
    if (hivm := folder / "module.hivm.opt.mlir").exists():
        problems = _inexact_divisions(linalg, hivm.read_text(errors="replace"), source)
        is_tight = "overflow detected" in output
        return Verdict(accepted=True, problems=problems, scalar_loops=loops, tight=is_tight)
    if refusal := _BAD_FLAG.search(output):
        raise CannotJudgeError(f"This release of bishengir-compile refuses a flag: {refusal[0]}")
    problems = _problems(tools.compiler, output, source)
    if _LEFT_UNCONVERTED in output:
        return _adapter_failed(problems, is_cards_adapter)
    return Verdict(problems=problems, scalar_loops=loops)


@functools.lru_cache(maxsize=1024)
def compile_to_hivm(
    tools: Tools,
    source: Source,
    adapter_flags: tuple[str, ...],
    compiler_flags: tuple[str, ...],
    is_cards_adapter: bool,
) -> Verdict:
    """Run both programs. The adapter's failure counts only if a card would run this adapter."""
    try:
        with tempfile.TemporaryDirectory(prefix="torch_npu-judge-") as folder:
            flags = adapter_flags, compiler_flags
            return _compile(tools, source, flags, is_cards_adapter, Path(folder))
    except (CannotJudgeError, OSError) as reason:
        return Verdict(left_out=str(reason))
