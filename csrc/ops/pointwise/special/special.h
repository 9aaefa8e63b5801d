// Support for special functions, which CANN lacks. Their formulas run on the device in float64, so
// that cancellation does not degrade a float32 result.
#pragma once

#include <numbers>

#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/dimensions.h"

#define SPECIAL(name, ...) \
  define_structured<at::meta::structured_##name>(#name, InFloat64<__VA_ARGS__>())

namespace npu {

using std::numbers::pi;

template <auto kFunction>
struct InFloat64 {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    TORCH_CHECK_NOT_IMPLEMENTED(!c10::isComplexType(iterator.common_dtype()),
                                "This operator is not implemented for ", iterator.common_dtype());
    Formula<kFunction>::in(at::kDouble, iterator, arguments...);
  }
};

// Evaluates 1 + r(1) x (1 + r(2) x (1 + ...)), where r(k) is the ratio of consecutive coefficients.
template <class Ratio>
Tensor series(In x, int terms, const Ratio& ratio) {
  Tensor sum = at::ones_like(x);
  for (int k = terms; k > 0; --k) sum.mul_(x).mul_(ratio(k)).add_(1);
  return sum;
}

}  // namespace npu
