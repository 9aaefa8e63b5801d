"""The judge, against triton-ascend's documents and against what users have reported from cards."""

import os
import sys
from importlib.util import find_spec

import pytest

from tests.triton.support import TRITON_ASCEND
from torch_npu._triton.judge import Kind, Overflow, Place, judge, launch_problems, tools
from torch_npu._triton.judge.blocks import blocks_that_fit
from torch_npu._triton.judge.frontend import card_ttir
from torch_npu._triton.judge.source import number_locations

triton = pytest.importorskip("triton")
tl = triton.language
libdevice = pytest.importorskip("triton.language.extra.libdevice")

pytestmark = pytest.mark.emulator

A2, A3, A5 = "Ascend910B3", "Ascend910_9363", "Ascend950PR_9579"
# triton-ascend's programming guide gives 1,572,864 bits, and so do users' error messages.
UB_BYTES = 1_572_864 // 8


@pytest.fixture
def compiler(monkeypatch):
    if not (TRITON_ASCEND.is_dir() and find_spec("ascendnpuir")):
        pytest.skip("Huawei's compiler has no wheels for this Python")
    monkeypatch.setenv("TORCH_NPU_TRITON_ASCEND", str(TRITON_ASCEND))


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.delenv("TORCH_NPU_TRITON_ASCEND", raising=False)


def specialized(kernel, dtype="fp32", x=None, **constants):
    """Return the source and the metadata of a kernel whose parameters are `x`, `out` and `n`."""
    signature = {"x": x or f"*{dtype}", "out": f"*{dtype}", "n": "i32"}
    signature |= dict.fromkeys(constants, "constexpr")
    metadata = {"target": triton.backends.compiler.GPUTarget("npu", A2, 32)}
    return triton.compiler.ASTSource(kernel, signature, constants), metadata


def ttir(*arguments, **constants):
    return card_ttir(*specialized(*arguments, **constants), {})


def line_of(text):
    """Return the place of the first line in this file that has the text."""
    with open(__file__) as file:
        return next(Place(__file__, n) for n, line in enumerate(file, 1) if text in line)


@triton.jit
def add(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(out + i, mask=i < n), mask=i < n)


@triton.jit
def copy_rows(x, out, n, BLOCK: tl.constexpr):
    for row in range(n):
        i = row * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i))


@triton.jit
def square(x, out, n, BM: tl.constexpr, PRECISION: tl.constexpr):
    i = tl.arange(0, BM)[:, None] * BM + tl.arange(0, BM)[None, :]
    tl.store(out + i, tl.dot(tl.load(x + i), tl.load(out + i), input_precision=PRECISION))


@triton.jit
def logsumexp(x, out, n, N: tl.constexpr, BLOCK: tl.constexpr, UNROLL: tl.constexpr):
    largest, total = float("-inf"), 0.0
    for start in (tl.static_range if UNROLL else tl.range)(0, N, BLOCK):
        i = start + tl.arange(0, BLOCK)
        row = tl.load(x + i, mask=i < N, other=float("-inf")).to(tl.float32)
        new = tl.maximum(largest, tl.max(row))
        total = total * tl.exp(largest - new) + tl.sum(tl.exp(row - new))
        largest = new
    tl.store(out, largest + tl.log(total))


@triton.jit
def feature(x, out, n, WHICH: tl.constexpr):
    i = tl.arange(0, 64)
    a = tl.load(out + i)
    if WHICH == "gather":
        a += tl.load(x + i * i % n)
    elif WHICH == "float64":
        a = a.to(tl.float64) / n
    elif WHICH == "float8":
        a += tl.load(x + i).to(tl.float32)
    elif WHICH == "divide":
        a //= tl.load(x + i)
    elif WHICH == "ptx":
        a = tl.inline_asm_elementwise("ex2.approx.f32 $0, $1;", "=r,r", [a], tl.float32, True, 1)
    elif WHICH == "bessel":
        a = libdevice.j0(a)
    elif WHICH == "sinh":
        a = libdevice.sinh(a)
    elif WHICH == "descriptor":
        a += x.load([0])
    elif WHICH == "tf32":
        b = tl.reshape(a, (8, 8))
        b = tl.dot(b, b, allow_tf32=False)
        b = tl.dot(b, b)
        a = tl.reshape(tl.dot(b, b, allow_tf32=True), (64,))
    elif WHICH == "atomic_max":
        tl.atomic_max(x + i, a)
    elif WHICH == "lock":
        while tl.atomic_cas(x, 0, 1) == 1:
            pass
        tl.atomic_xchg(x, 0)
    elif WHICH == "newer":
        tl.assume(n > 0)
        tl.debug_barrier()
        a += libdevice.tanh(a) + tl.load(x + tl.arange(0, 1)).item()
        a += tl.load(tl.make_block_ptr(x, (n,), (1,), (0,), (64,), (0,)), boundary_check=(0,))
    tl.store(out + i, a)


