"""Compares OpInfo with the CPU on values that a narrower dtype cannot hold.

CANN computes some integers in float32 or int32, and some float64 in float32. OpInfo's own values
are too small to show that. opinfo_known.ini lists the exceptions.
"""

import pytest
import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops.opinfo import has_values, known, on_device, samples
from tests.ops.test_opinfo import cases
from tests.support import on_npu

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = ["int64", "int32", "uint8", "float64", "float32", "float16", "bfloat16"]
RELATIVE = {torch.float64: 1e-9, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 5e-2}
# The values of their input are sizes or indices.
NOT_DATA = ("bincount", "nn.functional.one_hot", "nn.functional.embedding_bag", "unravel_index")


def extreme_values(dtype):
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        values = [info.max, info.max / 3, info.tiny * 4, 1 + info.eps, 2**24 + 1, 2**31 + 129.0]
    else:
        top = torch.iinfo(dtype).max
        values = [top, top - 1, top // 2 + 2, 3, 2**24 + 1, 2**24 + 2, 2**32 + 5, 2**53 + 1]
    fitting = [value for value in values if value <= values[0]]
    negatives = [-value for value in fitting] if dtype.is_signed else []
    return torch.tensor(fitting + negatives, dtype=dtype)


def applies(op, dtype):
    # Sums of extreme floats depend on their order, so floats are tried only elementwise. The
    # special functions take such arguments far outside the range where they have accurate values.
    is_elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
    is_special = op.name.startswith(("special.", "polygamma", "igamma", "mvlgamma"))
    return (
        dtype in op.dtypes
        and op.name not in NOT_DATA
        and not is_special
        and (is_elementwise or not dtype.is_floating_point)
    )


def with_extreme_values(op, sample, dtype):
    values = extreme_values(dtype)

    def replace(tensor):
        if tensor.dtype != dtype or tensor.layout != torch.strided:
            return tensor
        return values[torch.randint(len(values), tensor.shape)]

    has_second_operand = isinstance(op, BinaryUfuncInfo) and "shift" not in op.name
    arguments = (sample.input, *sample.args)
    count = 2 if has_second_operand else 1
    return *tree_map_only(torch.Tensor, replace, arguments[:count]), *arguments[count:]


def elements(sample):
    return sum(leaf.numel() for leaf in tree_leaves(sample.input) if torch.is_tensor(leaf))


@pytest.mark.parametrize(
    ("op", "check"),
    [
        case
        for name in DTYPES
        for case in cases(f"large-{name}", lambda op, name=name: applies(op, getattr(torch, name)))
    ],
)
def test_extreme_values_match_the_cpu(op, check):
    dtype = getattr(torch, check.removeprefix("large-"))
    for sample in sorted(samples(op, dtype, 3), key=elements)[-2:]:
        if not elements(sample) or not has_values(op, sample):
            continue
        arguments = with_extreme_values(op, sample, dtype)
        try:
            want = tree_leaves(on_device(op, op, "cpu")(*arguments, **sample.kwargs))
        except (RuntimeError, IndexError, OverflowError):
            continue  # The CPU has no answer for these values.
        got = tree_leaves(on_device(op, op, "npu")(*on_npu(arguments), **on_npu(sample.kwargs)))
        if (known(op.full_name, check) or {}).get("compare") == "first result":
            got, want = got[:1], want[:1]
        for actual, expected in zip(got, want, strict=True):
            assert_equal_in_relative_terms(actual, expected, is_elementwise=dtype.is_floating_point)


def assert_equal_in_relative_terms(got, want, is_elementwise):
    if not torch.is_tensor(want):
        assert got == want
        return
    tolerance = RELATIVE.get(want.real.dtype, 0)
    # A float result of integers may be a sum, whose error follows its largest term.
    finite = want[want.isfinite()] if tolerance and not is_elementwise else torch.zeros(0)
    scale = finite.abs().max().item() if finite.numel() else 1
    torch.testing.assert_close(
        got.cpu(), want, rtol=tolerance, atol=tolerance * scale, equal_nan=True
    )
