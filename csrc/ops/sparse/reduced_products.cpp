// torch.sparse.mm(reduce=...), which combines the terms of each row by their sum, mean or extreme.
#include <ATen/native/ReductionType.h>

#include "csrc/ops/sparse/matrix_entries.h"
#include "csrc/ops/sparse/sparse_kernels.h"

namespace npu::sparse {
namespace {

using at::native::ReductionType;

// Before the 950, scatter_reduce sorts its operands, which takes this many elements for each term.
constexpr int64_t kElementsPerTerm = 16;

bool selects_extreme(ReductionType reduction) {
  return reduction == ReductionType::MAX || reduction == ReductionType::MIN;
}

// A column with the number of entries in each row.
Tensor row_lengths(In matrix) { return matrix.crow_indices().diff().unsqueeze(1); }

// Calls `visit` with the terms of each chunk, and with the row of each term.
void for_each_term(const MatrixEntries& entries, In dense,
                   c10::function_ref<void(In terms, In rows, int64_t start)> visit) {
  const Tensor source = dense.contiguous();
  entries.for_each_chunk(kElementsPerTerm * dense.size(1),
                         [&](const MatrixEntries& chunk, int64_t start) {
                           const Tensor terms = chunk.scaled_rows(source);
                           visit(terms, chunk.rows.unsqueeze(1).expand_as(terms), start);
                         });
}

// For each extreme, returns the first entry that gave it, or the number of entries if none did.
Tensor entries_of_extremes(const MatrixEntries& entries, In dense, In extremes) {
  Tensor first = at::full_like(extremes, entries.size(), at::kLong);
  for_each_term(entries, dense, [&](In terms, In rows, int64_t start) {
    const Tensor is_extreme = (terms == extremes.gather(0, rows)) | terms.isnan();
    const Tensor numbers = (arange_on(terms.size(0), terms) + start).unsqueeze(1);
    first.scatter_reduce_(0, rows, at::where(is_extreme, numbers, entries.size()), "amin");
  });
  return first;
}

std::tuple<Tensor, Tensor> reduced_mm(In self, In dense, std::string_view name) {
  TORCH_CHECK(self.layout() == at::kSparseCsr && is_strided(dense),
              "sparse.mm with reduce: expected a CSR and a dense matrix, but got ", self.layout(),
              " and ", dense.layout());
  check_product("sparse.mm with reduce", self, dense, 2);
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(),
                              "sparse.mm with reduce is not implemented for ", self.scalar_type());
  const ReductionType reduction = at::native::get_reduction_enum(name);
  TORCH_CHECK(reduction != ReductionType::PROD, "sparse.mm does not support reduce=\"prod\"");
  const MatrixEntries entries = MatrixEntries::of(self);
  Tensor chosen = self.col_indices().new_empty({0});
  Tensor out;
  if (selects_extreme(reduction)) {
    const double infinity = std::numeric_limits<double>::infinity();
    const bool largest = reduction == ReductionType::MAX;
    out = dense.new_full({self.size(0), dense.size(1)}, largest ? -infinity : infinity,
                         accumulation_type(dense));
    for_each_term(entries, dense, [&](In terms, In rows, int64_t /*start*/) {
      out.scatter_reduce_(0, rows, terms, largest ? "amax" : "amin");
    });
    if (at::GradMode::is_enabled() && (self.requires_grad() || dense.requires_grad()))
      chosen = entries_of_extremes(entries, dense, out).to(chosen.scalar_type());
    out.masked_fill_(row_lengths(self) == 0, 0);
  } else {
    out = entries.times(dense, self.size(0));
    if (reduction == ReductionType::MEAN) out.div_(row_lengths(self).clamp_min(1));
  }
  return {out.to(dense.scalar_type()), chosen};
}

std::tuple<Tensor, Tensor> reduced_mm_backward(In self, In grad_out, In dense,
                                               std::string_view name, In chosen,
                                               std::array<bool, 2> wanted) {
  const ReductionType reduction = at::native::get_reduction_enum(name);
  const MatrixEntries entries = MatrixEntries::of(self);
  Tensor grad = grad_out.to(accumulation_type(dense));
  Tensor grad_values;
  Tensor grad_dense;
  if (selects_extreme(reduction) && entries.size() > 0) {
    // An empty row chose no entry. It adds zero to the gradients of the last one.
    const Tensor is_empty = chosen == entries.size();
    const Tensor entry = flat(chosen.to(at::kLong).clamp_max(entries.size() - 1));
    const Tensor columns = entries.columns.index_select(0, entry).view_as(grad);
    if (wanted[0]) {
      const Tensor terms = (grad * dense.gather(0, columns)).masked_fill_(is_empty, 0);
      grad_values = grad.new_zeros({entries.size()}).index_add_(0, entry, flat(terms));
    }
    if (wanted[1]) {
      const Tensor terms = grad * entries.values.index_select(0, entry).view_as(grad);
      grad_dense =
          grad.new_zeros(dense.sizes()).scatter_add_(0, columns, terms.masked_fill_(is_empty, 0));
    }
  } else {
    if (reduction == ReductionType::MEAN) grad = grad / row_lengths(self).clamp_min(1);
    if (wanted[0]) grad_values = entries.sample_product(grad, dense);
    if (wanted[1]) grad_dense = entries.transposed().times(grad, dense.size(0));
  }
  return {wanted[0] ? with_values(self, grad_values.to(self.scalar_type())) : Tensor(),
          wanted[1] ? grad_dense.to(dense.scalar_type()) : Tensor()};
}

}  // namespace

ATEN_KERNELS {
  define_for({kCompressed}, "_sparse_mm_reduce_impl", reduced_mm);
  define_for({kCompressed}, "_sparse_mm_reduce_impl_backward", reduced_mm_backward);
}

}  // namespace npu::sparse
