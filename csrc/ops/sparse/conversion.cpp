// Coalescing, conversion between layouts, and the validation of indices.
#include <ATen/native/DispatchStub.h>
#include <ATen/ops/_to_sparse_native.h>

#include "csrc/dispatch/structured.h"
#include "csrc/ops/sparse/sparse_kernels.h"
#include "csrc/ops/sparse/sparse_tensors.h"

namespace at::native {

// ATen calls this hook to validate a coalesced tensor. It exports the hook, but not its header.
using FlattenIndices = Tensor (*)(const Tensor& indices, IntArrayRef sizes);
DECLARE_DISPATCH(FlattenIndices, flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &npu::sparse::flat_positions)

}  // namespace at::native

namespace npu::sparse {
namespace {

using MaybeDims = std::optional<int64_t>;

Tensor coalesce(In self) {
  if (self._nnz() < 2) return self.clone()._coalesced_(true);
  const auto [indices, group] = group_entries(self._indices(), self.sizes());
  const Tensor values = self._values().to(accumulation_type(self));
  at::DimVector sizes(values.sizes());
  sizes[0] = indices.size(1);
  const Tensor sums = values.new_zeros(sizes).index_add_(0, group, values);
  return make_coo(indices, sums.to(self.scalar_type()), self.sizes(), /*coalesced=*/true);
}

Tensor dense_to_coo(In self, int64_t sparse_dims) {
  TORCH_CHECK(sparse_dims >= std::min<int64_t>(self.dim(), 1) && sparse_dims <= self.dim(),
              "to_sparse: sparse_dim must be in [1, ", self.dim(), "], but got ", sparse_dims);
  Tensor is_stored = self != 0;
  if (sparse_dims < self.dim()) is_stored = is_stored.flatten(sparse_dims).any(-1);
  const Tensor indices = is_stored.nonzero().t().contiguous();
  return make_coo(indices, values_at(self, indices), self.sizes(), /*coalesced=*/true);
}

Tensor compressed_to_coo(In self, int64_t sparse_dims) {
  return at::native::sparse_compressed_to_sparse(self, sparse_dims);
}

// Tiles the last two sparse dimensions. The result has an entry for each block that is not empty,
// and is transposed in those two dimensions unless `by_rows`.
Tensor gather_blocks(In coo, IntArrayRef block, bool by_rows) {
  const int64_t row_dim = coo.sparse_dim() - 2;
  TORCH_CHECK(block.size() == 2 && block[0] > 0 && block[1] > 0,
              "to_sparse: blocksize needs to be two positive numbers, but got ", block);
  TORCH_CHECK(coo.size(row_dim) % block[0] == 0 && coo.size(row_dim + 1) % block[1] == 0,
              "to_sparse: tensor sparse size ", coo.sizes().slice(row_dim, 2),
              " must be divisible by given blocksize ", block);
  const Tensor indices = coo._indices();
  std::vector<Tensor> coordinates = indices.unbind();
  at::DimVector sizes(coo.sizes());
  for (const int64_t axis : {0, 1}) {
    coordinates[row_dim + axis] = indices[row_dim + axis].floor_divide(block[axis]);
    sizes[row_dim + axis] /= block[axis];
  }
  if (!by_rows) {
    std::swap(coordinates[row_dim], coordinates[row_dim + 1]);
    std::swap(sizes[row_dim], sizes[row_dim + 1]);
  }
  sizes.insert(sizes.begin() + row_dim + 2, block.begin(), block.end());
  const auto [block_indices, group] = group_entries(at::stack(coordinates), sizes);
  at::DimVector value_sizes{block_indices.size(1)};
  value_sizes.append(sizes.begin() + row_dim + 2, sizes.end());
  const Tensor values = coo._values().new_zeros(value_sizes);
  values.index_put_(
      {group, indices[row_dim].remainder(block[0]), indices[row_dim + 1].remainder(block[1])},
      coo._values(), /*accumulate=*/true);
  return make_coo(block_indices, values, sizes, /*coalesced=*/true);
}

Tensor to_layout(In self, std::optional<at::Layout> requested, at::OptionalIntArrayRef block,
                 MaybeDims dense_dims) {
  const at::Layout layout = requested.value_or(at::kSparse);
  TORCH_CHECK(!dense_dims || is_strided(self), "to_sparse: conversion from ", self.layout(), " to ",
              layout, " with dense_dim argument given is not supported");
  TORCH_CHECK(block ? has_blocks(layout) : !has_blocks(layout) || has_blocks(self.layout()),
              "to_sparse: conversion from ", self.layout(), " to ", layout,
              block ? " with" : " without", " blocksize argument given is not supported");
  if (layout == at::kStrided) return self.to_dense();
  Tensor coo = is_strided(self)   ? dense_to_coo(self, self.dim() - dense_dims.value_or(0))
               : self.is_sparse() ? self
                                  : compressed_to_coo(self, 2);
  if (layout == at::kSparse) return coo;

  TORCH_CHECK(coo.sparse_dim() >= 2, "to_sparse: conversion to ", layout,
              " needs at least 2 sparse dimensions, but got ", coo.sparse_dim());
  const bool by_rows = at::sparse_csr::isCompressedRow(layout);
  Tensor entries;
  if (has_blocks(layout)) {
    entries = gather_blocks(coo, block ? at::DimVector(*block) : at::sparse_csr::getBlockSize(self),
                            by_rows);
  } else {
    const int64_t row_dim = coo.sparse_dim() - 2;
    entries = (by_rows ? coo : coo.transpose(row_dim, row_dim + 1)).coalesce();
  }
  return from_stored_entries(entries, self.sizes(), layout,
                             is_compressed(self) ? at::sparse_csr::getIndexDtype(self) : at::kLong);
}

template <at::Layout kLayout>
Tensor to_compressed(In self, MaybeDims dense_dims) {
  return to_layout(self, kLayout, std::nullopt, dense_dims);
}

template <at::Layout kLayout>
Tensor to_blocks(In self, IntArrayRef block, MaybeDims dense_dims) {
  return to_layout(self, kLayout, block, dense_dims);
}

void compress_indices(In rows, int64_t row_count, bool /*out_int32*/, Out out) {
  out.copy_(row_offsets(flat(rows).to(at::kLong), row_count));
}

void expand_indices(In offsets, In plain, bool /*out_int32*/, bool transpose, Out out) {
  if (out.numel() == 0) return;
  const int64_t batch_dims = offsets.dim() - 1;
  out[batch_dims + (transpose ? 0 : 1)].copy_(flat(plain));
  Tensor rows = rows_of_entries(offsets, plain.size(-1)).view(plain.sizes());
  int64_t rows_per_step = offsets.size(-1) - 1;
  for (int64_t dim = batch_dims - 1; dim >= 0; --dim) {
    const Tensor batch = along(arange_on(plain.size(dim), plain), dim, plain);
    out[dim].view(plain.sizes()).copy_(batch);
    rows = rows - batch * rows_per_step;
    rows_per_step *= plain.size(dim);
  }
  out[batch_dims + (transpose ? 1 : 0)].copy_(flat(rows));
}

void validate_compressed_indices(bool by_rows, In offsets, In plain, int64_t /*compressed_size*/,
                                 int64_t plain_size, int64_t nnz) {
  const char* offsets_name = by_rows ? "crow_indices" : "ccol_indices";
  const char* plain_name = by_rows ? "col_indices" : "row_indices";
  const auto holds = [](In condition) { return condition.all().item<bool>(); };
  TORCH_CHECK(holds(offsets.select(-1, 0) == 0), "`", offsets_name,
              "[..., 0] == 0` is not satisfied.");
  TORCH_CHECK(holds(offsets.select(-1, -1) == nnz), "`", offsets_name,
              "[..., -1] == nnz` is not satisfied.");
  const Tensor lengths = offsets.diff();
  TORCH_CHECK(holds((lengths >= 0) & (lengths <= plain_size)), "`0 <= ", offsets_name,
              "[..., 1:] - ", offsets_name, "[..., :-1] <= ", by_rows ? "ncols" : "nrows",
              "` is not satisfied.");
  TORCH_CHECK(holds((plain >= 0) & (plain < plain_size)), "`0 <= ", plain_name, " < ",
              by_rows ? "ncols" : "nrows", "` is not satisfied.");
  const Tensor positions = rows_of_entries(offsets, nnz) * plain_size + flat(plain);
  TORCH_CHECK(holds(positions.diff() > 0), "`", plain_name,
              "` must be sorted and distinct within each ", by_rows ? "row." : "column.");
}

}  // namespace

ATEN_KERNELS {
  const Keys all = {c10::DispatchKey::PrivateUse1, kCoo, kCompressed};
  define_for(all, "_to_sparse", to_layout);
  define_for(all, "_to_sparse_csr", to_compressed<at::kSparseCsr>);
  define_for(all, "_to_sparse_csc", to_compressed<at::kSparseCsc>);
  define_for(all, "_to_sparse_bsr", to_blocks<at::kSparseBsr>);
  define_for(all, "_to_sparse_bsc", to_blocks<at::kSparseBsc>);
  define("_to_sparse.sparse_dim", dense_to_coo);
  define_for({kCompressed}, "_to_sparse.sparse_dim", compressed_to_coo);
  define_for({kCoo}, "_coalesce", coalesce);

  define_structured<at::meta::structured__convert_indices_from_coo_to_csr>(
      "_convert_indices_from_coo_to_csr", Body<compress_indices>());
  define_structured<at::meta::structured__convert_indices_from_csr_to_coo>(
      "_convert_indices_from_csr_to_coo", Body<expand_indices>());
  define("_validate_compressed_sparse_indices", validate_compressed_indices);
}

}  // namespace npu::sparse
