"""The median of an expanded tensor, which PyTorch's CPU kernel gets wrong."""

import pytest
import torch


@pytest.mark.parametrize("median", [torch.median, torch.nanmedian])
def test_the_median_of_equal_rows_is_that_row(median):
    rows = torch.tensor([1.0, 5, 3], device="npu").expand(3, 3)
    assert median(rows, 0).values.tolist() == [1, 5, 3]
