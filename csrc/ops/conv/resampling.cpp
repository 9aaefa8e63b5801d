// Interpolation and grid sampling.
#include <ATen/native/GridSamplerUtils.h>
#include "abi/aclnn/conv.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/settings.h"

#define UPSAMPLE(name, entry, backward_entry)                                                   \
  const auto forward_##entry = [](const auto&... arguments) { return at::name(arguments...); }; \
  define_structured<at::meta::structured_##name>(#name, Resample<aclnn::entry>());              \
  define_structured<at::meta::structured_##name##_backward>(                                    \
      #name "_backward", ResampleBackward<aclnn::backward_entry, decltype(forward_##entry)>())

// ATen's antialiased gradient is not the transpose of its forward pass over a single line, so these
// operators cannot use ResampleBackward.
#define UPSAMPLE_ANTIALIASED(name, entry, backward_entry)                          \
  define_structured<at::meta::structured_##name>(#name, Resample<aclnn::entry>()); \
  define_structured<at::meta::structured_##name##_backward>(#name "_backward",     \
                                                            Resample<aclnn::backward_entry>())

namespace npu {
namespace {

// CANN takes a scale of 0 to mean that none was given.
double for_cann(std::optional<double> scale) { return scale.value_or(0); }
template <class Other>
const Other& for_cann(const Other& other) {
  return other;
}

// The entries take ATen's arguments in ATen's order.
template <auto& kEntry>
struct Resample {
  template <class... Arguments>
  void operator()(In source, const Arguments&... arguments) const {
    launch(kEntry, source, for_cann(arguments)...);
  }
};

// Composes the gradient if CANN refuses the dtype. Resampling along one axis is a linear map.
// Resampling the identity gives its matrix, and the gradient is a matmul with the transpose.
template <auto& kEntry, class Forward>
struct ResampleBackward {
  template <class... Arguments>
  void operator()(In grad, IntArrayRef size, IntArrayRef input_sizes,
                  const Arguments&... arguments) const {
    if (try_launch(kEntry, grad, size, input_sizes, for_cann(arguments)...)) return;
    const ExactMatmulGuard exact;
    const auto all = std::tie(arguments...);
    Tensor result = grad;
    for (int64_t dim = 2; dim < grad.dim(); ++dim) {
      at::DimVector sizes(grad.dim(), 1);
      at::DimVector line(size.size(), 1);
      sizes[0] = sizes[dim] = input_sizes[dim];
      line[dim - 2] = size[dim - 2];
      const Tensor identity = at::eye(sizes[0], grad.options()).view(sizes);
      const Tensor matrix = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return Forward()(identity, IntArrayRef(line), std::get<kIndex>(all)...);
      }(std::make_index_sequence<sizeof...(Arguments) - 1>());
      result = result.movedim(dim, -1).matmul(matrix.flatten(1).t()).movedim(-1, dim);
    }
    std::get<sizeof...(Arguments) - 1>(all).copy_(result);
  }
};

void check_grid_sample(In input, In grid, int64_t axes, int64_t interpolation) {
  at::native::check_grid_sampler_common(input, grid);
  axes == 2 ? at::native::check_grid_sampler_2d(input, grid)
            : at::native::check_grid_sampler_3d(input, grid, interpolation);
  TORCH_CHECK(input.dtype() == grid.dtype(),
              "grid_sampler(): expected input and grid to have same dtype, but input has ",
              input.dtype(), " and grid has ", grid.dtype());
}

template <int64_t kAxes, auto& kEntry>
Tensor grid_sample(In input, In grid, int64_t interpolation, int64_t padding, bool align_corners) {
  check_grid_sample(input, grid, kAxes, interpolation);
  at::DimVector sizes(input.sizes());
  std::copy_n(grid.sizes().begin() + 1, kAxes, sizes.begin() + 2);
  Tensor out = empty_on(input, sizes);
  launch(kEntry, input, grid, interpolation, padding, align_corners, out);
  return out;
}

template <int64_t kAxes, auto& kEntry>
std::tuple<Tensor, Tensor> grid_sample_backward(In grad, In input, In grid, int64_t interpolation,
                                                int64_t padding, bool align_corners,
                                                std::array<bool, 2> output_mask) {
  check_grid_sample(input, grid, kAxes, interpolation);
  const Tensor grad_input = empty_on(input, input.sizes());
  const Tensor grad_grid = empty_on(grid, grid.sizes());
  if (grad.numel() == 0) return {grad_input.zero_(), grad_grid.zero_()};
  launch(kEntry, grad, input, grid, interpolation, padding, align_corners, output_mask, grad_input,
         grad_grid);
  return {output_mask[0] ? grad_input : Tensor(), output_mask[1] ? grad_grid : Tensor()};
}

}  // namespace

ATEN_KERNELS {
  UPSAMPLE(upsample_nearest1d, UpsampleNearest1dV2, UpsampleNearest1dBackward);
  UPSAMPLE(upsample_nearest2d, UpsampleNearest2dV2, UpsampleNearest2dBackward);
  UPSAMPLE(upsample_nearest3d, UpsampleNearest3d, UpsampleNearest3dBackward);
  UPSAMPLE(_upsample_nearest_exact1d, UpsampleNearestExact1d, UpsampleNearestExact1dBackward);
  UPSAMPLE(_upsample_nearest_exact2d, UpsampleNearestExact2d, UpsampleNearestExact2dBackward);
  UPSAMPLE(_upsample_nearest_exact3d, UpsampleNearestExact3d, UpsampleNearestExact3dBackward);
  UPSAMPLE(upsample_linear1d, UpsampleLinear1d, UpsampleLinear1dBackward);
  UPSAMPLE(upsample_bilinear2d, UpsampleBilinear2d, UpsampleBilinear2dBackwardV2);
  UPSAMPLE(upsample_trilinear3d, UpsampleTrilinear3d, UpsampleTrilinear3dBackward);
  UPSAMPLE(upsample_bicubic2d, UpsampleBicubic2d, UpsampleBicubic2dBackward);
  UPSAMPLE_ANTIALIASED(_upsample_bilinear2d_aa, UpsampleBilinear2dAA, UpsampleBilinear2dAABackward);
  UPSAMPLE_ANTIALIASED(_upsample_bicubic2d_aa, UpsampleBicubic2dAA, UpsampleBicubic2dAAGrad);

  define("grid_sampler_2d", grid_sample<2, aclnn::GridSampler2D>);
  define("grid_sampler_2d_backward", grid_sample_backward<2, aclnn::GridSampler2DBackward>);
  define("grid_sampler_3d", grid_sample<3, aclnn::GridSampler3D>);
  define("grid_sampler_3d_backward", grid_sample_backward<3, aclnn::GridSampler3DBackward>);
}

}  // namespace npu
