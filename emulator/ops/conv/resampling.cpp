// Upsampling, grid sampling and their gradients.
#include "abi/aclnn/conv.h"

#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

// A scale that is not positive means that it is computed from the sizes.
std::optional<double> optional_scale(double scale) {
  return scale > 0 ? std::optional(scale) : std::nullopt;
}

template <auto kSample>
void sample(In input, In grid, int64_t interpolation, int64_t padding, bool corners, Out out) {
  store(out, kSample(widened(input), widened(grid), interpolation, padding, corners));
}

template <auto kBackward>
void sample_backward(In grad, In input, In grid, int64_t interpolation, int64_t padding,
                     bool corners, Bools wanted, Out grad_input, Out grad_grid) {
  const auto [for_input, for_grid] =
      kBackward(widened(grad), widened(input), widened(grid), interpolation, padding, corners,
                {wanted.at(0), wanted.at(1)});
  if (wanted[0]) store(grad_input, for_input);
  if (wanted[1]) store(grad_grid, for_grid);
}

}  // namespace

KERNEL(GridSampler2D, sample<at::grid_sampler_2d>);
KERNEL(GridSampler3D, sample<at::grid_sampler_3d>);
KERNEL(GridSampler2DBackward, sample_backward<at::grid_sampler_2d_backward>);
KERNEL(GridSampler3DBackward, sample_backward<at::grid_sampler_3d_backward>);
KERNEL(AffineGrid, [](In theta, IntArrayRef size, bool corners, Out out) {
  store(out, at::affine_grid_generator(widened(theta), size, corners));
});

KERNEL(UpsampleBicubic2d,
       [](In self, IntArrayRef size, bool corners, double height, double width, Out out) {
         store(out, at::upsample_bicubic2d(widened(self), size, corners, optional_scale(height),
                                           optional_scale(width)));
       });
KERNEL(UpsampleBicubic2dAA,
       [](In self, IntArrayRef size, bool corners, double height, double width, Out out) {
         store(out, at::_upsample_bicubic2d_aa(widened(self), size, corners, optional_scale(height),
                                               optional_scale(width)));
       });
