// Matrix products with sparse operands.
#include <ATen/Operators.h>
#include <ATen/autocast_mode.h>

#include "csrc/ops/sparse/matrix_entries.h"
#include "csrc/ops/sparse/sparse_kernels.h"

namespace npu::sparse {
namespace {

// The result has the dtype of accumulation, and may be a transposed view.
Tensor product_with_dense(In left, In right) {
  const bool is_left_sparse = !is_strided(left);
  const MatrixEntries entries =
      is_left_sparse ? MatrixEntries::of(left) : MatrixEntries::of(right).transposed();
  const Tensor dense = is_left_sparse ? right : left.mT();
  at::DimVector sizes(dense.sizes());
  sizes.end()[-2] = is_left_sparse ? left.size(-2) : right.size(-1);
  const int64_t rows = c10::multiply_integers(sizes.begin(), sizes.end() - 1);
  const Tensor product = entries.times(dense.flatten(0, -2), rows).view(sizes);
  return is_left_sparse ? product : product.mT();
}

// Pairs each entry (i, k) of `left` with all entries in row k of `right`, and sums the products
// that have the same coordinates. The result is COO.
Tensor product_of_sparse(In left, In right) {
  const MatrixEntries a = MatrixEntries::of(left);
  const MatrixEntries b = MatrixEntries::of(as_coo(right).coalesce());
  const ScalarType dtype = accumulation_type(left);
  const std::array sizes{left.size(0), right.size(1)};
  const Tensor offsets = row_offsets(b.rows, right.size(0));
  const Tensor lengths = offsets.diff();
  const int64_t pair_count = lengths.index_select(0, a.columns).sum().item<int64_t>();
  // Each pair needs about this many 4-byte elements for its indices and their sorting.
  constexpr int64_t kElementsPerPair = 16;

  std::vector<Tensor> indices{a.rows.new_empty({2, 0})};
  std::vector<Tensor> values{a.values.new_empty({0}, dtype)};
  const int64_t width = kElementsPerPair * (1 + pair_count / std::max<int64_t>(a.size(), 1));
  a.for_each_chunk(width, [&](const MatrixEntries& chunk, int64_t /*start*/) {
    const Tensor counts = lengths.index_select(0, chunk.columns);
    const Tensor in_a = at::repeat_interleave(counts);
    const Tensor shifts = offsets.index_select(0, chunk.columns) - (counts.cumsum(0) - counts);
    const Tensor in_b = shifts.index_select(0, in_a) + arange_on(in_a.numel(), in_a);
    const Tensor part =
        make_coo(at::stack({chunk.rows.index_select(0, in_a), b.columns.index_select(0, in_b)}),
                 chunk.values.index_select(0, in_a).to(dtype) * b.values.index_select(0, in_b),
                 sizes, /*coalesced=*/false)
            .coalesce();
    indices.push_back(part._indices());
    values.push_back(part._values());
  });
  const bool is_one_part = indices.size() <= 2;
  return make_coo(at::cat(indices, 1), at::cat(values), sizes, /*coalesced=*/is_one_part)
      .coalesce()
      .to(left.scalar_type());
}

Tensor rounded_like(In product, In operand) {
  return product.to(operand.scalar_type()).contiguous();
}

Tensor mm(In left, In right) {
  check_product("mm", left, right, 2);
  if (is_strided(left) || is_strided(right))
    return rounded_like(product_with_dense(left, right), left);
  Tensor product = product_of_sparse(left, right);
  if (left.is_sparse()) return product;
  return from_stored_entries(product, product.sizes(), at::kSparseCsr,
                             at::sparse_csr::getIndexDtype(left));
}

Tensor bmm(In left, In right) {
  check_product("bmm", left, right, 3);
  TORCH_CHECK(is_strided(left) || is_strided(right), "bmm: one of the operands must be dense");
  return rounded_like(product_with_dense(left, right), left);
}

bool is_zero(const Scalar& number) { return number.toComplexDouble() == 0.0; }

// Overwrites `product` with beta * self + alpha * product. If beta is 0, NaNs in `self` are
// ignored.
Tensor scale_and_add(In product, In self, const Scalar& beta, const Scalar& alpha) {
  const auto factor = [&](const Scalar& number) {
    return at::isIntegralType(product.scalar_type(), /*includeBool=*/true) ? Scalar(number.toLong())
                                                                           : number;
  };
  const Tensor addend = self.expand(product.sizes());
  if (alpha.toComplexDouble() != 1.0) product.mul_(factor(alpha));
  if (!is_zero(beta)) product.add_(addend, factor(beta));
  return rounded_like(product, self);
}

void check_addend(const char* name, In self, In left, In right) {
  TORCH_CHECK(!is_strided(left) || !is_strided(right), name,
              ": the input is sparse, but both factors are dense");
  TORCH_CHECK(self.dtype() == left.dtype(), name, ": expected operands of the same dtype, but got ",
              self.dtype(), " and ", left.dtype());
}

Tensor add_dense_product(const char* name, In self, In left, In right, const Scalar& beta,
                         const Scalar& alpha) {
  check_addend(name, self, left, right);
  TORCH_CHECK(is_strided(self), name, ": expected a dense input, but it has the layout ",
              self.layout());
  return scale_and_add(product_with_dense(left, right), self, beta, alpha);
}

Tensor addmm(In self, In left, In right, const Scalar& beta, const Scalar& alpha) {
  check_product("addmm", left, right, 2);
  if (is_strided(left) || is_strided(right))
    return add_dense_product("addmm", self, left, right, beta, alpha);
  check_addend("addmm", self, left, right);
  const Tensor product = product_of_sparse(left, right);
  if (is_strided(self)) return scale_and_add(product.to_dense(), self, beta, alpha);
  TORCH_CHECK(self.sizes() == product.sizes(), "addmm: expected an input of size ", product.sizes(),
              ", but got ", self.sizes());
  const Tensor sum =
      is_zero(beta) ? product * alpha : at::add(as_coo(self) * beta, product, alpha).coalesce();
  if (!has_blocks(self.layout())) return sum.to_sparse(self.layout());
  return sum.to_sparse(self.layout(), at::sparse_csr::getBlockSize(self));
}

Tensor baddbmm(In self, In left, In right, const Scalar& beta, const Scalar& alpha) {
  check_product("baddbmm", left, right, 3);
  TORCH_CHECK(is_strided(left) || is_strided(right), "baddbmm: one of the factors must be dense");
  return add_dense_product("baddbmm", self, left, right, beta, alpha);
}

Tensor addmv(In self, In matrix, In vector, const Scalar& beta, const Scalar& alpha) {
  TORCH_CHECK(is_strided(self) && is_strided(vector), "addmv: only the matrix may be sparse");
  TORCH_CHECK(self.dim() <= 1 && matrix.dim() == 2 && vector.dim() == 1,
              "vector + matrix @ vector expected, got ", self.dim(), ", ", matrix.dim(), ", ",
              vector.dim());
  return sparse::addmm(self.unsqueeze(-1), matrix, vector.unsqueeze(1), beta, alpha).squeeze(1);
}

Tensor compressed_mv(In matrix, In vector) {
  return sparse::addmv(at::empty({}, vector.options().layout(at::kStrided)), matrix, vector, 0, 1);
}

// The result stores only the rows in which `left` has entries.
Tensor hspmm(In left, In right) {
  check_product("hspmm", left, right, 2);
  TORCH_CHECK(left.is_sparse() && is_strided(right), "hspmm: expected a COO and a dense matrix");
  MatrixEntries entries = MatrixEntries::of(left);
  const auto [rows, group] = group_entries(entries.rows.unsqueeze(0), left.sizes());
  entries.rows = group;
  return make_coo(rows, rounded_like(entries.times(right, rows.size(1)), right),
                  {left.size(0), right.size(1)}, /*coalesced=*/true);
}

Tensor& sspaddmm_out(In self, In left, In right, const Scalar& beta, const Scalar& alpha,
                     Tensor& out) {
  const Tensor product = sparse::hspmm(left, right);
  const std::vector<Tensor> grid =
      at::meshgrid({product._indices()[0], arange_on(right.size(1), right)}, "ij");
  Tensor sum =
      make_coo(at::stack(grid).flatten(1), flat(product._values() * alpha), product.sizes(),
               /*coalesced=*/true);
  // torch.smm passes its output, which has no shape yet, as the input.
  if (!self.is_same(out) || self.numel() > 0) sum = at::add(self * beta, sum);
  assign(out, sum);
  return out;
}

Tensor sampled_addmm(In self, In left, In right, const Scalar& beta, const Scalar& alpha) {
  TORCH_CHECK(self.layout() == at::kSparseCsr && is_strided(left) && is_strided(right),
              "sampled_addmm: expected a CSR input and dense factors, but got ", self.layout(),
              ", ", left.layout(), " and ", right.layout());
  check_product("sampled_addmm", left, right, std::max<int64_t>(left.dim(), 2));
  const at::DimVector sizes = ending_in(left.sizes(), {right.size(-1)});
  TORCH_CHECK(self.dtype() == left.dtype(),
              "sampled_addmm: expected operands of the same dtype, but got ", self.dtype(), " and ",
              left.dtype());
  TORCH_CHECK(self.dense_dim() == 0 && (self.sizes() == IntArrayRef(sizes) ||
                                        self.sizes() == IntArrayRef(sizes).slice(sizes.size() - 2)),
              "sampled_addmm: expected an input of size ", IntArrayRef(sizes), ", but got ",
              self.sizes());
  // One matrix of samples serves for a whole batch of factors.
  const auto batched = [&](In member) {
    std::vector<int64_t> shape(sizes.begin(), sizes.end() - 1);
    shape.back() = member.size(-1);
    return member.expand(shape).contiguous();
  };
  const Tensor pattern =
      at::_sparse_csr_tensor_unsafe(batched(self.crow_indices()), batched(self.col_indices()),
                                    batched(self.values()), sizes, self.options());
  const MatrixEntries entries = MatrixEntries::of(pattern);
  const Tensor samples = entries.sample_product(left.flatten(0, -2), right.mT().flatten(0, -2));
  return with_values(pattern, scale_and_add(samples, entries.values, beta, alpha));
}

}  // namespace

ATEN_KERNELS {
  const Keys both = {kCoo, kCompressed};
  define_for(both, "mm", mm);
  define_forms(both, "mm", {"mm.out"});
  define_for(both, "bmm", bmm);
  define_forms(both, "bmm", {"bmm.out"});
  define_for(both, "addmm", addmm);
  define_forms(both, "addmm", {"addmm.out", "addmm_"});
  define_for(both, "baddbmm", baddbmm);
  define_forms(both, "baddbmm", {"baddbmm.out", "baddbmm_"});
  define_for(both, "addmv", addmv);
  define_forms(both, "addmv", {"addmv.out", "addmv_"});
  define_for({kCompressed}, "mv", compressed_mv);

  define_for({kCoo}, "_sparse_sparse_matmul", mm);
  define_for({kCoo}, "hspmm", hspmm);
  define_forms({kCoo}, "hspmm", {"hspmm.out"});
  define_for({kCoo}, "sspaddmm.out", sspaddmm_out);
  define_for({kCompressed}, "sparse_sampled_addmm", sampled_addmm);
  define_forms({kCompressed}, "sparse_sampled_addmm", {"sparse_sampled_addmm.out"});
}

}  // namespace npu::sparse

namespace at::autocast {

// torch.sparse.mm and torch.sparse.addmm call addmm below autograd. If autocast cast the operands
// only there, the backward pass would mix them with a gradient of another dtype.
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  KERNEL_PRIVATEUSEONE(_sparse_addmm, lower_precision_fp)
}

}  // namespace at::autocast