@pytest.mark.parametrize("soc", [A2, A3])
def test_two_operands_of_128_kib_overflow_the_documented_buffer(compiler, soc):
    (problem,) = judge(ttir(add, BLOCK=32768), soc).problems
    assert problem.overflow == Overflow("UB", 2 * 32768 * 4, UB_BYTES)
    assert (problem.place, problem.certain) == (line_of("def add("), True)
    assert blocks_that_fit(*specialized(add, BLOCK=65536), soc) == {"BLOCK": 16384}


def test_a_narrow_overflow_is_uncertain(compiler):
    (problem,) = judge(ttir(add, BLOCK=32768), A5).problems
    assert problem.overflow.available < problem.overflow.needed == 256 * 1024
    assert not problem.certain


def test_double_buffering_halves_the_room_unless_it_is_turned_off(compiler):
    """triton-ascend's table of operations allows 96 KiB of tensors, or 192 without it."""
    small, large = ttir(copy_rows, BLOCK=16384), ttir(copy_rows, BLOCK=32768)
    verdicts = judge(small, A2), judge(large, A2), judge(large, A2, {"multibuffer": False})
    assert [(v.accepted, v.tight) for v in verdicts] == [(True, False), (True, True), (True, False)]


def test_a_matmuls_result_must_fit_l0c(compiler):
    """CANN's platform file gives the A2 an L0C of 128 KiB."""
    (problem,) = judge(ttir(square, "fp16", BM=256, PRECISION="ieee"), A2).problems
    assert problem.overflow == Overflow("L0C", 256 * 256 * 4, 128 * 1024)


def test_an_unrolled_loop_overflows_on_the_950_as_reported(compiler):
    """In triton-lang/triton-ascend#2246, an Ascend950PR keeps a block for each unrolled step."""
    sizes = {"x": "*bf16", "N": 5 * 16384 - 128, "BLOCK": 16384}
    assert judge(ttir(logsumexp, **sizes, UNROLL=False), A5).accepted
    (problem,) = judge(ttir(logsumexp, **sizes, UNROLL=True), A5).problems
    assert problem.overflow.buffer == "UB" and problem.overflow.needed >= 4 * 16384 * 4


def test_a_gather_is_a_loop_over_single_elements(compiler):
    verdict = judge(ttir(feature, WHICH="gather"), A2)
    assert verdict.accepted and verdict.scalar_loops == (line_of("i * i % n"),)
    assert judge(ttir(add, BLOCK=16384), A2).scalar_loops == ()


@pytest.mark.parametrize(
    ("which", "x", "kind", "text", "on_950"),
    [
        ("float64", "*fp32", Kind.DTYPE, "a.to(tl.float64)", True),
        ("float8", "*fp8e4nv", Kind.DTYPE, "a += tl.load(x + i).to(", False),
        ("float8", "*fp8e4b8", Kind.DTYPE, "a += tl.load(x + i).to(", True),
        ("ptx", "*fp32", Kind.OPERATION, "ex2.approx", True),
        ("tf32", "*fp32", Kind.OPERATION, "allow_tf32=True", True),
        ("bessel", "*fp32", Kind.OPERATION, "libdevice.j0", True),
        ("descriptor", "tensordesc<fp32[64]>", Kind.OPERATION, "def feature(", True),
    ],
)
def test_rules_need_no_package(no_compiler, which, x, kind, text, on_950):
    kernel = ttir(feature, x=x, WHICH=which)
    problem = judge(kernel, A2).problems[0]
    assert (problem.kind, problem.place, problem.certain) == (kind, line_of(text), True)
    assert judge(kernel, A5).refused == on_950


def test_chips_options_and_precisions_that_triton_ascend_lacks(no_compiler):
    def kinds(*arguments):
        return [problem.kind for problem in judge(*arguments).problems]

    kernel = ttir(add, BLOCK=64)
    assert kinds(kernel, "Ascend310P3") == kinds(kernel, "Ascend910B") == [Kind.CHIP]
    assert kinds(kernel, A2, {"maxnreg": 128}) == [Kind.OPTION]
    assert kinds(ttir(square, BM=16, PRECISION="tf32x3"), A2) == [Kind.OPERATION]
    assert kinds(ttir(square, BM=16, PRECISION="hf32"), A2) == []
    (lock,) = judge(ttir(feature, "i32", WHICH="lock"), A2).problems
    assert (lock.place, lock.certain) == (line_of("while tl.atomic_cas"), False)