KERNEL(UpsampleBicubic2dAAGrad, [](In grad, IntArrayRef size, IntArrayRef input_sizes, bool corners,
                                   double height, double width, Out out) {
  store(out, at::_upsample_bicubic2d_aa_backward(widened(grad), size, input_sizes, corners,
                                                 optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleBicubic2dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                     bool corners, double height, double width, Out out) {
  store(out, at::upsample_bicubic2d_backward(widened(grad), size, input_sizes, corners,
                                             optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleBilinear2d,
       [](In self, IntArrayRef size, bool corners, double height, double width, Out out) {
         store(out, at::upsample_bilinear2d(widened(self), size, corners, optional_scale(height),
                                            optional_scale(width)));
       });
KERNEL(UpsampleBilinear2dAA,
       [](In self, IntArrayRef size, bool corners, double height, double width, Out out) {
         store(out, at::_upsample_bilinear2d_aa(widened(self), size, corners,
                                                optional_scale(height), optional_scale(width)));
       });
KERNEL(UpsampleBilinear2dAABackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                        bool corners, double height, double width, Out out) {
  store(out, at::_upsample_bilinear2d_aa_backward(widened(grad), size, input_sizes, corners,
                                                  optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleBilinear2dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                      bool corners, double height, double width, Out out) {
  store(out, at::upsample_bilinear2d_backward(widened(grad), size, input_sizes, corners,
                                              optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleBilinear2dBackwardV2, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                        bool corners, double height, double width, Out out) {
  store(out, at::upsample_bilinear2d_backward(widened(grad), size, input_sizes, corners,
                                              optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleLinear1d, [](In self, IntArrayRef size, bool corners, double scale, Out out) {
  store(out, at::upsample_linear1d(widened(self), size, corners, optional_scale(scale)));
});
KERNEL(UpsampleLinear1dBackward,
       [](In grad, IntArrayRef size, IntArrayRef input_sizes, bool corners, double scale, Out out) {
         store(out, at::upsample_linear1d_backward(widened(grad), size, input_sizes, corners,
                                                   optional_scale(scale)));
       });
KERNEL(UpsampleNearest1d,
       [](In self, IntArrayRef size, Out out) { store(out, at::upsample_nearest1d(self, size)); });
KERNEL(UpsampleNearest1dBackward,
       [](In grad, IntArrayRef size, IntArrayRef input_sizes, double scale, Out out) {
         store(out, at::upsample_nearest1d_backward(widened(grad), size, input_sizes,
                                                    optional_scale(scale)));
       });
KERNEL(UpsampleNearest1dV2, [](In self, IntArrayRef size, float scale, Out out) {
  store(out, at::upsample_nearest1d(self, size, optional_scale(scale)));
});
KERNEL(UpsampleNearest2d,
       [](In self, IntArrayRef size, Out out) { store(out, at::upsample_nearest2d(self, size)); });
KERNEL(UpsampleNearest2dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                     double height, double width, Out out) {
  store(out, at::upsample_nearest2d_backward(widened(grad), size, input_sizes,
                                             optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleNearest2dV2, [](In self, IntArrayRef size, float height, float width, Out out) {
  store(out, at::upsample_nearest2d(self, size, optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleNearest3d,
       [](In self, IntArrayRef size, double depth, double height, double width, Out out) {
         store(out, at::upsample_nearest3d(self, size, optional_scale(depth),
                                           optional_scale(height), optional_scale(width)));
       });
KERNEL(UpsampleNearest3dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                     double depth, double height, double width, Out out) {
  store(out,
        at::upsample_nearest3d_backward(widened(grad), size, input_sizes, optional_scale(depth),
                                        optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleNearestExact1d, [](In self, IntArrayRef size, double scale, Out out) {
  store(out, at::_upsample_nearest_exact1d(self, size, optional_scale(scale)));
});
KERNEL(UpsampleNearestExact1dBackward,
       [](In grad, IntArrayRef size, IntArrayRef input_sizes, double scale, Out out) {
         store(out, at::_upsample_nearest_exact1d_backward(widened(grad), size, input_sizes,
                                                           optional_scale(scale)));
       });
KERNEL(UpsampleNearestExact2d, [](In self, IntArrayRef size, double height, double width, Out out) {
  store(out,
        at::_upsample_nearest_exact2d(self, size, optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleNearestExact2dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                          double height, double width, Out out) {
  store(out, at::_upsample_nearest_exact2d_backward(widened(grad), size, input_sizes,
                                                    optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleNearestExact3d,
       [](In self, IntArrayRef size, double depth, double height, double width, Out out) {
         store(out, at::_upsample_nearest_exact3d(self, size, optional_scale(depth),
                                                  optional_scale(height), optional_scale(width)));
       });
KERNEL(UpsampleNearestExact3dBackward, [](In grad, IntArrayRef size, IntArrayRef input_sizes,
                                          double depth, double height, double width, Out out) {
  store(out, at::_upsample_nearest_exact3d_backward(widened(grad), size, input_sizes,
                                                    optional_scale(depth), optional_scale(height),
                                                    optional_scale(width)));
});
KERNEL(UpsampleTrilinear3d, [](In self, IntArrayRef size, bool corners, double depth, double height,
                               double width, Out out) {
  store(out, at::upsample_trilinear3d(widened(self), size, corners, optional_scale(depth),
                                      optional_scale(height), optional_scale(width)));
});
KERNEL(UpsampleTrilinear3dBackward,
       [](In grad, IntArrayRef size, IntArrayRef input_sizes, bool corners, double depth,
          double height, double width, Out out) {
         store(out, at::upsample_trilinear3d_backward(widened(grad), size, input_sizes, corners,
                                                      optional_scale(depth), optional_scale(height),
                                                      optional_scale(width)));
       });

}  // namespace emu
