// LU factorization, and the solvers, inverse and determinant built on it. CANN has no LU entry. Its
// inverse and determinant neither return the factors that autograd needs nor report a singular
// matrix.
#include <ATen/ops/_linalg_det_native.h>
#include <ATen/ops/_linalg_slogdet_native.h>
#include <ATen/ops/_linalg_solve_ex_native.h>
#include <ATen/ops/linalg_lu_native.h>
#include "csrc/dispatch/structured.h"
#include "csrc/ops/matmul/matrices.h"

namespace npu {
namespace {

// The magnitude by which LAPACK chooses a pivot: |re| + |im| for a complex number.
Tensor magnitude(In tensor) {
  return tensor.is_complex() ? at::real(tensor).abs() + at::imag(tensor).abs() : tensor.abs();
}

// In each matrix, swaps row `row` with the row whose index is in `others`, of shape [..., 1, 1].
void swap_rows(Out matrices, int64_t row, In others) {
  const Tensor current = matrices.narrow(-2, row, 1);
  const Tensor indices = others.expand_as(current);
  const Tensor other = matrices.gather(-2, indices);
  matrices.scatter_(-2, indices, current.clone());
  current.copy_(other);
}

void lu_factor(In matrices, bool pivot, bool check_errors, Out lu, Out pivots, Out info) {
  check_factorable(matrices, "linalg.lu_factor");
  const Tensor work = matrices.clone(at::MemoryFormat::Contiguous);
  const int64_t steps = work.numel() > 0 ? pivots.size(-1) : 0;
  pivots.copy_(arange_on(pivots.size(-1), work) + 1);
  for (int64_t k = 0; k < steps; ++k) {
    const Tensor column = work.slice(-2, k).narrow(-1, k, 1);
    if (pivot) {
      const Tensor best = magnitude(column).argmax(-2, /*keepdim=*/true) + k;
      swap_rows(work, k, best);
      pivots.narrow(-1, k, 1).copy_(best.squeeze(-1) + 1);
    }
    const Tensor diagonal = column.narrow(-2, 0, 1);
    const Tensor below = column.slice(-2, 1).div_(diagonal.masked_fill(diagonal == 0, 1));
    work.slice(-2, k + 1).slice(-1, k + 1).sub_(below * work.narrow(-2, k, 1).slice(-1, k + 1));
  }
  lu.copy_(work);
  info.copy_(first_failure(diagonals(work) == 0));
  if (check_errors)
    at::_linalg_check_errors(info, "torch.linalg.lu_factor_ex", matrices.dim() == 2);
}

// Returns the row permutation as [..., rows, 1]: for each row of L U, its index in the matrix.
Tensor row_order(In pivots, int64_t rows) {
  const Tensor order = arange_on(rows, pivots)
                           .expand(ending_in(pivots.sizes(), rows))
                           .unsqueeze(-1)
                           .clone(at::MemoryFormat::Contiguous);
  const Tensor others = (pivots.to(at::kLong) - 1).unsqueeze(-1);
  for (int64_t k = 0; k < pivots.size(-1) && pivots.numel() > 0; ++k)
    swap_rows(order, k, others.narrow(-2, k, 1));
  return order;
}

void lu_unpack(In lu, In pivots, bool with_data, bool with_pivots, Out p, Out l, Out u) {
  const int64_t rows = lu.size(-2);
  const int64_t rank = std::min(rows, lu.size(-1));
  if (with_pivots) p.copy_(row_order(pivots, rows).mT() == arange_on(rows, lu).unsqueeze(1));
  if (!with_data) return;
  const Tensor upper = lu.narrow(-2, 0, rank).triu();  // either result may be `lu` itself
  diagonals(l.copy_(lu.narrow(-1, 0, rank).tril())).fill_(1);
  u.copy_(upper);
}

void solve_with_lu(In lu, In pivots, In b, bool left, bool adjoint, Out out) {
  if (out.numel() == 0) return;
  if (!left) return solve_with_lu(lu, pivots, b.mH(), true, !adjoint, out.mH());
  const Tensor order = row_order(pivots, lu.size(-1)).expand_as(out);
  if (adjoint) {
    const Tensor half = solve_triangle(lu.mH(), b, /*upper=*/false, /*unit=*/false);
    out.copy_(empty_as(out).scatter_(-2, order,
                                     solve_triangle(lu.mH(), half, /*upper=*/true, /*unit=*/true)));
  } else {
    const Tensor half =
        solve_triangle(lu, b.expand_as(out).gather(-2, order), /*upper=*/false, /*unit=*/true);
    out.copy_(solve_triangle(lu, half, /*upper=*/true, /*unit=*/false));
  }
}

void invert(In matrices, bool check_errors, Out out, Out info) {
  const auto [lu, pivots, failures] = at::linalg_lu_factor_ex(matrices);
  info.copy_(failures);
  if (check_errors) at::_linalg_check_errors(info, "linalg.inv_ex", matrices.dim() == 2);
  solve_with_lu(lu, pivots, identity_like(matrices), /*left=*/true, /*adjoint=*/false, out);
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  namespace native = at::native;
  define_structured<meta::structured_linalg_lu_factor_ex, 3>("linalg_lu_factor_ex",
                                                             Body<lu_factor>());
  define_structured<meta::structured_lu_unpack, 3>("lu_unpack", Body<lu_unpack>());
  define_structured<meta::structured_linalg_lu_solve>("linalg_lu_solve", Body<solve_with_lu>());
  define_structured<meta::structured_linalg_inv_ex, 2>({"linalg_inv_ex", "inverse"},
                                                       Body<invert>());
  define_structured<native::structured_linalg_lu_out, 3>("linalg_lu", AsInAten());
  define_structured<native::structured__linalg_det_out, 3>({"_linalg_det", "result"}, AsInAten());
  define_structured<native::structured__linalg_slogdet_out, 4>({"_linalg_slogdet", "sign"},
                                                               AsInAten());
  define_structured<native::structured__linalg_solve_ex_out, 4>({"_linalg_solve_ex", "result"},
                                                                AsInAten());
}

}  // namespace npu
