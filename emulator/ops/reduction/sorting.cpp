// Sorting, selection, searching and counting.
#include "abi/aclnn/reduction.h"

#include "emulator/opapi/kernel.h"
#include "emulator/ops/reduction/indices.h"

namespace emu {
namespace {

// Stores an output whose shape depends on data. The caller allocated the largest size possible.
void store_resized(Out out, In value) {
  TORCH_CHECK(value.numel() <= out.numel(), "out has no room for a result of shape ",
              value.sizes());
  out.resize_(value.sizes()).copy_(value);
}

// The inverse and the counts are left alone if the caller passed empty tensors for them.
void store_unique(Out values, Out inverse, Out counts,
                  const std::tuple<Tensor, Tensor, Tensor>& found) {
  const auto& [distinct, found_inverse, found_counts] = found;
  store_resized(values, distinct);
  if (inverse.numel() > 0 && found_inverse.numel() > 0) store_resized(inverse, found_inverse);
  if (counts.defined() && counts.numel() > 0 && found_counts.numel() > 0)
    store_resized(counts, found_counts);
}

// The A2 and A3 count 0.0 and -0.0 as two values.
std::tuple<Tensor, Tensor, Tensor> find_unique(In self, bool with_inverse, bool with_counts) {
  const bool tells_zeros_apart = chip_family() == Family::kA2 || chip_family() == Family::kA3;
  if (!tells_zeros_apart || !self.is_floating_point())
    return at::_unique2(self, /*sorted=*/true, with_inverse, with_counts);
  constexpr double kNegativeZero = -std::numeric_limits<double>::denorm_min();
  const Tensor keys = self.to(at::kDouble).masked_fill((self == 0) & self.signbit(), kNegativeZero);
  auto found = at::_unique2(keys, /*sorted=*/true, with_inverse, with_counts);
  std::get<0>(found).masked_fill_(std::get<0>(found) == kNegativeZero, -0.0);
  return found;
}

void unique_consecutive_kernel(In self, bool with_inverse, bool with_counts, int64_t dim,
                               Out values, Out inverse, Out counts) {
  constexpr int64_t kFlattened = 1000;
  const bool flattens = dim == kFlattened;
  if (!self.is_complex()) {
    return store_unique(values, inverse, counts,
                        at::unique_consecutive(self, with_inverse, with_counts,
                                               flattens ? std::nullopt : std::optional(dim)));
  }
  const auto [pairs, positions, lengths] =
      at::unique_consecutive(at::view_as_real(flattens ? self.flatten() : self), true, true,
                             flattens ? 0 : at::maybe_wrap_dim(dim, self.dim()));
  store_unique(values, inverse, counts,
               {at::view_as_complex(pairs.contiguous()),
                flattens ? positions.view(self.sizes()) : positions, lengths});
}

// Converts a scalar as CANN does, without checking that the dtype can hold it.
Tensor cast_scalar(const Scalar& value, ScalarType dtype) {
  return at::scalar_tensor(value, value.type()).to(dtype);
}

// The bounds are converted to the input's dtype. If they are equal, or for floats closer than 1e-6,
// the chips other than the 310P take them from the data.
void histc_kernel(In self, int64_t bins, const Scalar& min, const Scalar& max, Out out) {
  if (self.numel() == 0) return void(out.zero_());
  const ScalarType wide = self.is_floating_point() ? at::kFloat : at::kLong;
  const Tensor width = cast_scalar(max, wide) - cast_scalar(min, wide);
  const bool from_data = chip_family() != Family::k310P && !(width.item<double>() >= 1e-6);
  Tensor low = (from_data ? self.min() : cast_scalar(min, self.scalar_type())).to(wide);
  Tensor high = (from_data ? self.max() : cast_scalar(max, self.scalar_type())).to(wide);
  if (low.equal(high)) std::tie(low, high) = std::pair(low - 1, high + 1);
  const Tensor values = self.to(wide);
  const Tensor offsets = values.masked_select((values >= low) & (values <= high)) - low;
  const Tensor positions = (offsets * bins).div_(high - low, "trunc").to(at::kLong);
  store(out, at::bincount(positions.clamp_(0, bins - 1), {}, bins));
}

void search_sorted_kernel(In sequence, In self, bool as_int32, bool right, In sorter, Out out) {
  if (sequence.numel() == 0) return void(out.zero_());
  const ScalarType dtype = c10::promoteTypes(sequence.scalar_type(), self.scalar_type());
  store_reduced(out, at::searchsorted(sequence.to(dtype).contiguous(), self.to(dtype).contiguous(),
                                      as_int32, right, std::nullopt,
                                      if_defined(sorter.defined() ? sorter.contiguous() : sorter)));
}

// ATen cannot test uint16, uint32 or uint64 for zero.
Tensor find_nonzero(In self) {
  return at::cpu::nonzero(c10::isBarebonesUnsignedType(self.scalar_type()) ? self.to(at::kBool)
                                                                           : self);
}

// The median of no values is NaN, or the least value of int32 and int64, or 0.
void store_median(In self, Out out, Tensor (*median)(In)) {
  if (self.numel() > 0) return store_reduced(out, median(self));
  if (self.is_floating_point()) return void(out.fill_(NAN));
  out.fill_(self.itemsize() == 8 ? INT64_MIN : self.itemsize() == 4 ? INT32_MIN : 0);
}

void store_selected(In self, Out values, Out indices, const std::tuple<Tensor, Tensor>& found) {
  store_reduced(values, from_comparable(std::get<0>(found), self.scalar_type()));
  store_reduced(indices, through_int32_before_950(std::get<1>(found), self));
}

}  // namespace

KERNEL(Sort, [](In self, bool stable, int64_t dim, bool descending, Out values, Out indices) {
  store_selected(self, values, indices, at::cpu::sort(comparable(self), stable, dim, descending));
});
KERNEL(Topk, [](In self, int64_t k, int64_t dim, bool largest, bool sorted, Out values,
                Out indices) {
  store_selected(self, values, indices, at::cpu::topk(comparable(self), k, dim, largest, sorted));
});
// CANN selects from a stable sort, which decides the index among equal values.
KERNEL(Kthvalue, [](In self, int64_t k, int64_t dim, bool keep, Out values, Out indices) {
  const auto [sorted, order] = at::cpu::sort(at::atleast_1d(comparable(self)), true, dim, false);
  const auto pick = [&](In all) {
    return keep ? all.narrow(dim, k - 1, 1) : all.select(dim, k - 1);
  };
  store_selected(self, values, indices, {pick(sorted), pick(order)});
});
KERNEL(Median, [](In self, Out out) { store_median(self, out, at::median); });
KERNEL(NanMedian, [](In self, Out out) { store_median(self, out, at::nanmedian); });
// ATen's median treats a stride of 0 along `dim` as 1 and reads the wrong elements, so the input is
// made contiguous.
KERNEL(MedianDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store_selected(self, values, indices, at::median(self.contiguous(), dim, keep));
});
KERNEL(NanMedianDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store_selected(self, values, indices, at::nanmedian(self.contiguous(), dim, keep));
});

