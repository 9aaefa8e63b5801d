// Sums and softmax over the entries of sparse tensors.
#include "csrc/ops/sparse/sparse_kernels.h"
#include "csrc/ops/sparse/sparse_tensors.h"

namespace npu::sparse {
namespace {

// Returns a copy of the indices in which the coordinates along `dims` are zero.
Tensor collapse_indices(In indices, IntArrayRef dims) {
  Tensor collapsed = indices.clone();
  for (const int64_t dim : dims) collapsed[dim].zero_();
  return collapsed;
}

Tensor csr_sum(In self, IntArrayRef named, bool keep, std::optional<ScalarType> dtype) {
  TORCH_CHECK(self.layout() == at::kSparseCsr && self.dim() == 2,
              "sum over dimensions needs a COO tensor or a 2-D CSR tensor, but got a ", self.dim(),
              "-D tensor of layout ", self.layout());
  TORCH_CHECK(keep, "reduction operations on CSR tensors with keepdim=False is unsupported");
  const at::DimVector dims = reduced_dims(self, named);
  const Tensor coo = as_coo(self);
  Tensor values = coo._values().to(dtype.value_or(self.scalar_type()));
  if (at::isIntegralType(values.scalar_type(), /*includeBool=*/true)) values = values.to(at::kLong);
  const Tensor sums = make_coo(collapse_indices(coo._indices(), dims), values,
                               reduced_shape(self, dims, keep), /*coalesced=*/false);
  return from_stored_entries(sums.coalesce(), sums.sizes(), at::kSparseCsr,
                             at::sparse_csr::getIndexDtype(self));
}

// Gives each entry of `self` the gradient of the sum to which it contributed.
Tensor sum_backward(In grad, In self, IntArrayRef named) {
  const Tensor input = self.coalesce();
  const auto is_summed = at::dim_list_to_bitset(named, input.dim());
  const Tensor indices = input._indices();
  std::vector<Tensor> kept{indices.slice(0, 0, 0)};
  for (int64_t dim = 0; dim < input.sparse_dim(); ++dim) {
    if (!is_summed[dim]) kept.push_back(indices.narrow(0, dim, 1));
  }
  Tensor values = values_at(grad, at::cat(kept));
  for (int64_t dim = input.sparse_dim(); dim < input.dim(); ++dim) {
    if (is_summed[dim]) values = values.unsqueeze(dim - input.sparse_dim() + 1);
  }
  return with_values(input, values.expand_as(input._values()).contiguous());
}

// Reduces the values of a coalesced tensor along one of its dimensions, leaving out the elements
// that are not stored. Each result broadcasts against the values.
class Lanes {
 public:
  Lanes(In coalesced, int64_t dim) {
    if (dim >= coalesced.sparse_dim()) {
      value_dim_ = dim - coalesced.sparse_dim() + 1;
      return;
    }
    const Groups groups =
        group_entries(collapse_indices(coalesced._indices(), dim), coalesced.sizes());
    lane_of_entry_ = groups.of_entry;
    sizes_ = coalesced._values().sizes();
    sizes_[0] = groups.indices.size(1);
  }

  Tensor sum(In values) const {
    if (value_dim_) return values.sum(*value_dim_, /*keepdim=*/true);
    return values.new_zeros(sizes_)
        .index_add_(0, lane_of_entry_, values)
        .index_select(0, lane_of_entry_);
  }

  Tensor max(In values) const {
    if (value_dim_) return values.amax(*value_dim_, /*keepdim=*/true);
    return values.new_zeros(sizes_)
        .scatter_reduce_(0, along(lane_of_entry_, 0, values).expand_as(values), values, "amax",
                         /*include_self=*/false)
        .index_select(0, lane_of_entry_);
  }

 private:
  std::optional<int64_t> value_dim_;  // set for a dense dimension
  Tensor lane_of_entry_;
  at::DimVector sizes_;
};

template <bool kLog>
Tensor softmax(In self, int64_t dim, bool half_to_float) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "softmax is not implemented for ",
                              self.scalar_type());
  dim = wrap(dim, self);
  const Tensor input = self.coalesce();
  Tensor values = input._values().to(accumulation_type(input), /*non_blocking=*/false,
                                     /*copy=*/true);
  if (values.numel() > 0) {
    const Lanes lanes(input, dim);
    values.sub_(lanes.max(values));
    const Tensor powers = values.exp();
    const Tensor sums = lanes.sum(powers);
    values = kLog ? values - sums.log() : powers / sums;
  }
  return with_values(input, half_to_float ? values : values.to(self.scalar_type()));
}

template <bool kLog>
Tensor softmax_backward(In grad_output, In result, int64_t dim, In self) {
  const Tensor output = result.coalesce();
  const ScalarType dtype = accumulation_type(output);
  const Tensor values = output._values().to(dtype);
  Tensor grad = values_at(grad_output, output._indices()).to(dtype);
  if (values.numel() > 0) {
    const Lanes lanes(output, wrap(dim, output));
    grad =
        kLog ? grad - values.exp() * lanes.sum(grad) : values * (grad - lanes.sum(values * grad));
  }
  return with_values(output, grad.to(self.scalar_type()));
}

}  // namespace

ATEN_KERNELS {
  define_for({kCompressed}, "_sparse_csr_sum.dim_dtype", csr_sum);
  define_for({kCoo}, "_sparse_sum_backward", sum_backward);
  define_for({kCoo}, "_sparse_softmax", softmax<false>);
  define_for({kCoo}, "_sparse_log_softmax", softmax<true>);
  define_for({kCoo}, "_sparse_softmax_backward_data", softmax_backward<false>);
  define_for({kCoo}, "_sparse_log_softmax_backward_data", softmax_backward<true>);
}

}  // namespace npu::sparse
