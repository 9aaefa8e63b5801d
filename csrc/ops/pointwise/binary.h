// Bodies for pointwise operators whose second operand may be a scalar.
#pragma once

#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/scalars.h"

namespace npu {

// CANN chooses a cheaper kernel if a scalar is 1 or 2, but tests only its real part, as a float32.
// Returns whether that test takes the scalar for `number` although it is something else. The test
// of alpha lets NaN pass as well.
inline bool is_mistaken_for(int number, const Scalar& scalar) {
  if (scalar.isIntegral(/*includeBool=*/true) || scalar.equal(number)) return false;
  const auto real = static_cast<float>(scalar.toComplexDouble().real());
  return real == static_cast<float>(number) || std::isnan(real);
}

// As on the CPU, the scalar is first converted to the common dtype. Otherwise CANN might promote to
// the scalar's dtype, and the launch might widen the tensor.
template <auto& kEntry>
struct WithScalar {
  template <class... Rest>
  void operator()(Iterator iterator, In self, const Scalar& other, const Rest&... rest) const {
    launch_elementwise(kEntry, promoted(iterator, self), converted(other, iterator.common_dtype()),
                       rest...);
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
      launch_elementwise(kEntry, promoted(iterator, self), promoted(iterator, other), rest...);
    }
  }
};

}  // namespace npu
