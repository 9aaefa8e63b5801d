"""PyTorch's database of foreach operators."""

import itertools

import pytest
import torch
from support import assert_matches, on_npu
from torch.testing._internal import common_methods_invocations as database

OPERATORS = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(database, f"foreach_{kind}_op_db")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_both_forms_give_the_cpus_values(op):
    compared = 0
    for sample in itertools.islice(
        op.sample_inputs("cpu", torch.float32, num_input_tensors=[3]), 24
    ):
        for form in filter(None, (op.method_variant, op.inplace_variant)):
            host = ([t.clone() for t in sample.input], *sample.args)
            device = on_npu(host)
            if op.name.startswith("_foreach_addc") and torch.is_tensor(host[-1]):
                device = (*device[:-1], host[-1])  # these numbers stay on the host
            try:
                want = form(*host, **sample.kwargs)
            except (RuntimeError, TypeError):
                continue
            assert_matches((form(*device, **sample.kwargs), device[0]), (want, host[0]))
            compared += 1
    assert compared
