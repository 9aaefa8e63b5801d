// The bilinear sampling that deformable convolution and RoI align share.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// Samples an image [N, C, H, W] at pixel coordinates of the shape [N, rows, columns]. Points
// outside the image give 0.
inline Tensor bilinear_sample(In image, In x, In y) {
  const auto normalized = [](In coordinate, const c10::SymInt& size) {
    return (2 * coordinate + 1) / Scalar(size) - 1;
  };
  const auto grid =
      at::broadcast_tensors({normalized(x, image.sym_size(3)), normalized(y, image.sym_size(2))});
  return at::grid_sampler(image.to(x.scalar_type()), at::stack(grid, -1), /*interpolation_mode=*/0,
                          /*padding_mode=*/0, /*align_corners=*/false);
}

}  // namespace npu
