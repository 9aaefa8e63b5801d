// The two loops from which the products of a sparse and a dense matrix are built.
#pragma once

#include "csrc/ops/sparse/sparse_tensors.h"

namespace npu::sparse {

// The entries of a sparse matrix. A batch of matrices is treated as one block-diagonal matrix,
// whose rows and columns are numbered through the whole batch.
struct MatrixEntries {
  Tensor rows;
  Tensor columns;
  Tensor values;

  static MatrixEntries of(In matrix) {
    TORCH_CHECK(matrix.dense_dim() == 0, "Expected a sparse matrix with scalar values, but it has ",
                matrix.dense_dim(), " dense dimensions");
    const Tensor coo = as_coo(matrix);
    const Tensor indices = coo._indices();
    if (matrix.dim() == 2) return {indices[0], indices[1], coo._values()};
    const Tensor batch = flat_positions(indices.slice(0, 0, -2), matrix.sizes());
    return {batch * matrix.size(-2) + indices[-2], batch * matrix.size(-1) + indices[-1],
            coo._values()};
  }

  int64_t size() const { return values.numel(); }
  MatrixEntries transposed() const { return {columns, rows, values}; }

  // Visits consecutive parts, so that a temporary with `width` elements per entry stays small.
  void for_each_chunk(int64_t width,
                      c10::function_ref<void(const MatrixEntries&, int64_t start)> visit) const {
    const int64_t step = items_per_chunk(width);
    for (int64_t start = 0; start < size(); start += step) {
      const auto part = [&](In all) { return all.slice(0, start, start + step); };
      visit({part(rows), part(columns), part(values)}, start);
    }
  }

  // Multiplies each entry by the row of `dense` that its column selects.
  Tensor scaled_rows(In dense) const {
    const ScalarType dtype = accumulation_type(dense);
    return dense.index_select(0, columns).to(dtype).mul_(values.to(dtype).unsqueeze(1));
  }

  // Returns this matrix times `dense`, in the dtype of accumulation.
  Tensor times(In dense, int64_t row_count) const {
    Tensor sums = dense.new_zeros({row_count, dense.size(1)}, accumulation_type(dense));
    if (sums.numel() == 0) return sums;
    const Tensor source = dense.contiguous();
    for_each_chunk(dense.size(1), [&](const MatrixEntries& chunk, int64_t /*start*/) {
      sums.index_add_(0, chunk.rows, chunk.scaled_rows(source));
    });
    return sums;
  }

  // Returns the elements of `left` times the transpose of `right` at the entries' coordinates, in
  // the dtype of accumulation.
  Tensor sample_product(In left, In right) const {
    const ScalarType dtype = accumulation_type(left);
    Tensor samples = left.new_zeros({size()}, dtype);
    if (left.size(1) == 0) return samples;
    const Tensor left_rows = left.contiguous();
    const Tensor right_rows = right.contiguous();
    for_each_chunk(left.size(1), [&](const MatrixEntries& chunk, int64_t start) {
      const Tensor terms = left_rows.index_select(0, chunk.rows).to(dtype);
      terms.mul_(right_rows.index_select(0, chunk.columns));
      samples.narrow(0, start, chunk.size()).copy_(terms.sum(1));
    });
    return samples;
  }
};

// Throws unless the operands are matrices, or batches of them, that can be multiplied.
inline void check_product(const char* name, In left, In right, int64_t dims) {
  TORCH_CHECK(left.dim() == dims && right.dim() == dims, name, ": expected ", dims,
              "-D operands, but got ", left.dim(), "-D and ", right.dim(), "-D");
  TORCH_CHECK(left.size(-1) == right.size(-2) &&
                  left.sizes().slice(0, dims - 2) == right.sizes().slice(0, dims - 2),
              name, ": shapes ", left.sizes(), " and ", right.sizes(), " cannot be multiplied");
  TORCH_CHECK(left.dtype() == right.dtype(), name,
              ": expected operands of the same dtype, but got ", left.dtype(), " and ",
              right.dtype());
  TORCH_CHECK_NOT_IMPLEMENTED(left.scalar_type() != at::kBool, name,
                              " is not implemented for sparse tensors of 'Bool'");
}

}  // namespace npu::sparse
