"""What triton-ascend 3.2.0 and 3.2.1 refuse, as far as it can be read off a kernel or its launch.

The facts are from their front ends, their table of operations, and their guide to migration.
"""

import ast
import linecache
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from torch_npu._triton.judge.flags import Options, is_950, loops_over_programs
from torch_npu._triton.judge.source import Source
from torch_npu._triton.judge.verdict import Kind, Place, Problem

MAX_PROGRAMS = 65_535

_CHIP = re.compile(r"Ascend(910B\d|910_93|950)")


class _Rule(NamedTuple):
    """Refuses the lines of TTIR that match `pattern`. The message may name its groups, as `\\1`."""

    pattern: str
    kind: Kind
    message: str
    remedy: str
    certain: bool = True


_EVERYWHERE = (
    _Rule(
        r" = .*tensor<[\dx]+xf64>|tt\.(load|store) .*x!tt\.ptr<f64>",
        Kind.DTYPE,
        "It uses float64, which the vector and cube units lack.",
        "Use float32.",
    ),
    _Rule(
        r" = .*[x ]f8E\w+FNUZ\b",
        Kind.DTYPE,
        "It uses one of AMD's float8 formats.",
        "Use float8_e4m3fn or float8_e5m2, on an Ascend950.",
    ),
    _Rule(
        r"tt\.func .*!tt\.tensordesc",
        Kind.OPERATION,
        "It takes a TensorDescriptor that was made on the host, which triton-ascend 3.2 lacks.",
        "Pass the tensor, and call tl.make_tensor_descriptor in the kernel.",
    ),
    _Rule(
        r"tt\.dot .*inputPrecision = ((?:tf32|bf16)x\d)",
        Kind.OPERATION,
        r'triton-ascend has no input_precision "\1".',
        'Use "ieee" or "hf32".',
    ),
    _Rule(
        # Ascend's own instructions are in upper case.
        r'tt\.elementwise_inline_asm "[^"]*?(?:\b|\\0[9A])[a-z]\w*(?:\.\w+)*\.[bfsu](?:f?\d\d?)',
        Kind.OPERATION,
        "Its inline assembly is PTX, which only NVIDIA's GPUs run.",
        "Write it with Triton's own operations.",
    ),
)

_BEFORE_950 = (
    _Rule(
        r" = .*[x ]f8E\w+",
        Kind.DTYPE,
        "It uses float8, which only the Ascend950 has.",
        "Use float16, bfloat16 or int8.",
    ),
    _Rule(
        r"tt\.dot_scaled .*[lr]hs = (e\dm\d)",
        Kind.DTYPE,
        r"On this chip, tl.dot_scaled does not take the format \1.",
        "Use bf16 or fp16.",
    ),
    _Rule(
        # The compiler accepts these where it computes them one element at a time, as for addresses.
        r"arith\.(?:(?:divui|remui|uitofp|cmpi u[lg])[^:]*:|fptoui .* to) "
        r"tensor<[\dx]+xi(16|32|64)>",
        Kind.DTYPE,
        r"It divides, compares or converts uint\1, which this chip's vector unit cannot.",
        "Use a signed type.",
        certain=False,
    ),
)

# The functions of Ascend's libdevice, by NVIDIA's names. Those for float32 add an "f".
_LIBDEVICE = frozenset(
    """
    abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh cyl_bessel_i0 erf erfinv exp
    exp2 expm1 fabs fast_exp fast_fdivide fdiv_rn fdiv_rz finite float_as_int floor fma fmod
    fsqrt_rn hypot ilogb isinf isnan ldexp lgamma llabs log log10 log1p log2 mulhi nearbyint
    nextafter pow powi round rsqrt signbit sin sinh sqrt tan tanh tgamma trunc umulhi
    """.split()  # noqa: SIM905
)
NVIDIA_SYMBOL = re.compile(r'symbol = "__nv_(\w+)"')
_LOCKING_ATOMIC = re.compile(r"tt\.atomic_(?:(cas)|rmw (and|or|xor|exch)\b)")