def test_the_compiler_agrees_with_the_rules_for_dtypes(compiler, monkeypatch):
    divide, float8 = (
        ttir(feature, "u32", WHICH="divide"),
        ttir(feature, x="*fp8e4nv", WHICH="float8"),
    )
    (problem,) = judge(divide, A2).problems
    assert (problem.place, problem.certain) == (line_of("a //= "), True)
    assert judge(divide, A5).accepted and judge(float8, A5).accepted
    monkeypatch.setattr("torch_npu._triton.judge.rules.kernel_problems", lambda *_: ())
    assert judge(float8, A2).refused and judge(ttir(feature, WHICH="float64"), A2).refused


def test_a_grid_has_at_most_65535_programs(monkeypatch):
    monkeypatch.delenv("TRITON_ALL_BLOCKS_PARALLEL", raising=False)
    assert not launch_problems(A2, (65535, 1, 1))
    assert [problem.kind for problem in launch_problems(A2, (64, 32, 32))] == [Kind.GRID]
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    assert not launch_problems(A2, (64, 32, 32))


@pytest.mark.filterwarnings("ignore:tl.make_block_ptr is deprecated")
def test_what_only_a_newer_triton_writes_is_never_refused(compiler):
    assert judge(ttir(feature, WHICH="newer"), A2).accepted
    unknown = ttir(add, BLOCK=64).replace("arith.addf", "tt.future")
    for kernel in (unknown, ttir(feature, WHICH="atomic_max"), ttir(feature, WHICH="sinh")):
        verdict = judge(kernel, A2)
        assert verdict.left_out and not (verdict.accepted or verdict.refused)


def test_missing_packages_are_named(no_compiler, monkeypatch, tmp_path):
    kernel = ttir(add, BLOCK=32768)
    assert "triton-ascend==3.2.0" in judge(kernel, A2).left_out
    monkeypatch.setitem(sys.modules, "ascendnpuir", None)
    assert "pip install ascendnpu-ir" in judge(kernel, A2).left_out
    monkeypatch.setenv("TORCH_NPU_TRITON_ASCEND", str(tmp_path))
    assert f"{tmp_path} does not hold triton-ascend" in judge(kernel, A2).left_out


@pytest.mark.parametrize(
    ("script", "words"), [("exec /bin/sleep 9", "took more than"), ("kill -SEGV $$", "crashes")]
)
def test_a_program_that_hangs_or_crashes_leaves_nothing(
    compiler, monkeypatch, tmp_path, script, words
):
    adapter = tmp_path / "triton/backends/ascend/triton-adapter-opt"
    adapter.parent.mkdir(parents=True)
    adapter.write_text(f"#!/bin/sh\n{script}\n")
    adapter.chmod(0o700)
    monkeypatch.setenv("TORCH_NPU_TRITON_ASCEND", str(tmp_path))
    monkeypatch.setattr(tools, "SECONDS_ALLOWED", 1 if "sleep" in script else 60)
    kernel = ttir(add, BLOCK=64)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert words in judge(kernel, A2).left_out
    assert os.listdir(tmp_path) == ["triton"]


def test_a_place_is_the_users_innermost_line_whatever_its_file_is_called():
    source = number_locations(
        '#loc = loc("/a \\22b\\22 loc(\\E4\\B8\\AD.py":7:0)\n'
        'tt.print "loc(" loc(callsite(#loc1 at "name"(#loc)))\n'
        '#loc1 = loc("/lib/triton/language/standard.py":191:40)\n'
    )
    assert source.text == 'tt.print "loc(" loc("place":1:0)\n'
    assert source.places == (Place('/a "b" loc(中.py', 7),)


@triton.jit
def divide(x, out, n):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) // tl.load(out + i))


@pytest.mark.parametrize(
    ("soc", "dtype", "is_exact"), [(A2, "i32", False), (A2, "i64", True), (A5, "i32", True)]
)
def test_a_division_of_integers_through_float32_is_named(compiler, soc, dtype, is_exact):
    verdict = judge(ttir(divide, dtype), soc)
    assert verdict.accepted
    expected = [] if is_exact else [(Kind.PRECISION, line_of("i) // tl.load(out"))]
    assert [(problem.kind, problem.place) for problem in verdict.problems] == expected
