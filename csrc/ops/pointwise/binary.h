// Bodies for pointwise operators whose second operand may be a scalar.
#pragma once

#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/scalars.h"

namespace npu {

// As on the CPU, the scalar is first converted to the common dtype. Otherwise CANN might promote to
// the scalar's dtype, and the launch might widen the tensor.
template <auto& kEntry>
struct WithScalar {
  template <class... Rest>
  void operator()(Iterator iterator, In self, const Scalar& other, const Rest&... rest) const {
    launch(kEntry, promoted(iterator, self), converted(other, iterator.common_dtype()), rest...);
  }
};

// Uses kScalarEntry if `other` is a host scalar, and kEntry otherwise.
template <auto& kEntry, auto& kScalarEntry>
struct Binary {
  template <class... Rest>
  void operator()(Iterator iterator, In self, In other, const Rest&... rest) const {
    if (is_host_scalar(other)) {
      WithScalar<kScalarEntry>()(iterator, self, value_of(other), rest...);
    } else {
      launch(kEntry, promoted(iterator, self), promoted(iterator, other), rest...);
    }
  }
};

}  // namespace npu