def launch_problems(soc: str, grid: tuple[int, int, int]) -> tuple[Problem, ...]:
    """Return what a card would refuse about a launch. The problems have no place."""
    programs = math.prod(grid)
    if programs <= MAX_PROGRAMS or loops_over_programs() or not _CHIP.match(soc):
        return ()
    message = f"Its grid {grid} has {programs:,} programs, and a launch takes {MAX_PROGRAMS:,}."
    remedy = (
        "Let each program loop over several blocks. If the order of the programs does not matter, "
        "you can set TRITON_ALL_BLOCKS_PARALLEL=1, as later releases of triton-ascend do."
    )
    return (Problem(Kind.GRID, message, remedy=remedy, certain=True),)


def _by_pattern(source: Source, rules: tuple[_Rule, ...]) -> Iterator[Problem]:
    # A constant is hoisted from its use, so its line would mislead.
    lines = [line for line in source.text.splitlines() if "arith.constant" not in line]
    for rule in rules:
        if match := next(filter(None, map(re.compile(rule.pattern).search, lines)), None):
            place = source.place_in(match.string) or source.start
            message = match.expand(rule.message)
            yield Problem(rule.kind, message, place, rule.remedy, certain=rule.certain)


def _missing_functions(source: Source) -> Iterator[Problem]:
    for line in source.text.splitlines():
        symbol = NVIDIA_SYMBOL.search(line)
        if symbol and not {symbol[1], symbol[1].removesuffix("f")} & _LIBDEVICE:
            message = f"It calls NVIDIA's {symbol[1]}, which Ascend's libdevice lacks."
            remedy = "Write it with the functions of triton.language."
            yield Problem(Kind.OPERATION, message, source.place_in(line), remedy, certain=True)


def _has_keyword(place: Place, keyword: str) -> bool:
    """Return whether a call that spans the line has this keyword argument."""
    text = "".join(linecache.getlines(place.file))
    try:
        nodes = ast.walk(ast.parse(text)) if keyword in text else ()
    except SyntaxError:  # The file has changed since it was imported.
        return False
    return any(
        isinstance(node, ast.Call)
        and node.lineno <= place.line <= (node.end_lineno or 0)
        and any(argument.arg == keyword for argument in node.keywords)
        for node in nodes
    )


def _allow_tf32(source: Source) -> Iterator[Problem]:
    # Upstream Triton writes the same IR by default, so only the Python source can tell.
    lines = re.findall(r"tt\.dot .*inputPrecision = tf32 .*", source.text)
    for place in sorted(filter(None, set(map(source.place_in, lines)))):
        if _has_keyword(place, "allow_tf32"):
            message, remedy = "triton-ascend refuses allow_tf32=True.", "Leave it out."
            yield Problem(Kind.OPERATION, message, place, remedy, certain=True)


def kernel_problems(source: Source, soc: str, options: Options) -> Iterator[Problem]:
    """Yield what a card would refuse about a kernel. The compiler may overrule uncertain ones."""
    if not _CHIP.match(soc):
        message = f"triton-ascend does not support the {soc}."
        remedy = "Use torch's operators, or an A2, A3 or 950 chip."
        yield Problem(Kind.CHIP, message, source.start, remedy, certain=True)
        return
    if options.get("maxnreg") is not None:
        message = "triton-ascend refuses the option maxnreg."
        yield Problem(Kind.OPTION, message, source.start, "Leave it out.", certain=True)
    yield from _by_pattern(source, _EVERYWHERE if is_950(soc) else _EVERYWHERE + _BEFORE_950)
    yield from _missing_functions(source)
    yield from _allow_tf32(source)


def atomics_in_loops(source: Source) -> Iterator[Problem]:
    """Yield the atomics that triton-ascend's documents rule out, although they compile."""
    loop_indent = None  # that of the outermost loop around the line
    for line in source.text.splitlines():
        indent = len(line) - len(line.lstrip())
        if loop_indent is None:
            loop_indent = indent if re.search(r"\bscf\.(for|while)\b", line) else None
        elif indent <= loop_indent and not line.lstrip().startswith(("} do", "^")):
            loop_indent = None
        elif atomic := _LOCKING_ATOMIC.search(line):
            name = (atomic[1] or atomic[2]).replace("exch", "xchg")
            message = f"triton-ascend documents that tl.atomic_{name} does not work in a loop."
            remedy = "Use tl.atomic_add, or store partial results and combine them afterwards."
            yield Problem(Kind.OPERATION, message, source.place_in(line), remedy)
