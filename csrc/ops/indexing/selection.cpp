// Operators whose output shape depends on the data. Each synchronizes with the device.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include "abi/aclnn/reduction.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;

// An output is allocated at its largest possible size. This frees the excess if there is much of
// it.
Tensor shrink_to_fit(In result) {
  return result.storage().nbytes() > 2 * result.nbytes() + 4096 ? result.clone() : result;
}

// Converts a column of flat indices to coordinates.
Tensor unravel_index(In flat_indices, IntArrayRef sizes) {
  std::vector<Tensor> columns(sizes.size());
  Tensor rest = flat_indices;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    const int64_t size = std::max<int64_t>(sizes[dim], 1);
    columns[dim] = rest.remainder(size);
    rest = rest.floor_divide(size);
  }
  return at::cat(columns, 1);
}

Tensor nonzero(In self) {
  if (self.dim() == 0) return empty_on(self, {self.is_nonzero() ? 1 : 0, 0}, at::kLong);
  if (self.dim() > aclnn::kMaxRank) return unravel_index(flat(self).nonzero(), self.sizes());
  const Tensor flat_indices = empty_on(self, {self.numel(), self.dim()}, at::kLong);
  launch<Launch::kResizing>(aclnn::Nonzero, self.is_complex() ? self != 0 : self, flat_indices);
  return shrink_to_fit(flat_indices);
}

Tensor masked_select(In self, In mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "masked_select: expected BoolTensor for mask");
  const auto sizes = at::infer_size_dimvector(self.sizes(), mask.sizes());
  const Tensor values = empty_on(self, {c10::multiply_integers(sizes)});
  if (try_launch<Launch::kResizing>(aclnn::MaskedSelect, self, mask, values))
    return shrink_to_fit(values);
  return flat(self.expand(sizes)).index_select(0, flat(flat(mask.expand(sizes)).nonzero()));
}

// The output's size is given, so this does not synchronize.
Tensor nonzero_static(In self, int64_t size, int64_t fill_value) {
  TORCH_CHECK(size >= 0, "nonzero_static: 'size' must be an non-negative integer");
  if (self.dim() == 0 || self.numel() == 0)
    return empty_on(self, {size, self.dim()}, at::kLong).fill_(fill_value);
  const Tensor flat_indices =
      at::searchsorted(flat(self != 0).cumsum(0), arange_on(size, self) + 1).unsqueeze(1);
  return unravel_index(flat_indices, self.sizes())
      .masked_fill_(flat_indices == self.numel(), fill_value);
}

// Allocates the unique values, the inverse indices and the counts at their largest possible sizes.
Triple unique_outputs(In self, std::optional<int64_t> dim, bool with_inverse, bool with_counts) {
  const int64_t max_count = dim ? self.size(*dim) : self.numel();
  const IntArrayRef inverse_sizes = dim ? IntArrayRef(max_count) : self.sizes();
  TORCH_CHECK(
      !dim || std::ranges::count(self.sizes(), 0) == (max_count == 0 ? 1 : 0),
      "There are 0 sized dimensions, and they aren't selected, so unique cannot be applied");
  return {empty_on(self, dim ? self.sizes() : IntArrayRef(max_count)),
          with_inverse ? empty_on(self, inverse_sizes, at::kLong) : empty_on(self, {0}, at::kLong),
          empty_on(self, {with_counts ? max_count : 0}, at::kLong)};
}

Triple requested_outputs(const Triple& outputs, bool with_inverse, bool with_counts) {
  const auto& [values, inverse, counts] = outputs;
  return {shrink_to_fit(values), with_inverse ? inverse : empty_on(inverse, {0}),
          with_counts ? shrink_to_fit(counts) : empty_on(counts, {0})};
}

// As in CUDA, the values are always sorted.
Triple unique(In self, bool /*sorted*/, bool with_inverse, bool with_counts) {
  const Triple outputs =
      unique_outputs(self, std::nullopt, with_inverse || with_counts, with_counts);
  const auto& [values, inverse, counts] = outputs;
  // The A2 and A3 count -0.0 apart from 0.0. Adding zero turns it into 0.0.
  launch<Launch::kResizing>(aclnn::Unique2, self.is_floating_point() ? self + 0.0 : self, true,
                            with_inverse, with_counts, values, inverse, counts);
  return requested_outputs(outputs, with_inverse, with_counts);
}

Triple unique_dim(In self, int64_t dim, bool /*sorted*/, bool with_inverse, bool with_counts) {
  const Triple outputs = unique_outputs(self, dim, true, true);
  const auto& [values, inverse, counts] = outputs;
  launch<Launch::kResizing>(aclnn::UniqueDim, self, true, with_inverse, wrap(dim, self), values,
                            inverse, counts);
  return requested_outputs(outputs, with_inverse, with_counts);
}

Triple unique_consecutive_kernel(In self, bool with_inverse, bool with_counts,
                                 std::optional<int64_t> dim) {
  constexpr int64_t kFlattened = 1000;
  if (dim && self.dim() == 0 && wrap(*dim, self) == 0) dim.reset();
  const Triple outputs = unique_outputs(self, dim, with_inverse, with_counts);
  const auto& [values, inverse, counts] = outputs;
  launch<Launch::kResizing>(aclnn::UniqueConsecutive, self, with_inverse, with_counts,
                            dim ? wrap(*dim, self) : kFlattened, values, inverse, counts);
  return requested_outputs(outputs, with_inverse, with_counts);
}

}  // namespace

ATEN_KERNELS {
  define("nonzero", nonzero);
  define("nonzero_static", nonzero_static);
  define("masked_select", masked_select);
  define(
      "masked_select.out", +[](In self, In mask, Tensor& out) -> Tensor& {
        for (In operand : {self, mask}) at::assert_no_overlap(out, operand);
        return copy_to_out(at::masked_select(self, mask), out);
      });
  define("_unique2", unique);
  define(
      "_unique", +[](In self, bool sorted, bool with_inverse) {
        auto [values, inverse, counts] = unique(self, sorted, with_inverse, false);
        return std::tuple(std::move(values), std::move(inverse));
      });
  define("unique_dim", unique_dim);
  define("unique_consecutive", unique_consecutive_kernel);
  define(
      "unique_dim_consecutive", +[](In self, int64_t dim, bool with_inverse, bool with_counts) {
        return unique_consecutive_kernel(self, with_inverse, with_counts, dim);
      });
}

}  // namespace npu
