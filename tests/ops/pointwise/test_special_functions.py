"""Special functions against SciPy and mpmath, in ranges that OpInfo's samples do not reach."""

import mpmath
import numpy as np
import pytest
import scipy.special
import torch

from tests.support import EDGES, assert_matches, assert_relatively_close, check_against_cpu

POSITIVE = torch.logspace(-6, 2.5, 400, dtype=torch.float64)
BOTH_SIGNS = torch.cat([-POSITIVE[POSITIVE < 25], POSITIVE])

FUNCTIONS = {
    "gammaln": (scipy.special.gammaln, BOTH_SIGNS),
    "digamma": (scipy.special.digamma, BOTH_SIGNS),
    "erfcx": (scipy.special.erfcx, BOTH_SIGNS),
    "ndtri": (scipy.special.ndtri, torch.logspace(-300, -0.001, 400, dtype=torch.float64)),
    "i0e": (scipy.special.i0e, BOTH_SIGNS),
    "i1": (scipy.special.i1, BOTH_SIGNS),
    "bessel_j0": (scipy.special.j0, BOTH_SIGNS),
    "bessel_j1": (scipy.special.j1, BOTH_SIGNS),
    "bessel_y0": (scipy.special.y0, POSITIVE),
    "bessel_y1": (scipy.special.y1, POSITIVE),
    "modified_bessel_k0": (scipy.special.k0, POSITIVE),
    "scaled_modified_bessel_k1": (scipy.special.k1e, POSITIVE),
    "airy_ai": (lambda x: scipy.special.airy(x)[0], BOTH_SIGNS),
    "expm1": (np.expm1, BOTH_SIGNS),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_functions_match_scipy_and_pytorchs_edge_cases(name):
    reference, points = FUNCTIONS[name]
    function = getattr(torch.special, name)
    np.testing.assert_allclose(
        function(points.npu()).cpu(), reference(points.numpy()), rtol=1e-10, atol=1e-13
    )
    assert_matches(function(EDGES.npu()), function(EDGES))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_special_functions_of_two_arguments(name):
    first, second = POSITIVE[150::10, None] + (name == "zeta"), POSITIVE[250::6]
    function = getattr(torch.special, name)
    got = function(first.npu(), second.npu()).cpu()
    np.testing.assert_allclose(
        got, getattr(scipy.special, name)(first.numpy(), second.numpy()), rtol=1e-9, atol=1e-13
    )


STEPS = [sign * 10.0**-k for k in (1.31, 2, 6, 12) for sign in (1, -1)]
TINY = [1e-300, 1e-60, 9e-10, 2e-9]
NEAR_ZEROS_AND_POLES = {
    "lgamma": (torch.lgamma, mpmath.loggamma, [zero + t for zero in (1, 2) for t in STEPS]),
    "ndtri": (
        torch.special.ndtri,
        lambda p: mpmath.erfinv(2 * p - 1) * mpmath.sqrt(2),
        [0.5 + t for t in STEPS],
    ),
    "k0": (torch.special.modified_bessel_k0, lambda x: mpmath.besselk(0, x), TINY),
    "y0": (torch.special.bessel_y0, lambda x: mpmath.bessely(0, x), TINY),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mpmath.psi(1, x), [1e20, 1e200]),
    "gammaincc": (
        lambda a: torch.special.gammaincc(a, a + 0.5),
        lambda a: mpmath.gammainc(a, a + 0.5, regularized=True),
        [1e-20, 1e-9, 0.04, 0.06],
    ),
}


@pytest.mark.parametrize("name", NEAR_ZEROS_AND_POLES)
def test_special_functions_stay_accurate_near_zeros_and_poles(name):
    function, reference, points = NEAR_ZEROS_AND_POLES[name]
    with mpmath.workdps(40):
        want = torch.tensor([float(reference(mpmath.mpf(x))) for x in points], dtype=torch.double)
    got = function(torch.tensor(points, dtype=torch.double, device="npu"))
    assert_relatively_close(got, want, 1e-12)


def test_the_decimal_logarithm_of_a_power_of_ten_is_an_integer():
    exponents = list(range(-307, 309))
    powers = torch.tensor([float(f"1e{k}") for k in exponents], dtype=torch.double)
    assert powers.npu().log10().tolist() == exponents
    edges = torch.tensor([0, -1, 5e-324, 1.7e308, torch.inf, torch.nan], dtype=torch.double)
    check_against_cpu(torch.log10, edges)
