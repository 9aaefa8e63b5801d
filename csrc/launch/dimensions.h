// Helpers for dimensions and shapes.
#pragma once

#include <ATen/WrapDimUtilsMulti.h>

#include "csrc/launch/tensors.h"

namespace npu {

inline int64_t wrap(int64_t dim, In self) { return at::maybe_wrap_dim(dim, self.dim()); }

inline Tensor flat(In tensor) { return tensor.reshape({-1}); }

// Returns the sizes with their last entries replaced by `last`.
inline at::DimVector ending_in(IntArrayRef sizes, IntArrayRef last) {
  at::DimVector changed(sizes);
  std::ranges::copy(last, changed.end() - last.size());
  return changed;
}

// Reshapes a vector so that it lies along one dimension of `model` and broadcasts over the others.
inline Tensor along(In vector, int64_t dim, In model) {
  at::DimVector sizes(model.dim(), 1);
  sizes[dim] = vector.numel();
  return vector.reshape(sizes);
}

// How many items of that size a composite operator processes in one chunk, to bound its memory.
inline int64_t items_per_chunk(int64_t elements_each) {
  return std::max<int64_t>(1, (int64_t{1} << 24) / std::max<int64_t>(elements_each, 1));
}

// Returns the int64 values 0 to count - 1 on the device of `model`.
inline Tensor arange_on(int64_t count, In model) {
  return at::arange(count, model.options().dtype(at::kLong));
}

// Returns the dimensions to reduce, wrapped and sorted, or all of them if none is given. Throws for
// one that is out of range or repeated.
inline at::DimVector reduced_dims(In self, at::OptionalIntArrayRef named) {
  const bool all = !named || named->empty();
  const auto chosen = at::dim_list_to_bitset(all ? std::nullopt : named, self.dim());
  at::DimVector dims;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (all || chosen[dim]) dims.push_back(dim);
  }
  return dims;
}

inline at::DimVector reduced_shape(In self, IntArrayRef dims, bool keep) {
  at::DimVector sizes;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    const bool reduced = std::ranges::find(dims, dim) != dims.end();
    if (!reduced || keep) sizes.push_back(reduced ? 1 : self.size(dim));
  }
  return sizes;
}

}  // namespace npu
