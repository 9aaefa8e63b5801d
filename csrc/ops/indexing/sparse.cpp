// The sparse COO operators that embedding gradients and their optimizers need.
#include <ATen/native/SparseTensorUtils.h>
#include <ATen/ops/_coalesced_native.h>
#include <ATen/ops/_indices_native.h>
#include <ATen/ops/_nnz_native.h>
#include <ATen/ops/_sparse_coo_tensor_with_dims_and_tensors_native.h>
#include <ATen/ops/_sparse_coo_tensor_with_dims_native.h>
#include <ATen/ops/_to_dense_native.h>
#include <ATen/ops/_values_native.h>
#include <ATen/ops/add_native.h>
#include <ATen/ops/clone_native.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/copy_sparse_to_sparse_native.h>
#include <ATen/ops/dense_dim_native.h>
#include <ATen/ops/div_native.h>
#include <ATen/ops/empty_like_native.h>
#include <ATen/ops/empty_native.h>
#include <ATen/ops/indices_native.h>
#include <ATen/ops/is_coalesced_native.h>
#include <ATen/ops/isinf_native.h>
#include <ATen/ops/isnan_native.h>
#include <ATen/ops/mul_native.h>
#include <ATen/ops/native_norm_native.h>
#include <ATen/ops/neg_native.h>
#include <ATen/ops/pow_native.h>
#include <ATen/ops/resize_as_sparse_native.h>
#include <ATen/ops/sparse_dim_native.h>
#include <ATen/ops/sparse_resize_and_clear_native.h>
#include <ATen/ops/sparse_resize_native.h>
#include <ATen/ops/sqrt_native.h>
#include <ATen/ops/sub_native.h>
#include <ATen/ops/values_native.h>
#include <ATen/ops/zero_native.h>

#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

namespace native = at::native;

Tensor sparse_like(In model, In indices, In values, bool coalesced) {
  return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                       values.options().layout(at::kSparse), coalesced);
}

Tensor& assign_sparse(Tensor& out, In result) {
  TORCH_CHECK(out.is_sparse(), "The result is sparse, so out must be sparse too");
  const Tensor values = result._values().to(out.scalar_type());
  const bool coalesced = result.is_coalesced();
  at::sparse::get_sparse_impl(out)->raw_resize_(result.sparse_dim(), result.dense_dim(),
                                                result.sizes());
  at::sparse::alias_into_sparse(out, result._indices(), values);
  return out._coalesced_(coalesced);
}

c10::List<std::optional<Tensor>> as_indices(In indices) {
  c10::List<std::optional<Tensor>> list;
  for (In row : indices.unbind()) list.push_back(row);
  return list;
}

Tensor coalesce(In self) {
  if (self._nnz() == 0) return self.clone()._coalesced_(true);
  Tensor flat_indices = self._indices().new_zeros({self._nnz()});
  for (int64_t dim = 0; dim < self.sparse_dim(); ++dim)
    flat_indices = flat_indices * self.size(dim) + self._indices()[dim];
  const auto [distinct, inverse] =
      at::_unique(flat_indices, /*sorted=*/true, /*return_inverse=*/true);
  at::DimVector sizes(self._values().sizes());
  sizes[0] = distinct.numel();
  return sparse_like(self,
                     empty_on(flat_indices, {self.sparse_dim(), distinct.numel()})
                         .index_copy_(1, inverse, self._indices()),
                     self._values().new_zeros(sizes).index_add_(0, inverse, self._values()),
                     /*coalesced=*/true);
}

Tensor& sparse_add(In self, In other, const Scalar& alpha, Tensor& out) {
  TORCH_CHECK(other.is_sparse(),
              "add(sparse, dense) is not supported. Use add(dense, sparse) instead.");
  TORCH_CHECK(self.sizes() == other.sizes(),
              "add: expected 'self' and 'other' to have same size, but got ", self.sizes(), " and ",
              other.sizes());
  const Tensor values =
      alpha.equal(1) || alpha.isBoolean() ? other._values() : other._values() * alpha;
  if (self.is_sparse()) {
    return assign_sparse(out, sparse_like(self, at::cat({self._indices(), other._indices()}, 1),
                                          at::cat({self._values(), values}), /*coalesced=*/false));
  }
  out.resize_as_(self).copy_(self);
  if (other.sparse_dim() == 0) return out.add_(values.sum(0));
  return out.index_put_(as_indices(other._indices()), values.to(out.scalar_type()),
                        /*accumulate=*/true);
}

Tensor sparse_mask(In dense, In mask) {
  TORCH_CHECK(dense.sizes() == mask.sizes() && !dense.is_sparse(),
              "sparse_mask(): expected a dense tensor of the mask's size ", mask.sizes());
  return sparse_like(mask, mask._indices().clone(), dense.index(as_indices(mask._indices())),
                     mask.is_coalesced());
}

