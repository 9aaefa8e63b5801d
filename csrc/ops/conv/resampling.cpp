// Interpolation and grid sampling.
#include <ATen/native/GridSamplerUtils.h>
#include "abi/aclnn/conv.h"
#include "csrc/dispatch/structured.h"
#include "csrc/ops/conv/resampling_taps.h"

#define UPSAMPLE(name, filter, entry, backward_entry)                                              \
  define_structured<at::meta::structured_##name>(#name, Resample<aclnn::entry, Filter::filter>()); \
  define_structured<at::meta::structured_##name##_backward>(                                       \
      #name "_backward", Resample<aclnn::backward_entry, Filter::filter>())

namespace npu {
namespace {

// A scale that is no exact ratio of the sizes moves the points that are sampled. The entries pass
// it to only some of their kernels, and the others silently use the ratio. Returns whether this
// call is safe from that.
bool keeps_scales(const Interpolation& interpolation, In source) {
  if (interpolation.align_corners) return true;
  bool is_ratio = true;
  bool is_passed_on = chip().has_bfloat16 && source.is_floating_point() && source.itemsize() <= 4;
  for (size_t axis = 0; axis < interpolation.size.size(); ++axis) {
    const double scale = interpolation.scales[axis].value_or(0);
    const int64_t size = interpolation.size[axis];
    const double scaled = static_cast<double>(interpolation.plane[axis]) * scale;
    is_ratio = is_ratio && (scale <= 0 || scaled == static_cast<double>(size));
    is_passed_on = is_passed_on && static_cast<int64_t>(scaled) == size && scale > 1.0 / 50 &&
                   scale < 50 && size < 1'000'000 &&
                   (size != interpolation.plane[axis] || scale == 1);
    // Two entries take the scale as a float32, whose reciprocal may select another neighbour.
    if (interpolation.filter == Filter::kNearest && scale > 0 &&
        static_cast<float>(1.0 / static_cast<float>(scale)) != static_cast<float>(1 / scale))
      return false;
  }
  return is_ratio || is_passed_on;
}

// Runs an interpolation or its gradient. The entries take ATen's arguments in ATen's order.
template <auto& kEntry, Filter kFilter>
struct Resample {
  template <class... Arguments>
  void operator()(In source, IntArrayRef size, const Arguments&... arguments) const {
    constexpr bool kIsBackward = (std::is_same_v<Arguments, IntArrayRef> || ...);
    In out = std::get<sizeof...(Arguments) - 1>(std::tie(arguments...));
    Interpolation interpolation{kFilter, (kIsBackward ? out : source).sizes().slice(2), size};
    (note(interpolation, arguments), ...);
    const bool is_composable = source.is_floating_point() || (is_nearest(kFilter) && !kIsBackward &&
                                                              source.scalar_type() == at::kByte);
    if (!is_composable || out.numel() == 0)
      return launch(kEntry, source, size, for_cann(arguments)...);
    // On the 310P, the bilinear gradient writes nothing if the sizes are equal.
    if (interpolation.plane != size && keeps_scales(interpolation, source) &&
        try_launch(kEntry, source, size, for_cann(arguments)...))
      return;
    out.copy_(kIsBackward ? interpolation.backward(source) : interpolation.forward(source));
  }

 private:
  static void note(Interpolation& interpolation, std::optional<double> scale) {
    interpolation.scales.push_back(scale);
  }
  static void note(Interpolation& interpolation, bool align_corners) {
    interpolation.align_corners = align_corners;
  }
  static void note(Interpolation& /*interpolation*/, const auto& /*other*/) {}

  // A scale of 0 means that none was given, but linear interpolation needs a negative one.
  static double for_cann(std::optional<double> scale) {
    return scale.value_or(static_cast<void*>(&kEntry) == &aclnn::UpsampleLinear1d ? -1 : 0);
  }
  template <class Other>
  static const Other& for_cann(const Other& other) {
    return other;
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
  if (!try_launch(kEntry, grad, input, grid, interpolation, padding, align_corners, output_mask,
                  grad_input, grad_grid)) {
    // The 310P has only the AI CPU's kernel, which CANN chooses for float64.
    const auto wide = [](In tensor) { return tensor.to(at::kDouble); };
    const Tensor wide_input = empty_on(input, input.sizes(), at::kDouble);
    const Tensor wide_grid = empty_on(grid, grid.sizes(), at::kDouble);
    launch(kEntry, wide(grad), wide(input), wide(grid), interpolation, padding, align_corners,
           output_mask, wide_input, wide_grid);
    if (output_mask[0]) grad_input.copy_(wide_input);
    if (output_mask[1]) grad_grid.copy_(wide_grid);
  }
  return {output_mask[0] ? grad_input : Tensor(), output_mask[1] ? grad_grid : Tensor()};
}

}  // namespace

ATEN_KERNELS {
  UPSAMPLE(upsample_nearest1d, kNearest, UpsampleNearest1dV2, UpsampleNearest1dBackward);
  UPSAMPLE(upsample_nearest2d, kNearest, UpsampleNearest2dV2, UpsampleNearest2dBackward);
  UPSAMPLE(upsample_nearest3d, kNearest, UpsampleNearest3d, UpsampleNearest3dBackward);
  UPSAMPLE(_upsample_nearest_exact1d, kNearestExact, UpsampleNearestExact1d,
           UpsampleNearestExact1dBackward);
  UPSAMPLE(_upsample_nearest_exact2d, kNearestExact, UpsampleNearestExact2d,
           UpsampleNearestExact2dBackward);
  UPSAMPLE(_upsample_nearest_exact3d, kNearestExact, UpsampleNearestExact3d,
           UpsampleNearestExact3dBackward);
  UPSAMPLE(upsample_linear1d, kLinear, UpsampleLinear1d, UpsampleLinear1dBackward);
  UPSAMPLE(upsample_bilinear2d, kLinear, UpsampleBilinear2d, UpsampleBilinear2dBackwardV2);
  UPSAMPLE(upsample_trilinear3d, kLinear, UpsampleTrilinear3d, UpsampleTrilinear3dBackward);
  UPSAMPLE(upsample_bicubic2d, kCubic, UpsampleBicubic2d, UpsampleBicubic2dBackward);
  UPSAMPLE(_upsample_bilinear2d_aa, kLinearAA, UpsampleBilinear2dAA, UpsampleBilinear2dAABackward);
  UPSAMPLE(_upsample_bicubic2d_aa, kCubicAA, UpsampleBicubic2dAA, UpsampleBicubic2dAAGrad);

  define("grid_sampler_2d", grid_sample<2, aclnn::GridSampler2D>);
  define("grid_sampler_2d_backward", grid_sample_backward<2, aclnn::GridSampler2DBackward>);
  define("grid_sampler_3d", grid_sample<3, aclnn::GridSampler3D>);
  define("grid_sampler_3d_backward", grid_sample_backward<3, aclnn::GridSampler3DBackward>);
}

}  // namespace npu