KERNEL(Nonzero, [](In self, Out out) { store_resized(out, find_nonzero(self)); });
KERNEL(NonzeroV2, [](In self, Out out) { store_resized(out, find_nonzero(self).t()); });
KERNEL(MaskedSelect, [](In self, In mask, Out out) {
  const Tensor selected = at::cpu::masked_select(comparable(self), mask.to(at::kBool));
  store_resized(out, from_comparable(selected, self.scalar_type()));
});

KERNEL(Unique, [](In self, bool /*sorted*/, bool with_inverse, Out values, Out inverse) {
  Tensor no_counts;
  store_unique(values, inverse, no_counts, find_unique(self, with_inverse, false));
});
KERNEL(Unique2, [](In self, bool /*sorted*/, bool with_inverse, bool with_counts, Out values,
                   Out inverse, Out counts) {
  store_unique(values, inverse, counts,
               find_unique(self, with_inverse || with_counts, with_counts));
});
KERNEL(UniqueDim, [](In self, bool sorted, bool with_inverse, int64_t dim, Out values, Out inverse,
                     Out counts) {
  store_unique(values, inverse, counts, at::unique_dim(self, dim, sorted, with_inverse, true));
});
KERNEL(UniqueConsecutive, unique_consecutive_kernel);

KERNEL(Histc, histc_kernel);
// The output's length is the number of bins. Without weights, the 950 counts in float32.
KERNEL(Bincount, [](In self, In weights, int64_t /*min_length*/, Out out) {
  if (self.numel() == 0) return void(out.zero_());
  const Tensor totals = at::bincount(self.to(at::kInt), if_defined(weights), out.numel());
  if (!weights.defined() && chip_family() == Family::k950) totals.clamp_max_(1 << 24);
  store(out, totals.narrow(0, 0, out.numel()));
});

KERNEL(SearchSorted, search_sorted_kernel);
// The scalar is converted to float32, and then to the sequence's dtype.
KERNEL(SearchSorteds,
       [](In sequence, const Scalar& value, bool as_int32, bool right, In sorter, Out out) {
         const Tensor needle = cast_scalar(value, at::kFloat).to(sequence.scalar_type());
         search_sorted_kernel(sequence, needle, as_int32, right, sorter, out);
       });
KERNEL(Bucketize, [](In self, In boundaries, bool as_int32, bool right, Out out) {
  store(out, at::bucketize(self.contiguous(), boundaries.contiguous(), as_int32, right));
});
// From ten candidates on, the scalar's own dtype takes part in the promotion.
KERNEL(IsInScalarTensor,
       [](const Scalar& element, In candidates, bool /*distinct*/, bool invert, Out out) {
         const bool promotes = candidates.numel() >= 10 ||
                               (element.isFloatingPoint() && !candidates.is_floating_point());
         const ScalarType own = candidates.scalar_type();
         const ScalarType dtype = promotes ? c10::promoteTypes(own, element.type()) : own;
         const Tensor found = (candidates.to(dtype) == cast_scalar(element, dtype)).any();
         store(out, invert ? ~found : found);
       });
KERNEL(IsInTensorScalar,
       [](In elements, const Scalar& candidate, bool /*distinct*/, bool invert, Out out) {
         ScalarType dtype = elements.scalar_type();
         if (candidate.isFloatingPoint() && !elements.is_floating_point())
           dtype = chip_family() == Family::k950 ? at::kFloat : at::kDouble;
         const Tensor found = elements.to(dtype) == cast_scalar(candidate, dtype);
         store(out, invert ? ~found : found);
       });

}  // namespace emu
