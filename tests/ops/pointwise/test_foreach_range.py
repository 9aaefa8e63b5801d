"""A list is scaled by a number beyond float16's range, which the CPU would round first."""

import pytest
import torch


@pytest.mark.parametrize(("value", "factor"), [(2.0**-10, 2.0**17), (2.0**15, 2.0**-26)])
def test_the_factor_keeps_its_range(value, factor):
    tensors = [torch.tensor([0, value], dtype=torch.half, device="npu")]
    torch._foreach_mul_(tensors, factor)
    assert tensors[0].tolist() == [0, value * factor]
