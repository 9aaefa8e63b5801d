"""The foreach operators, on the samples of PyTorch's database and on overlapping tensors."""

import itertools

import pytest
import torch
from torch.testing._internal import common_methods_invocations as database

from tests.support import assert_matches, on_npu

OPERATORS = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(database, f"foreach_{kind}_op_db")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_out_of_place_and_in_place_forms_match_the_cpu(op):
    compared = 0
    for sample in itertools.islice(
        op.sample_inputs("cpu", torch.float32, num_input_tensors=[3]), 24
    ):
        for form in filter(None, (op.method_variant, op.inplace_variant)):
            host = ([t.clone() for t in sample.input], *sample.args)
            device = on_npu(host)
            if op.name.startswith("_foreach_addc") and torch.is_tensor(host[-1]):
                device = (*device[:-1], host[-1])  # these scalars stay on the host
            try:
                want = form(*host, **sample.kwargs)
            except (RuntimeError, TypeError):
                continue
            assert_matches((form(*device, **sample.kwargs), device[0]), (want, host[0]))
            compared += 1
    assert compared


@pytest.mark.parametrize(
    "write",
    [
        lambda a, b: torch._foreach_add_([a], [b]),
        lambda a, b: torch._foreach_addcmul_([a], [a], [b]),
        lambda a, b: torch._foreach_copy_([a], [b]),
    ],
    ids=["add", "addcmul", "copy"],
)
def test_a_partial_overlap_is_refused(write):
    x = torch.ones(16, device="npu")
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        write(x[1:], x[:-1])


def test_tensors_that_occur_twice_are_written_in_order():
    def run(a, b):
        torch._foreach_mul_([a, a], 2)
        torch._foreach_add_([a, b], [b, a])
        torch._foreach_copy_([a[:2], b[:2]], [b[2:], a[:2]])
        return a, b

    arguments = torch.rand(4), torch.rand(4)
    assert_matches(run(*on_npu(arguments)), run(*arguments))


@pytest.mark.parametrize(("value", "factor"), [(2.0**-10, 2.0**17), (2.0**15, 2.0**-26)])
def test_a_scalar_keeps_its_range(value, factor):
    """The factor is beyond float16's range, and the CPU would round it first."""
    tensors = [torch.tensor([0, value], dtype=torch.half, device="npu")]
    torch._foreach_mul_(tensors, factor)
    assert tensors[0].tolist() == [0, value * factor]
