"""Linear algebra on large, singular and badly scaled matrices."""

import pytest
import torch

from tests.support import assert_matches, assert_relatively_close, check_against_cpu


def test_factorizations_of_larger_matrices():
    a, b = torch.randn(2, 60, 60, dtype=torch.float64), torch.randn(2, 60, 3, dtype=torch.float64)
    check_against_cpu(torch.linalg.solve, a, b, tolerance=1e-8)
    check_against_cpu(torch.linalg.cholesky, a @ a.mT + torch.eye(60))
    symmetric = (a + a.mT).float()
    values, vectors = torch.linalg.eigh(symmetric.npu())
    assert_matches(values, torch.linalg.eigvalsh(symmetric))
    assert_matches(vectors * values[:, None] @ vectors.mT, symmetric)


@pytest.mark.parametrize(
    "function", [torch.linalg.inv, torch.linalg.cholesky, lambda a: torch.linalg.solve(a, a)]
)
def test_a_singular_matrix_is_a_linalg_error(function):
    with pytest.raises(torch.linalg.LinAlgError, match="Batch element 1"):
        function(torch.stack([torch.eye(3), torch.ones(3, 3)]).npu())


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


def test_least_squares_of_a_singular_matrix_has_the_least_norm():
    a, b = torch.randn(6, 2) @ torch.randn(2, 4), torch.randn(6, 3)
    want = torch.linalg.lstsq(a, b, driver="gelsd").solution
    assert_matches(torch.linalg.lstsq(a.npu(), b.npu()).solution, want)


def test_the_gels_driver_takes_badly_scaled_columns_and_refuses_a_zero_one():
    a, b = torch.randn(6, 3) * torch.tensor([1e-9, 1e9, 1]), torch.randn(6, 1)
    want = torch.linalg.lstsq(a.double(), b.double(), driver="gels").solution.float()
    got = torch.linalg.lstsq(a.npu(), b.npu(), driver="gels").solution
    assert_relatively_close(got, want, 1e-3)
    with pytest.raises(torch.linalg.LinAlgError, match="full rank"):
        torch.linalg.lstsq((a * torch.tensor([1, 0, 1])).npu(), b.npu(), driver="gels")


def test_a_distance_that_underflows_has_a_gradient_of_zero():
    rows = (torch.randn(3, 2, dtype=torch.double) * 1e-200).requires_grad_()
    check_against_cpu(torch.pdist, rows)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
def test_a_unit_triangular_solve_does_not_read_the_diagonal(dtype):
    a, b = torch.randn(3, 3, dtype=dtype), torch.randn(3, 2, dtype=dtype)
    a.diagonal().fill_(torch.inf)
    check_against_cpu(torch.linalg.solve_triangular, a, b, upper=True, unitriangular=True)


def test_singular_values_of_a_complex_matrix_are_real():
    check_against_cpu(torch.linalg.svdvals, torch.randn(4, 3, dtype=torch.complex64))


def test_cdist_does_not_hold_all_differences_at_once():
    x = torch.randn(400, 512)
    on_device = x.npu()
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    distances = torch.cdist(on_device, on_device, p=1)
    assert torch.npu.max_memory_allocated() - before < 400 * x.nbytes
    torch.testing.assert_close(distances.cpu(), torch.cdist(x, x, p=1))
