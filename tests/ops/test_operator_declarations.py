"""A fused operator's use of names and of random numbers must agree with its schema."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

from tests.ops.test_fused_operators import HERE

SOURCE = Path(__file__).with_name("checked_names.cpp")


def compile_use(use):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    options = ["-std=c++20", "-fsyntax-only", f"-I{SOURCE.parents[2]}", f"-DUSE={use}"]
    return subprocess.run(
        [*compiler, *options, SOURCE], capture_output=True, text=True, check=False
    )


def test_correct_names_compile():
    compiled = compile_use('tensor("x")')
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize(
    ("use", "error"),
    [
        ('tensor("gama")', "no_argument_has_this_name"),
        ('tensor("gamm")', "no_argument_has_this_name"),
        ('real("epsilon")', "no_argument_has_this_name"),  # only another overload has it
        ('real_of_either("eps|epsilom")', "no_argument_has_this_name"),
        ('tensor("eps")', "argument_has_another_type"),
        ('typed("gamma")', "argument_has_no_dtype_argument"),
        ('wrt({"x", "gama"})', "no_argument_has_this_name"),
        ('saved({"gama", 1})', "no_argument_has_this_name"),
        ('saved({"gamma", 2})', "no_output_has_this_index"),
        ('constexpr Schema kBad("f(Generator? g) -> Tensor")', "must_be_declared_random"),
    ],
)
def test_a_mistake_does_not_compile(use, error):
    compiled = compile_use(use)
    assert compiled.returncode != 0
    assert error in compiled.stderr


def test_only_operators_that_are_declared_random_advance_the_generator():
    drew = set()
    for case in HERE:
        before = torch.npu.get_rng_state()
        with torch.no_grad():
            case.operator(**case.on_device())
        if not torch.npu.get_rng_state().equal(before):
            drew.add(case.operator)
    assert drew or "FUSED_FAMILIES" in os.environ
    assert not {op for op in drew if torch.Tag.nondeterministic_seeded not in op.tags}
