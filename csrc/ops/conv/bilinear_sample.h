// The bilinear sampling that deformable convolution and RoI align share.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// Bilinear samples of [N, C, H, W] at pixel coordinates of shape [N, rows, columns]; 0 outside.
inline Tensor sample(In image, In x, In y) {
  const auto unit = [](In place, const c10::SymInt& size) { return (2 * place + 1) / Scalar(size) - 1; };
  const auto grid = at::broadcast_tensors({unit(x, image.sym_size(3)), unit(y, image.sym_size(2))});
  return at::grid_sampler(image.to(x.scalar_type()), at::stack(grid, -1), /*interpolation_mode=*/0,
                          /*padding_mode=*/0, /*align_corners=*/false);
}

}  // namespace npu
