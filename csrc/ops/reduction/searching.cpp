// Searching and counting: searchsorted, bucketize, isin, histc, bincount and repeat_interleave.
#include "abi/aclnn/reduction.h"

#include <ATen/ScalarOps.h>
#include <ATen/native/BucketizationUtils.h>

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

// CANN converts the bounds to the dtype of the values, and finds the bin in that dtype or in int32.
// It ignores float bounds that are closer than 1e-6. Returns false if it cannot count exactly.
bool try_native_histc(In self, double first, double last, Out counts) {
  const bool has_floats = self.is_floating_point();
  const int64_t bins = counts.numel();
  const double largest = std::max(std::abs(first), std::abs(last)) * static_cast<double>(bins);
  const bool is_exact =
      has_floats ? static_cast<float>(last) - static_cast<float>(first) > 2e-6F
                 : first == std::floor(first) && last == std::floor(last) && largest < 0x1p53;
  const ScalarType dtype = has_floats ? accumulation_type(self) : at::kLong;
  return is_exact && try_launch<Launch::kExactly>(aclnn::Histc, as_dtype(self, dtype), bins,
                                                  Scalar(first), Scalar(last), counts);
}

Tensor histc(In self, int64_t bins, const Scalar& low, const Scalar& high) {
  TORCH_CHECK(bins > 0, "torch.histc: bins must be > 0");
  TORCH_CHECK(low.toDouble() <= high.toDouble(), "torch.histc: max must be larger than min");
  if (self.numel() == 0) return empty_on(self, {bins}).zero_();
  const bool from_data = low.toDouble() == high.toDouble();
  double first = (from_data ? self.min().item() : low).toDouble();
  double last = (from_data ? self.max().item() : high).toDouble();
  TORCH_CHECK(std::isfinite(last - first), "torch.histc: range of [", first, ", ", last,
              "] is not finite");
  const bool has_floats = self.is_floating_point();
  if (first == last) {
    // The range is widened by 1 on each side, or by more where rounding would lose that.
    const double epsilon = accumulation_type(self) == at::kFloat ? 0x1p-23 : 0x1p-52;
    const double margin = std::max(1.0, std::abs(first) * epsilon);
    std::tie(first, last) = std::pair(first - margin, last + margin);
  }
  const Tensor counts = empty_on(self, {bins}, has_floats ? accumulation_type(self) : at::kLong);
  if (!try_native_histc(self, first, last, counts)) {
    const Tensor values = flat(self).to(has_floats ? accumulation_type(self) : at::kDouble);
    const Tensor inside = (values >= first) & (values <= last);
    const Tensor positions = ((values - first) * bins / (last - first)).masked_fill_(~inside, 0);
    counts.zero_().scatter_add_(0, positions.to(at::kLong).clamp_max_(bins - 1),
                                inside.to(counts.scalar_type()));
  }
  return counts.to(self.scalar_type());
}

Tensor bincount(In self, MaybeIn weights, int64_t minlength) {
  TORCH_CHECK(minlength >= 0, "minlength should be >= 0");
  TORCH_CHECK(self.dim() == 1 && c10::isIntegralType(self.scalar_type(), false) &&
                  (self.numel() == 0 || self.min().item<int64_t>() >= 0),
              "bincount only supports 1-d non-negative integral inputs.");
  TORCH_CHECK(!is_given(weights) || weights->sizes() == self.sizes(),
              "weights should be 1-d and have the same length as input");
  if (self.numel() == 0) return self.new_zeros({minlength}, at::kLong);
  const int64_t bins = std::max(minlength, self.max().item<int64_t>() + 1);
  const Tensor amounts =
      !is_given(weights)
          ? at::ones_like(self, at::kLong)
          : weights->to(weights->scalar_type() == at::kFloat ? at::kFloat : at::kDouble);
  return amounts.new_zeros({bins}).scatter_add_(0, self.to(at::kLong), amounts);
}

