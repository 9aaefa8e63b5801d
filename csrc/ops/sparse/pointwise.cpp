// Adding, multiplying and masking with sparse operands.
#include <ATen/ExpandUtils.h>
#include <ATen/native/BinaryOps.h>
#include <ATen/ops/mul_native.h>

#include "csrc/ops/sparse/sparse_kernels.h"
#include "csrc/ops/sparse/sparse_tensors.h"

namespace npu::sparse {
namespace {

void check_same_sizes(const char* name, In self, In other) {
  TORCH_CHECK(self.sizes() == other.sizes(), name, ": expected operands of the same size, but got ",
              self.sizes(), " and ", other.sizes(), ". Sparse tensors do not broadcast here.");
}

void check_same_structure(const char* name, In self, In other) {
  TORCH_CHECK(self.layout() == other.layout(), name,
              ": expected sparse operands of the same layout, but got ", self.layout(), " and ",
              other.layout());
  TORCH_CHECK(self.sparse_dim() == other.sparse_dim() && self.dense_dim() == other.dense_dim(),
              name, ": expected operands with the same numbers of sparse and dense dimensions");
  TORCH_CHECK(!has_blocks(self.layout()) ||
                  at::sparse_csr::getBlockSize(self) == at::sparse_csr::getBlockSize(other),
              name, ": expected operands with the same block size");
}

// Applies an operator on COO tensors to two compressed tensors.
Tensor combine_compressed(const char* name, In self, In other,
                          c10::function_ref<Tensor(In, In)> combine) {
  check_same_sizes(name, self, other);
  check_same_structure(name, self, other);
  return from_stored_entries(combine(stored_entries(self), stored_entries(other)), self.sizes(),
                             self.layout(), at::sparse_csr::getIndexDtype(self));
}

Tensor times_alpha(In values, const Scalar& alpha, ScalarType dtype) {
  at::native::alpha_check(dtype, alpha);
  const Tensor converted = values.to(dtype);
  return alpha.toComplexDouble() == 1.0 ? converted : (converted * alpha).to(dtype);
}

// Touches only the elements for which `other` has entries.
void add_to_dense(Out dense, In other, const Scalar& alpha) {
  check_same_sizes("add", dense, other);
  const Tensor coo = as_coo(other);
  const Tensor values = times_alpha(coo._values(), alpha, dense.scalar_type());
  if (values.numel() == 0) return;
  if (coo.sparse_dim() == 0) {
    dense.add_(values.sum(0, /*keepdim=*/false, dense.scalar_type()));
  } else {
    dense.index_put_(index_list(coo._indices()), values, /*accumulate=*/true);
  }
}

Tensor add_coo(In self, In other, const Scalar& alpha, ScalarType dtype) {
  const Tensor sum =
      make_coo(at::cat({self._indices(), other._indices()}, 1),
               at::cat({self._values().to(dtype), times_alpha(other._values(), alpha, dtype)}),
               self.sizes(), /*coalesced=*/false);
  // Coalescing synchronizes, so uncoalesced operands, such as gradients, are only concatenated. The
  // second condition keeps a running sum of those from growing without bound.
  const bool merge = (self.is_coalesced() && other.is_coalesced()) ||
                     sum._nnz() > c10::multiply_integers(self.sizes().slice(0, self.sparse_dim()));
  return merge ? sum.coalesce() : sum;
}

Tensor add(In self, In other, const Scalar& alpha) {
  const ScalarType dtype = at::result_type(self, other);
  if (is_strided(self)) {
    Tensor sum = self.to(dtype, /*non_blocking=*/false, /*copy=*/true);
    add_to_dense(sum, other, alpha);
    return sum;
  }
  if (is_strided(other)) {
    TORCH_CHECK(is_compressed(self),
                "add(sparse, dense) is not supported. Use add(dense, sparse) instead.");
    return sparse::add(times_alpha(other, alpha, dtype), self, 1);
  }
  if (is_compressed(self)) {
    return combine_compressed(
        "add", self, other, [&](In left, In right) { return add_coo(left, right, alpha, dtype); });
  }
  check_same_sizes("add", self, other);
  check_same_structure("add", self, other);
  return add_coo(self, other, alpha, dtype);
}

Tensor& add_in_place(Tensor& self, In other, const Scalar& alpha) {
  if (is_strided(self) && at::result_type(self, other) == self.scalar_type()) {
    add_to_dense(self, other, alpha);
  } else {
    assign(self, sparse::add(self, other, alpha));
  }
  return self;
}

// The product has the entries that both operands have. Their dense dimensions broadcast.
Tensor multiply_coo(In self, In other) {
  check_same_structure("mul", self, other);
  const int64_t sparse_dims = self.sparse_dim();
  TORCH_CHECK(self.sizes().slice(0, sparse_dims) == other.sizes().slice(0, sparse_dims),
              "mul: expected sparse operands with the same sizes in their sparse dimensions, but "
              "got ",
              self.sizes(), " and ", other.sizes());
  const Tensor left = self.coalesce();
  const Tensor right = other.coalesce();
  Tensor in_left = left._indices().new_empty({0});
  Tensor in_right = in_left;
  if (left._nnz() > 0 && right._nnz() > 0) {
    const auto [positions, found] = find_entries(right, left._indices());
    in_left = flat(found.nonzero());
    in_right = positions.index_select(0, in_left);
  }
  return make_coo(
      left._indices().index_select(1, in_left),
      left._values().index_select(0, in_left) * right._values().index_select(0, in_right),
      at::infer_size(self.sizes(), other.sizes()), /*coalesced=*/true);
}

Tensor& multiply_coo_out(In self, In other, Tensor& out) {
  const auto is_sparse_array = [](In tensor) { return tensor.is_sparse() && tensor.dim() > 0; };
  TORCH_CHECK(self.is_sparse() || other.is_sparse(), "mul: out is sparse, but no operand is");
  TORCH_CHECK(out.is_sparse(), "mul: the result is sparse, so out must be sparse too");
  // With a dense or 0-d operand, ATen's kernel only calls other operators.
  if (!is_sparse_array(self) || !is_sparse_array(other))
    return at::native::mul_out_sparse_cpu(self, other, out);
  assign(out, multiply_coo(self, other));
  return out;
}

// The elements of `dense` by which the stored values of `compressed` are multiplied.
Tensor factors_for(In compressed, In dense) {
  if (dense.dim() == 0) return dense;
  return values_at(dense.expand(compressed.sizes()), as_coo(compressed)._indices())
      .reshape(compressed.values().sizes());
}

Tensor multiply_compressed(In self, In other) {
  if (is_strided(self)) return multiply_compressed(other, self);
  if (is_strided(other)) return with_values(self, self.values() * factors_for(self, other));
  return combine_compressed("mul", self, other, multiply_coo);
}

Tensor& multiply_compressed_in_place(Tensor& self, In other) {
  if (is_compressed(self) && is_strided(other)) {
    self.values().mul_(factors_for(self, other));
  } else {
    check_same_sizes("mul_", self, other);
    assign(self, multiply_compressed(self, other));
  }
  return self;
}

Tensor sparse_mask(In self, In mask) {
  TORCH_CHECK(!is_strided(mask), "sparse_mask(): the mask must be sparse");
  check_same_sizes("sparse_mask()", self, mask);
  return with_values(mask, values_at(self, as_coo(mask)._indices()));
}

// Keeps the indices of `self`, and zeroes the values where `mask` has no entry. If `count_matches`,
// a value counts once for each duplicate in the mask.
Tensor project_onto_mask(In self, In mask, bool count_matches) {
  check_same_sizes("_sparse_mask_projection()", self, mask);
  check_same_structure("_sparse_mask_projection()", self, mask);
  const Tensor ones =
      make_coo(mask._indices(), at::ones({mask._nnz()}, mask._indices().options().dtype(at::kInt)),
               mask.sizes().slice(0, mask.sparse_dim()), mask.is_coalesced());
  const Tensor values = self._values();
  const Tensor matches = along(values_at(ones, self._indices()), 0, values);
  const Tensor kept = values.masked_fill(matches == 0, 0);
  return with_values(self, count_matches ? (kept * matches).to(self.scalar_type()) : kept);
}

}  // namespace

ATEN_KERNELS {
  define_for({kCoo, kCompressed}, "add.Tensor", add);
  define_for({kCoo, kCompressed}, "add_.Tensor", add_in_place);
  define_forms({kCoo, kCompressed}, "add.Tensor", {"add.out"});

  define_for({kCoo}, "mul.out", multiply_coo_out);
  define_for({kCompressed}, "mul.Tensor", multiply_compressed);
  define_for({kCompressed}, "mul_.Tensor", multiply_compressed_in_place);
  define_forms({kCompressed}, "mul.Tensor", {"mul.out"});

  define_for({kCoo, kCompressed}, "sparse_mask", sparse_mask);
  define_for({kCoo}, "_sparse_mask_projection", project_onto_mask);
}

}  // namespace npu::sparse
