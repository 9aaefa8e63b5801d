"""Bounds of clamp that the dtype cannot hold."""

import pytest
import torch

from tests.support import check_against_cpu


@pytest.mark.parametrize("bounds", [(torch.nan, 1e9), (1e9, torch.nan)])
def test_a_bound_of_nan_gives_nan_whatever_the_other_bound(bounds):
    check_against_cpu(torch.clamp, torch.ones(3, dtype=torch.half), *bounds)
