// Sorting, selection, searching and counting.
#include "abi/aclnn/reduction.h"

#include "emulator/opapi/kernel.h"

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

}  // namespace

KERNEL(Sort, [](In self, bool stable, int64_t dim, bool descending, Out values, Out indices) {
  const auto [sorted, order] = at::cpu::sort(self, stable, dim, descending);
  store(values, sorted);
  store(indices, order);
});
KERNEL(Topk,
       [](In self, int64_t k, int64_t dim, bool largest, bool sorted, Out values, Out indices) {
         at::cpu::topk_out(values, indices, self, k, dim, largest, sorted);
       });
KERNEL(Histc, [](In self, int64_t bins, const Scalar& low, const Scalar& high, Out out) {
  store(out, at::histc(self.is_floating_point() ? widened(self) : self.to(at::kDouble), bins, low,
                       high));
});
KERNEL(SearchSorted, [](In sequence, In self, bool as_int32, bool right, In sorter, Out out) {
  store(out, at::searchsorted(sequence.contiguous(), self.contiguous(), as_int32, right,
                              std::nullopt, if_defined(sorter)));
});
KERNEL(Nonzero, [](In self, Out out) { store_resized(out, at::cpu::nonzero(self)); });
KERNEL(MaskedSelect, [](In self, In mask, Out out) {
  store_resized(out, at::cpu::masked_select(self, mask.to(at::kBool)));
});

KERNEL(NonzeroV2, [](In self, Out out) { store_resized(out, at::cpu::nonzero(self).t()); });

KERNEL(Kthvalue, [](In self, int64_t k, int64_t dim, bool keep, Out values, Out indices) {
  store(values, indices, at::kthvalue(self, k, dim, keep));
});
KERNEL(Median, [](In self, Out out) { store_reduced(out, at::median(self)); });
KERNEL(NanMedian, [](In self, Out out) { store_reduced(out, at::nanmedian(self)); });
// ATen's median treats a stride of 0 along `dim` as 1 and reads the wrong elements, so the input is
// made contiguous.
KERNEL(MedianDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store(values, indices, at::median(self.contiguous(), dim, keep));
});
KERNEL(NanMedianDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store(values, indices, at::nanmedian(self.contiguous(), dim, keep));
});

KERNEL(Unique, [](In self, bool sorted, bool with_inverse, Out values, Out inverse) {
  Tensor no_counts;
  store_unique(values, inverse, no_counts, at::_unique2(self, sorted, with_inverse));
});
KERNEL(Unique2, [](In self, bool sorted, bool with_inverse, bool with_counts, Out values,
                   Out inverse, Out counts) {
  store_unique(values, inverse, counts,
               at::_unique2(self, sorted, with_inverse || with_counts, with_counts));
});
KERNEL(UniqueDim, [](In self, bool sorted, bool with_inverse, int64_t dim, Out values, Out inverse,
                     Out counts) {
  store_unique(values, inverse, counts, at::unique_dim(self, dim, sorted, with_inverse, true));
});
KERNEL(UniqueConsecutive, [](In self, bool with_inverse, bool with_counts, int64_t dim, Out values,
                             Out inverse, Out counts) {
  constexpr int64_t kFlattened = 1000;
  store_unique(values, inverse, counts,
               at::unique_consecutive(self, with_inverse, with_counts,
                                      dim == kFlattened ? std::nullopt : std::optional(dim)));
});

KERNEL(Bincount, [](In self, In weights, int64_t min_length, Out out) {
  store(out, at::bincount(self, if_defined(weights), min_length));
});
KERNEL(Bucketize, [](In self, In boundaries, bool as_int32, bool right, Out out) {
  store(out, at::bucketize(self.contiguous(), boundaries.contiguous(), as_int32, right));
});
KERNEL(SearchSorteds,
       [](In sequence, const Scalar& value, bool as_int32, bool right, In sorter, Out out) {
         store_reduced(out, at::searchsorted(sequence.contiguous(), value, as_int32, right,
                                             std::nullopt, if_defined(sorter)));
       });
KERNEL(IsInScalarTensor,
       [](const Scalar& element, In candidates, bool distinct, bool invert, Out out) {
         store_reduced(out, at::isin(element, candidates, distinct, invert));
       });
KERNEL(IsInTensorScalar,
       [](In elements, const Scalar& candidate, bool distinct, bool invert, Out out) {
         store(out, at::isin(elements, candidate, distinct, invert));
       });

}  // namespace emu