Tensor& sparse_mul(In self, In other, Tensor& out) {
  if (!self.is_sparse()) return sparse_mul(other, self, out);
  const Tensor factors = other.dim() == 0 && !other.is_sparse()
                             ? other
                             : sparse_mask(other.to_dense().expand(self.sizes()), self)._values();
  return assign_sparse(out, sparse_like(self, self._indices().clone(), self._values() * factors,
                                        self.is_coalesced()));
}

Tensor to_sparse(In self, int64_t sparse_dims) {
  TORCH_CHECK(sparse_dims >= std::min<int64_t>(self.dim(), 1) && sparse_dims <= self.dim(),
              "to_sparse: sparse_dim must be in [1, ", self.dim(), "], but got ", sparse_dims);
  const Tensor indices =
      (self != 0).unsqueeze(-1).flatten(sparse_dims).any(-1).nonzero().t().contiguous();
  return sparse_like(
      self, indices,
      self.dim() > 0 ? self.index(as_indices(indices)) : self.expand({indices.size(1)}).clone(),
      /*coalesced=*/true);
}

Tensor to_layout(In self, std::optional<at::Layout> layout, at::OptionalIntArrayRef block,
                 std::optional<int64_t> dense_dims) {
  TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(at::kSparse) == at::kSparse && !block,
                              "The only sparse layout on the NPU is COO");
  return to_sparse(self, self.dim() - dense_dims.value_or(0));
}

}  // namespace

ATEN_KERNELS {
  define("_to_sparse", to_layout);
  define("_to_sparse.sparse_dim", to_sparse);
}

TORCH_LIBRARY_IMPL(aten, SparsePrivateUse1, library) {
  library.impl("_coalesce", coalesce);
  library.impl("add.out", sparse_add);
  library.impl("mul.out", sparse_mul);
  library.impl("sparse_mask", sparse_mask);

  // ATen's own kernels work here, since they touch the elements only through other operators.
  library.impl("empty.memory_format", native::empty_sparse_symint);
  library.impl("empty_like", native::empty_like_sparse_coo);
  library.impl("_sparse_coo_tensor_with_dims", native::new_with_dims_sparse);
  library.impl("_sparse_coo_tensor_with_dims_and_tensors",
               native::new_with_dims_and_tensor_sparse_symint);
  library.impl("sparse_resize_", native::sparse_resize_);
  library.impl("sparse_resize_and_clear_", native::sparse_resize_and_clear_);
  library.impl("resize_as_sparse_", native::resize_as_sparse_);
  library.impl("sparse_dim", native::sparse_dim_sparse);
  library.impl("dense_dim", native::dense_dim_sparse);
  library.impl("_nnz", native::_nnz_sparse);
  library.impl("is_coalesced", native::is_coalesced_sparse);
  library.impl("_coalesced_", native::_coalesced_sparse_);
  library.impl("_indices", native::_indices_sparse);
  library.impl("_values", native::_values_sparse);
  library.impl("indices", native::indices_sparse);
  library.impl("values", native::values_sparse);
  library.impl("clone", native::clone_sparse);
  library.impl("copy_", native::copy_sparse_wrapper_);
  library.impl("copy_sparse_to_sparse_", native::copy_sparse_);
  library.impl("_to_dense", native::sparse_to_dense);
  library.impl("zero_", native::zero_sparse_);
  library.impl("add.Tensor", native::add_sparse);
  library.impl("add_.Tensor", native::add_sparse_);
  library.impl("sub.Tensor", native::sub_sparse);
  library.impl("sub_.Tensor", native::sub_sparse_);
  library.impl("sub.out", native::sub_out_sparse);
  library.impl("mul.Tensor", native::mul_sparse);
  library.impl("mul_.Tensor", native::mul_sparse_);
  library.impl("neg", native::neg_sparse);
  library.impl("neg_", native::neg_sparse_);
  library.impl("neg.out", native::neg_out_sparse);
  library.impl("sqrt", native::sqrt_sparse);
  library.impl("isnan", native::isnan_sparse);
  library.impl("isinf", native::isinf_sparse);
  library.impl("pow.Tensor_Scalar", native::pow_sparse_scalar);
  library.impl("div.Tensor", static_cast<Tensor (*)(In, In)>(native::div_sparse));
  library.impl("div_.Tensor", static_cast<Tensor& (*)(Tensor&, In)>(native::div_sparse_));
  library.impl("native_norm", static_cast<Tensor (*)(In, const Scalar&)>(native::norm_sparse));
}

}  // namespace npu
