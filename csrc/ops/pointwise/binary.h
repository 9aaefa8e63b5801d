// Bodies for pointwise operators whose second operand may be a number.
#pragma once

#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/scalars.h"

namespace npu {

// As on the CPU, the number first becomes a value of the common dtype. CANN might promote to the
// number's dtype instead, and the launch might widen the tensor.
template <auto& kEntry>
struct WithNumber {
  template <class... Rest>
  void operator()(Iterator iterator, In self, const Scalar& other, const Rest&... rest) const {
    launch(kEntry, promoted(iterator, self), converted(other, iterator.common_dtype()), rest...);
  }
};

// With a second entry for the case that `other` is a number.
template <auto& kEntry, auto& kScalarEntry>
struct Binary {
  template <class... Rest>
  void operator()(Iterator iterator, In self, In other, const Rest&... rest) const {
    if (is_host_scalar(other)) {
      WithNumber<kScalarEntry>()(iterator, self, value_of(other), rest...);
    } else {
      launch(kEntry, promoted(iterator, self), promoted(iterator, other), rest...);
    }
  }
};

}  // namespace npu
