"""Interpolation and grid sampling against the CPU, where CANN refuses a call or ignores a scale."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import check_against_cpu

MODES = [
    *(("nearest", axes, False) for axes in (1, 2, 3)),
    *(("nearest-exact", axes, False) for axes in (1, 2, 3)),
    ("linear", 1, False),
    ("bilinear", 2, False),
    ("trilinear", 3, False),
    ("bicubic", 2, False),
    ("bilinear", 2, True),
    ("bicubic", 2, True),
]


# A factor of 1.1 leaves some of these sizes unchanged.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("mode", "axes", "antialias"), MODES)
def test_a_factor_that_is_no_ratio_of_the_sizes(mode, axes, antialias, dtype):
    for scale in (0.6, 1.1, 1.75):
        x = torch.randn(2, 2, *(13, 4, 5)[:axes], dtype=dtype, requires_grad=True)
        check_against_cpu(
            F.interpolate, x, scale_factor=scale, mode=mode, antialias=antialias, tolerance=1e-5
        )


@pytest.mark.parametrize(("mode", "axes", "antialias"), MODES)
def test_factors_beyond_canns_limits(mode, axes, antialias):
    for length, scale in ((3, 120.5), (200, 0.0151)):
        x = torch.randn(1, 2, length, *(3, 2)[: axes - 1], requires_grad=True)
        scales = (scale, 1.5, 2.0)[:axes]
        check_against_cpu(
            F.interpolate, x, scale_factor=scales, mode=mode, antialias=antialias, tolerance=1e-4
        )


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [(1, 9), (5, 4)])
def test_float64_with_aligned_corners(mode, antialias, size):
    x = torch.randn(1, 2, 5, 4, dtype=torch.float64, requires_grad=True)
    check_against_cpu(F.interpolate, x, size, mode=mode, align_corners=True, antialias=antialias)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_neighbours_of_bytes(mode):
    x = torch.randint(256, (1, 2, 7, 9), dtype=torch.uint8)
    check_against_cpu(F.interpolate, x, scale_factor=1.75, mode=mode)


def test_bicubic_grid_sampling_in_float64():
    x, grid = torch.randn(1, 2, 4, 5).double(), torch.randn(1, 3, 3, 2).double()
    check_against_cpu(F.grid_sample, x, grid, mode="bicubic", align_corners=False)