Tensor search_sorted(In sequence, In self, bool as_int32, bool right,
                     std::optional<std::string_view> side, MaybeIn sorter) {
  Tensor positions = empty_on(self, self.sizes(), as_int32 ? at::kInt : at::kLong);
  at::native::searchsorted_pre_check(sequence, self, positions, as_int32, right, side,
                                     sorter.value_or(Tensor()));
  if (sequence.numel() == 0) return positions.zero_();
  const ScalarType dtype = at::result_type(sequence, self);
  launch(aclnn::SearchSorted, as_dtype(sequence, dtype), as_dtype(self, dtype), as_int32,
         side ? side == "right" : right, sorter, positions);
  return positions;
}

Tensor repeat_indices(In repeats, std::optional<int64_t> total) {
  TORCH_CHECK(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat");
  TORCH_CHECK(repeats.scalar_type() == at::kLong || repeats.scalar_type() == at::kInt,
              "repeats has to be Long or Int tensor");
  if (repeats.numel() == 0) return empty_as(repeats);
  const Tensor ends = repeats.cumsum(0);
  if (total) {
    TORCH_CHECK(*total >= 0, "repeat_interleave: output_size can not be negative");
    assert_all((repeats >= 0) & (ends[-1] == *total),
               c10::str("repeat_interleave: repeats can not be negative, and must add up to "
                        "output_size, which is ",
                        *total));
  } else {
    TORCH_CHECK(repeats.min().item<int64_t>() >= 0, "repeats can not be negative");
    total = ends[-1].item<int64_t>();
  }
  // Leaving out the last end keeps the result a valid index even if `total` is wrong.
  if (repeats.numel() == 1) return repeats.new_zeros({*total});
  return at::searchsorted(ends.slice(0, 0, -1), at::arange(*total, ends.options()),
                          repeats.scalar_type() == at::kInt, /*right=*/true);
}

void is_in(In elements, In candidates, bool /*assume_unique*/, bool invert, Out out) {
  const int64_t step = items_per_chunk(elements.numel());
  const Tensor column = elements.reshape({-1, 1});
  Tensor found;
  for (In chunk : candidates.reshape({-1}).split(step)) {
    const Tensor among = (column == chunk).any(1);
    found = found.defined() ? found.logical_or_(among) : among;
  }
  out.copy_((invert ? found.logical_not_() : found).view(out.sizes()));
}

template <class Value>
Tensor bucketize(const Value& self, In boundaries, bool as_int32, bool right) {
  TORCH_CHECK(boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim(",
              boundaries.dim(), ")");
  return at::searchsorted(boundaries, self, as_int32, right);
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_isin_Tensor_Tensor>("isin.Tensor_Tensor", Body<is_in>());
  define_structured<meta::structured_isin_Tensor_Scalar>(
      "isin.Tensor_Scalar", [](In elements, const Scalar& candidate, bool, bool invert, Out out) {
        out.copy_(invert ? elements != candidate : elements == candidate);
      });

  define("histc", histc);
  define("bincount", bincount);
  define("searchsorted.Tensor", search_sorted);
  define(
      "searchsorted.Scalar", +[](In sequence, const Scalar& value, bool as_int32, bool right,
                                 std::optional<std::string_view> side, MaybeIn sorter) {
        // As on the CPU, a scalar that the dtype cannot hold is cast.
        const Tensor needle = empty_on(sequence, {}, at::result_type(sequence, value))
                                  .fill_(c10::scalar_to_tensor(value));
        return search_sorted(sequence, needle, as_int32, right, side, sorter);
      });
  define("repeat_interleave.Tensor", repeat_indices);

  define("bucketize.Tensor", bucketize<Tensor>);
  define("bucketize.Scalar", bucketize<Scalar>);
  define_structured<meta::structured_isin_Scalar_Tensor>(
      "isin.Scalar_Tensor", [](const Scalar& element, In candidates, bool, bool invert, Out out) {
        const Tensor found = (candidates == element).any();
        out.copy_(invert ? ~found : found);
      });
}

}  // namespace npu
