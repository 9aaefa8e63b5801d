"""Interpolation in float64, against the CPU."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import check_against_cpu


@pytest.mark.parametrize("scale", [0.6, 1.7])
@pytest.mark.parametrize(
    ("mode", "axes"),
    [("nearest", 3), ("nearest-exact", 2), ("linear", 1), ("bilinear", 2), ("bicubic", 2)],
)
def test_float64_interpolation_has_the_cpus_gradient(mode, axes, scale):
    x = torch.randn(2, 2, *(7, 4, 5)[:axes], dtype=torch.float64, requires_grad=True)
    check_against_cpu(F.interpolate, x, scale_factor=scale, mode=mode, tolerance=1e-6)
