// See sparse_tensors.h.
#include "csrc/ops/sparse/sparse_tensors.h"

#include <ATen/native/Resize.h>
#include <ATen/native/SparseTensorUtils.h>

namespace npu::sparse {
namespace {

// Before the 950, CANN's cumsum runs on the AI Core for int32, but on the slow AI CPU for int64.
ScalarType counter_type(int64_t largest) {
  return largest <= std::numeric_limits<int32_t>::max() ? at::kInt : at::kLong;
}

// Returns, for each i below `length`, how many of the numbers are at most i.
Tensor cumulative_counts(In numbers, int64_t length) {
  const auto options = numbers.options().dtype(counter_type(numbers.numel()));
  return at::zeros({length}, options)
      .index_add_(0, numbers, at::ones({numbers.numel()}, options))
      .cumsum(0, options.dtype().toScalarType())
      .to(at::kLong);
}

Tensor make_compressed(In offsets, In plain, In values, IntArrayRef sizes, at::Layout layout) {
  return at::_sparse_compressed_tensor_unsafe(offsets, plain, values, sizes,
                                              values.options().layout(layout));
}

}  // namespace

Tensor make_coo(In indices, In values, IntArrayRef sizes, bool coalesced) {
  return at::_sparse_coo_tensor_with_dims_and_tensors(indices.size(0), values.dim() - 1, sizes,
                                                      indices, values,
                                                      values.options().layout(at::kSparse))
      ._coalesced_(coalesced);
}

Tensor with_values(In pattern, In values) {
  if (pattern.is_sparse())
    return make_coo(pattern._indices().clone(), values, pattern.sizes(), pattern.is_coalesced());
  const auto [offsets, plain] = at::sparse_csr::getCompressedPlainIndices(pattern);
  return make_compressed(offsets.clone(), plain.clone(),
                         values.reshape(pattern.values().sizes()).contiguous(), pattern.sizes(),
                         pattern.layout());
}

void assign(Out out, In result) {
  TORCH_CHECK(c10::canCast(result.scalar_type(), out.scalar_type()), "result type ",
              result.scalar_type(), " can't be cast to the desired output type ",
              out.scalar_type());
  if (is_strided(out)) {
    at::native::resize_output(out, result.sizes());
    out.copy_(result.to_dense());
    return;
  }
  TORCH_CHECK(out.layout() == result.layout(), "The result has the layout ", result.layout(),
              ", but the output has the layout ", out.layout());
  const Tensor values = stored_values(result).to(out.scalar_type());
  if (out.is_sparse()) {
    const bool coalesced = result.is_coalesced();
    at::sparse::get_sparse_impl(out)->raw_resize_(result.sparse_dim(), result.dense_dim(),
                                                  result.sizes());
    at::sparse::alias_into_sparse(out, result._indices(), values);
    out._coalesced_(coalesced);
  } else {
    const auto [offsets, plain] = at::sparse_csr::getCompressedPlainIndices(result);
    at::sparse_csr::get_sparse_csr_impl(out)->set_member_tensors(offsets, plain, values,
                                                                 result.sizes());
  }
}

Tensor flat_positions(In indices, IntArrayRef sizes) {
  if (indices.size(0) == 0) return indices.new_zeros({indices.size(1)});
  Tensor positions = indices[0];
  for (int64_t dim = 1; dim < indices.size(0); ++dim)
    positions = positions * sizes[dim] + indices[dim];
  return positions;
}

c10::List<std::optional<Tensor>> index_list(In indices) {
  c10::List<std::optional<Tensor>> list;
  for (In row : indices.unbind()) list.push_back(row);
  return list;
}

Groups group_entries(In indices, IntArrayRef sizes) {
  if (indices.size(1) == 0) return {indices.clone(), indices.new_empty({0})};
  const auto [distinct, inverse] =
      at::_unique(flat_positions(indices, sizes), /*sorted=*/true, /*return_inverse=*/true);
  const Tensor coordinates = indices.new_empty({indices.size(0), distinct.numel()});
  if (indices.size(0) > 0) coordinates.index_copy_(1, inverse, indices);
  return {coordinates, inverse};
}

Matches find_entries(In coalesced, In indices) {
  const Tensor present = flat_positions(coalesced._indices(), coalesced.sizes()).contiguous();
  const Tensor wanted = flat_positions(indices, coalesced.sizes()).contiguous();
  const Tensor positions = at::searchsorted(present, wanted).clamp_max_(present.numel() - 1);
  return {positions, present.index_select(0, positions) == wanted};
}

Tensor values_at(In source, In indices) {
  at::DimVector sizes{indices.size(1)};
  sizes.append(source.sizes().begin() + indices.size(0), source.sizes().end());
  const auto options = source.options().layout(at::kStrided);
  if (c10::multiply_integers(sizes) == 0) return at::empty(sizes, options);
  if (is_strided(source))
    return indices.size(0) > 0 ? source.index(index_list(indices)) : source.expand(sizes).clone();

  const Tensor entries = as_coo(source).coalesce();
  TORCH_CHECK(entries.sparse_dim() == indices.size(0),
              "Expected sparse tensors with the same number of sparse dimensions, but got ",
              entries.sparse_dim(), " and ", indices.size(0));
  if (entries._nnz() == 0) return at::zeros(sizes, options);
  const auto [positions, found] = find_entries(entries, indices);
  const Tensor values = entries._values().index_select(0, positions);
  return values.masked_fill_(along(~found, 0, values), 0);
}

Tensor stored_entries(In compressed) {
  const auto [offsets, plain] = at::sparse_csr::getCompressedPlainIndices(compressed);
  const int64_t batch_dims = offsets.dim() - 1;
  const Tensor values = compressed.values().flatten(0, batch_dims);
  const int64_t plain_axis = at::sparse_csr::isCompressedRow(compressed.layout()) ? 1 : 0;
  const int64_t block = has_blocks(compressed.layout()) ? values.size(1 + plain_axis) : 1;
  at::DimVector sizes(offsets.sizes());
  sizes.back() -= 1;
  sizes.push_back(compressed.size(batch_dims + plain_axis) / std::max<int64_t>(block, 1));
  sizes.append(values.sizes().begin() + 1, values.sizes().end());
  return make_coo(at::_convert_indices_from_csr_to_coo(offsets, plain), values, sizes,
                  /*coalesced=*/true);
}

Tensor from_stored_entries(In entries, IntArrayRef sizes, at::Layout layout,
                           ScalarType index_type) {
  const int64_t batch_dims = entries.sparse_dim() - 2;
  const IntArrayRef batch_sizes = sizes.slice(0, batch_dims);
  const int64_t batches = c10::multiply_integers(batch_sizes);
  const int64_t rows = entries.size(batch_dims);
  const int64_t nnz = entries._nnz() / std::max<int64_t>(batches, 1);
  const auto batched = [&](int64_t length, IntArrayRef rest = {}) {
    std::vector<int64_t> shape = batch_sizes.vec();
    shape.push_back(length);
    shape.insert(shape.end(), rest.begin(), rest.end());
    return shape;
  };

  const Tensor indices = entries._indices();
  Tensor offsets;
  if (entries._nnz() == 0) {
    offsets = indices.new_zeros(batched(rows + 1));
  } else {
    offsets = row_offsets(flat_positions(indices.slice(0, 0, -1), entries.sizes()), batches * rows);
    if (batch_dims > 0) {
      offsets = offsets.unfold(0, rows + 1, rows);
      offsets = offsets - offsets.slice(1, 0, 1);
      TORCH_CHECK((offsets.select(1, rows) == nnz).all().item<bool>(),
                  "Expect the same number of specified elements per batch.");
    }
  }
  const Tensor values = entries._values();
  return make_compressed(
      offsets.reshape(batched(rows + 1)).to(index_type).contiguous(),
      indices[-1].reshape(batched(nnz)).to(index_type, /*non_blocking=*/false, /*copy=*/true),
      values.reshape(batched(nnz, values.sizes().slice(1))).contiguous(), sizes, layout);
}

Tensor row_offsets(In rows, int64_t row_count) {
  return cumulative_counts(rows + 1, row_count + 1);
}

Tensor rows_of_entries(In offsets, int64_t nnz) {
  const int64_t batches = offsets.numel() / offsets.size(-1);
  if (batches * nnz == 0) return empty_on(offsets, {0}, at::kLong);
  // An entry's row number is the number of rows that end at or before the entry.
  Tensor ends = offsets.reshape({batches, -1}).slice(1, 1);
  if (batches > 1) ends = ends + (arange_on(batches, offsets) * nnz).unsqueeze(1);
  return cumulative_counts(flat(ends), batches * nnz + 1).slice(0, 0, -1);
}

}  // namespace npu::sparse
