"""Operators that create or fill a tensor."""

import pytest
import torch

from tests.support import check_against_cpu


@pytest.mark.parametrize("function", [torch.linspace, torch.logspace])
def test_linspace_and_logspace_fill_an_out_of_any_shape(function):
    check_against_cpu(lambda t: (function(0, 3, 4, out=t[:, 1:]), t), torch.zeros(2, 3))


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
        assert torch.zeros(1, dtype=torch.int8, device="npu").resize_(2).tolist() == [0, 127]
        index = torch.randint(3, (1000,))
        check_against_cpu(lambda t, i: t[:3].index_add(0, i, t), torch.randn(1000), index)
    finally:
        torch.use_deterministic_algorithms(False)
