// The sampling points that npu_roi_align and torchvision's roi_align share.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// The sampling points along one axis of each region. Both tensors are [regions, bins * samples].
struct Samples {
  Tensor positions, weights;
};

// `count` is the number of samples in each bin. If it is not positive, a bin gets one for each
// pixel that it spans, and the call synchronizes.
inline Samples samples_along(In start, In end, int64_t bins, int64_t count, const c10::SymInt& size,
                             bool aligned) {
  const Tensor bin = (aligned ? end - start : (end - start).clamp_min(1)).view({-1, 1, 1}) / bins;
  const Tensor counts = count > 0 ? at::full_like(bin, count) : bin.ceil().clamp_min(1);
  if (count <= 0) count = counts.numel() > 0 ? counts.max().item<int64_t>() : 1;
  const Tensor steps = at::arange(count, bin.options());
  const Tensor positions =
      start.view({-1, 1, 1}) +
      (at::arange(bins, bin.options()).unsqueeze(1) + (steps + 0.5) / counts) * bin;
  const Tensor used = (steps < counts) & (positions >= -1) & (positions <= Scalar(size));
  return {positions.clamp(0, Scalar(size - 1)).flatten(1), (used / counts).flatten(1)};
}

}  // namespace npu
