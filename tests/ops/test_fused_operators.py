"""Runs every case in FAMILY/cases_*.py: its values, torch's opcheck, and its sharding strategies.

FUSED_FAMILIES=norm,rotary loads only norm/cases_*.py and */cases_rotary.py.
"""

import os
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_npu
from tests.ops.harness import assert_close, check, load_cases
from torch_npu.distributed._sharding import SUM, sharding_strategies

FAMILIES = os.environ.get("FUSED_FAMILIES")
CASES, REFUSALS = load_cases(FAMILIES and FAMILIES.split(","))
_NAME = torch.npu.get_device_name()
CHIP = "950" if "950" in _NAME else "A3" if "910_93" in _NAME else "A2" if "910B" in _NAME else ""
HERE = [case for case in CASES if CHIP in case.options.chips]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.label for case in cases])


def with_defaults(op, given):
    """Return all the schema's arguments, with the tensors of out=[...] under their own names."""
    named = {argument.name: argument.default_value for argument in op._schema.arguments}
    results = [argument.name for argument in op._schema.arguments if argument.is_out]
    if "out" in given and "out" not in named:
        given = dict(given)
        given.update(zip(results, given.pop("out"), strict=True))
    return named | given


def primitive_of(case):
    """Return the operator that DTensor sees."""
    writing = getattr(torch.ops.npu, f"_{case.name.replace('.', '_').rstrip('_')}_writing", None)
    return writing.default if writing else case.operator


def splits(case):
    named = with_defaults(case.operator, case.arguments)
    strategies = sharding_strategies(primitive_of(case), SimpleNamespace(**named))
    return [
        strategy
        for strategy in strategies
        if strategy.fits(named, (), 2) and not case.options.random
    ]


def first_of_each_operator():
    """Pick one case per operator, preferably for the A2, so the other chips' runs stay short."""
    first = {}
    for case in sorted(CASES, key=lambda case: "A2" not in case.options.chips):
        first.setdefault(case.name, case)
    return [case for case in HERE if first[case.name] is case]


@over(HERE)
def test_values(case):
    check(case)


@over([case for case in REFUSALS if CHIP in case.options.chips])
def test_refusal(case):
    with pytest.raises(RuntimeError, match=case.message):
        case.operator(**case.on_device())


@over(first_of_each_operator())
def test_opcheck(case):
    named = with_defaults(case.operator, case.on_device())
    positional = [a.name for a in case.operator._schema.arguments if not a.kwarg_only]
    args = tuple(named.pop(name) for name in positional)
    checks = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
    torch.library.opcheck(case.operator, args, named, test_utils=checks)
    # What test_autograd_registration checks, which knows only PyTorch's own devices.
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, case.operator.name())
    assert has_kernel("Autograd") or has_kernel("CompositeImplicitAutograd")


@over([case for case in HERE if splits(case)])
@torch.no_grad()
def test_sharded_results_match_the_unsharded_result(case):
    def half(strategy, index):
        named = with_defaults(case.operator, case.on_device())
        for name, value in named.items():

            def part(tensor, name=name):
                dim = strategy.input_dim(name, tensor)
                return tensor if dim is None else tensor.chunk(2, dim)[index].contiguous()

            named[name] = (
                value // 2 if name in strategy.divided else tree_map_only(torch.Tensor, part, value)
            )
        return primitive_of(case)(**named), named

    def compare(whole, parts, dim_of, what):
        for want, *halves in zip(*map(tree_leaves, (whole, *parts)), strict=True):
            if not isinstance(want, torch.Tensor):
                continue
            halves, want, dim = [t.cpu() for t in halves], want.cpu(), dim_of(want)
            got = (
                halves[1] if dim is None else sum(halves) if dim == SUM else torch.cat(halves, dim)
            )
            assert_close(got, want, case.tolerance, what)

    named = case.on_device()
    whole = primitive_of(case)(**named)
    for strategy in splits(case):
        results, arguments = zip(half(strategy, 0), half(strategy, 1), strict=True)
        by_index = [r if isinstance(r, tuple) else (r,) for r in (whole, *results)]
        for i, (want, *parts) in enumerate(zip(*by_index, strict=True)):
            compare(want, parts, partial(strategy.output_dim, i), f"{strategy}, result {i}")
        for name in named:
            parts = [given[name] for given in arguments]
            compare(named[name], parts, partial(strategy.input_dim, name), f"{strategy}, {name}")


def test_the_names_of_the_vendors_wheel_are_accepted():
    x = torch.randn(2, 8, device="npu", requires_grad=True)
    assert torch_npu.npu_swiglu(input=x).equal(torch_npu.npu_swiglu(x))
    assert torch_npu.npu_swiglu(input=x).requires_grad


@pytest.mark.emulator
@pytest.mark.skipif(CHIP != "A2", reason="is one of those runs")
@pytest.mark.parametrize(("family", "chip"), [("950", "Ascend950DT"), ("A3", "Ascend910_9391")])
def test_other_chips(family, chip, run_python):
    if not any(family in case.options.chips for case in CASES + REFUSALS):
        pytest.skip("no case needs this chip")
    options = ["-q", "-pno:cacheprovider", "-knot test_other_chips", __file__]
    run_python(f"raise SystemExit(pytest.main({options!r}))", NPU_EMU_CHIP=chip)
