// Interpolation composed from gathers, for calls that CANN refuses or would get wrong.
#pragma once

#include <optional>

#include "csrc/launch/tensors.h"

namespace npu {

enum class Filter : uint8_t { kNearest, kNearestExact, kLinear, kCubic, kLinearAA, kCubicAA };

constexpr bool is_nearest(Filter filter) { return filter <= Filter::kNearestExact; }

// An interpolation over the last dimensions of a tensor.
struct Interpolation {
  Tensor forward(In self) const;
  Tensor backward(In grad) const;

  Filter filter;
  IntArrayRef plane, size;  // before and after
  bool align_corners = false;
  c10::SmallVector<std::optional<double>, 3> scales;
};

}  // namespace npu
