"""Composed operators on singular, badly scaled and cancelling input."""

import mpmath
import pytest
import torch
import torch.nn.functional as F

from tests.support import assert_matches, check_against_cpu


def assert_relatively_close(got, want, tolerance):
    torch.testing.assert_close(got.cpu(), want, rtol=tolerance, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
@pytest.mark.parametrize("size", [2, 3, 8])
def test_singular_hermitian_matrices_keep_their_rank(size, dtype):
    factors = torch.randint(-3, 4, (50, size, size // 2)).to(dtype)
    matrices = (factors * (torch.randint(2, (50, 1, size // 2)) * 2 - 1)) @ factors.mH
    ranks = torch.linalg.matrix_rank(matrices.cdouble(), rtol=1e-10)
    assert_matches(torch.linalg.matrix_rank(matrices.npu(), hermitian=True), ranks)
    inverses = torch.linalg.pinv(matrices.cdouble(), rtol=1e-10)
    assert_matches(torch.linalg.pinv(matrices.npu(), hermitian=True).cdouble(), inverses, 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_eigenvalues_far_from_one(dtype):
    for diagonal in ([2e-25, -1e-20, 3, 1e-25], [torch.finfo(dtype).max / 2, -1]):
        values = torch.tensor(diagonal, dtype=dtype)
        assert_relatively_close(torch.linalg.eigvalsh(values.diag().npu()), values.sort()[0], 1e-7)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(
    "function", [lambda t: torch.geqrf(t)[0].triu(), lambda t: t.std(1), lambda t: t.std()]
)
def test_squares_do_not_leave_the_range_of_float32(function, scale):
    matrix = torch.randn(5, 4, dtype=torch.double) * scale
    assert_relatively_close(function(matrix.float().npu()), function(matrix).float(), 1e-4)


def test_least_squares_of_a_singular_matrix_has_the_least_norm():
    a, b = torch.randn(6, 2) @ torch.randn(2, 4), torch.randn(6, 3)
    want = torch.linalg.lstsq(a, b, driver="gelsd").solution
    assert_matches(torch.linalg.lstsq(a.npu(), b.npu()).solution, want)


def test_the_gels_driver_takes_unlike_columns_and_refuses_a_zero_one():
    a, b = torch.randn(6, 3) * torch.tensor([1e-9, 1e9, 1]), torch.randn(6, 1)
    want = torch.linalg.lstsq(a.double(), b.double(), driver="gels").solution.float()
    got = torch.linalg.lstsq(a.npu(), b.npu(), driver="gels").solution
    assert_relatively_close(got, want, 1e-3)
    with pytest.raises(torch.linalg.LinAlgError, match="full rank"):
        torch.linalg.lstsq((a * torch.tensor([1, 0, 1])).npu(), b.npu(), driver="gels")


STEPS = [sign * 10.0**-k for k in (1.31, 2, 6, 12) for sign in (1, -1)]
TINY = [1e-300, 1e-60, 9e-10, 2e-9]
FUNCTIONS = {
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


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_functions_keep_their_digits_near_zeros_and_poles(name):
    function, reference, points = FUNCTIONS[name]
    with mpmath.workdps(40):
        want = torch.tensor([float(reference(mpmath.mpf(x))) for x in points], dtype=torch.double)
    got = function(torch.tensor(points, dtype=torch.double, device="npu"))
    assert_relatively_close(got, want, 1e-12)


def test_the_decimal_logarithm_of_a_power_of_ten_is_whole():
    exponents = list(range(-307, 309))
    powers = torch.tensor([float(f"1e{k}") for k in exponents], dtype=torch.double)
    assert powers.npu().log10().tolist() == exponents
    edges = torch.tensor([0, -1, 5e-324, 1.7e308, torch.inf, torch.nan], dtype=torch.double)
    check_against_cpu(torch.log10, edges)


def test_complex_formulas_do_not_overflow_or_underflow_on_the_way():
    factors = torch.tensor([1e-30, 1e30, 1e30, 1e-30], dtype=torch.complex64)
    assert_relatively_close(factors.npu().cumprod(0), factors.cumprod(0), 1e-6)
    tiny = torch.tensor([1e-30 + 1e-30j])
    assert_relatively_close(tiny.npu().log1p(), tiny, 1e-6)


def test_an_infinite_complex_product_stays_infinite_in_addcmul():
    z = torch.tensor([1 - 4j, 2 + 1j])
    check_against_cpu(torch.addcmul, z, z, torch.tensor([torch.inf, 3]))


def test_a_distance_that_underflows_has_a_gradient_of_zero():
    rows = (torch.randn(3, 2, dtype=torch.double) * 1e-200).requires_grad_()
    check_against_cpu(torch.pdist, rows)


def test_the_mean_of_a_bag_longer_than_float16_counts_has_a_gradient():
    weight = torch.ones(2, 1, dtype=torch.half, device="npu", requires_grad=True)
    mean = F.embedding_bag(torch.zeros(1, 2**16, dtype=torch.long, device="npu"), weight)
    mean.backward(torch.full_like(mean, 1024))
    assert weight.grad.tolist() == [[1024], [0]]
