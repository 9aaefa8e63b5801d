// Sorting and order statistics.
#include <ATen/MemoryOverlap.h>
#include <ATen/native/ReduceOpsUtils.h>
#include "abi/aclnn/reduction.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/dimensions.h"
#include "csrc/ops/reduction/index_range.h"

namespace npu {
namespace {

using Pair = std::tuple<Tensor, Tensor>;

// CANN cannot sort float64, so we sort its bit patterns as integers that have the same order.
Tensor sort_keys(In self) {
  const Tensor bits = as_integers((self + 0.0).masked_fill_(self.isnan(), NAN));  // one 0, one NaN
  return at::where(bits < 0, bits ^ INT64_MAX, bits);
}

void sort(In self, std::optional<bool> stable, int64_t dim, bool descending, Out values,
          Out indices) {
  at::assert_no_partial_overlap(values, self);
  require_int32_positions(self, dim);
  if (self.scalar_type() != at::kDouble)
    return launch(aclnn::Sort, self, stable.value_or(false), wrap(dim, self), descending, values,
                  indices);
  indices.copy_(std::get<1>(sort_keys(self).sort(stable, dim, descending)));
  values.copy_(self.gather(dim, indices));
}

void topk(In self, int64_t k, int64_t dim, bool largest, bool sorted, Out values, Out indices) {
  require_int32_positions(self, dim);
  launch(aclnn::Topk, self, k, wrap(dim, self), largest, sorted, values, indices);
}

// Selects one element of each slice along `dim`. `native` tries CANN's entry. If that is refused,
// the slices are sorted, and `rank_of` returns the position to select in each.
template <class Native, class Rank>
Pair order_statistic(const char* name, In self, int64_t dim, bool keepdim, const Native& native,
                     const Rank& rank_of) {
  dim = wrap(dim, self);
  at::native::zero_numel_check_dims(self, dim, name);
  if (self.dim() == 0) return {self.clone(), at::zeros_like(self, at::kLong)};
  require_int32_positions(self, dim);
  const auto sizes = reduced_shape(self, dim, keepdim);
  const Tensor values = empty_on(self, sizes);
  const Tensor indices = empty_on(self, sizes, at::kLong);
  if (values.numel() == 0 || native(dim, values, indices)) return {values, indices};
  const auto [sorted, order] = self.movedim(dim, -1).sort(/*stable=*/std::optional(true), -1);
  const Tensor ranks = rank_of(sorted);
  return {sorted.gather(-1, ranks).reshape(sizes), order.gather(-1, ranks).reshape(sizes)};
}

Tensor same_rank(In sorted, int64_t rank) {
  return empty_on(sorted, ending_in(sorted.sizes(), 1), at::kLong).fill_(rank);
}

std::tuple<Tensor&, Tensor&> deliver_both(const Pair& found, Tensor& values, Tensor& indices) {
  return {copy_to_out(std::get<0>(found), values), copy_to_out(std::get<1>(found), indices)};
}

std::tuple<Tensor&, Tensor&> kthvalue(In self, int64_t k, int64_t dim, bool keepdim, Tensor& out,
                                      Tensor& out_indices) {
  at::native::zero_numel_check_dims(self, wrap(dim, self), "kthvalue()");
  TORCH_CHECK(k >= 1 && k <= (self.dim() > 0 ? self.size(dim) : 1),
              "kthvalue(): selected number k out of range for dimension ", dim);
  at::assert_no_overlap(self, out);
  const auto native = [&](int64_t axis, Out values, Out indices) {
    return try_launch(aclnn::Kthvalue, self, k, axis, keepdim, values, indices);
  };
  return deliver_both(order_statistic("kthvalue()", self, dim, keepdim, native,
                                      [&](In sorted) { return same_rank(sorted, k - 1); }),
                      out, out_indices);
}

template <auto& kEntry, bool kSkipsNan>
Pair median(In self, int64_t dim, bool keepdim) {
  const auto native = [&](int64_t axis, Out values, Out indices) {
    return try_launch(kEntry, self, axis, keepdim, values, indices);
  };
  return order_statistic("median()", self, dim, keepdim, native, [](In sorted) {
    const Tensor valid_count = (~sorted.isnan()).sum(-1, /*keepdim=*/true);  // NaN sorts last
    const Tensor middle = (valid_count - 1).clamp_min_(0).floor_divide_(2);
    return kSkipsNan ? middle : at::where(valid_count < sorted.size(-1), valid_count, middle);
  });
}

template <auto& kEntry, bool kSkipsNan>
void define_median(const std::string& name) {
  define(
      name + ".dim_values",
      +[](In self, int64_t dim, bool keepdim, Tensor& values, Tensor& indices) {
        return deliver_both(median<kEntry, kSkipsNan>(self, dim, keepdim), values, indices);
      });
  define(
      name, +[](In self) {
        if (self.numel() == 0)
          return on_device(NAN, at::kFloat, self.device().index()).to(self.scalar_type());
        return std::get<0>(median<kEntry, kSkipsNan>(flat(self), 0, false));
      });
}

// Selects the last element of the first longest run of equal values in the sorted slice.
Pair mode(In self, int64_t dim, bool keepdim) {
  return order_statistic(
      "mode()", self, dim, keepdim, [](int64_t, Out, Out) { return false; },
      [](In sorted) {
        const Tensor places = arange_on(sorted.size(-1), sorted);
        const Tensor starts = std::get<0>(((sorted != sorted.roll(1, -1)) * places).cummax(-1));
        return (places - starts).argmax(-1, /*keepdim=*/true);
      });
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_sort_stable, 2>({"sort.stable", "values_stable"},
                                                         Body<sort>());
  define_structured<at::meta::structured_topk, 2>({"topk", "values"}, Body<topk>());
  define("kthvalue.values", kthvalue);
  define_median<aclnn::MedianDim, false>("median");
  define_median<aclnn::NanMedianDim, true>("nanmedian");
  define("mode", mode);
  define(
      "mode.values", +[](In self, int64_t dim, bool keepdim, Tensor& values, Tensor& indices) {
        return deliver_both(self.mode(dim, keepdim), values, indices);
      });
}

}  // namespace npu
