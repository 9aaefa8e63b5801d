// Upsampling, grid sampling and their gradients.
#include "abi/aclnn/conv.h"

#include <algorithm>
#include <cmath>

#include "emulator/numerics/operands.h"
#include "emulator/opapi/formats.h"
#include "emulator/ops/conv/chip_family.h"
#include "generated/conv.h"

namespace emu {
namespace {

// The arguments of an interpolation or of its gradient, with the channels in dimension 1.
struct Resampling {
  explicit Resampling(Operands& o)
      : source(channels_first(o.tensor("self|x|input|grad|gradOutput"))),
        result(channels_first(o.tensor("out|gradInput"))),
        is_gradient(o.has("inputSize")),
        size((is_gradient ? source : result).sizes().slice(2)),
        plane((is_gradient ? result : source).sizes().slice(2)),
        corners(o.integer("alignCorners", 0) != 0) {
    o.ignore({"outputSize", "inputSize"});  // the first phase compared them with the shapes
    const std::array given{o.real("scalesD", 0), o.real("scalesH", 0),
                           o.real("scalesW|scales|scale|scaleL", 0)};
    for (size_t axis = 0; axis < size.size(); ++axis) {
      if (const double scale = given[3 - size.size() + axis]; scale > 0) scales[axis] = scale;
    }
  }

  bool has_all_scales() const {
    return std::all_of(scales.begin(), scales.begin() + std::ssize(size),
                       [](const auto& scale) { return scale.has_value(); });
  }

  // Whether each axis has a scale between these bounds that gives the output's size.
  bool scales_fit(double least = 0, double most = INFINITY) const {
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const double scale = scales[axis].value_or(0);
      if (static_cast<int64_t>(static_cast<double>(plane[axis]) * scale) != size[axis] ||
          scale < least || scale > most)
        return false;
    }
    return true;
  }

  // Some of the kernels that an entry chooses between take no scales, and use the sizes' ratio.
  void use_scales_if(bool condition) {
    if (!condition) scales = {};
  }

  bool is_for_ai_core() const { return source.is_floating_point() && source.itemsize() <= 4; }

  Tensor source, result;
  bool is_gradient;
  IntArrayRef size, plane;  // after and before the interpolation
  bool corners;
  std::array<std::optional<double>, 3> scales;
};

// Runs ATen's operator, which takes a scale for each of `kAxes` axes.
template <size_t kAxes, class Operator, class... Leading>
void run_resampling(const Resampling& r, const Operator& resample, const Leading&... leading) {
  [&]<size_t... kAxis>(std::index_sequence<kAxis...>) {
    store(r.result, resample(leading..., r.scales[kAxis]...));
  }(std::make_index_sequence<kAxes>());
}

#define ATEN(name) [](const auto&... arguments) { return at::name(arguments...); }

template <size_t kAxes>
void nearest(const Resampling& r, const auto& resample) {
  run_resampling<kAxes>(r, resample, r.source, r.size);
}

template <size_t kAxes>
void nearest_gradient(const Resampling& r, const auto& resample) {
  run_resampling<kAxes>(r, resample, widened(r.source), r.size, r.result.sizes());
}

template <size_t kAxes>
void weighted(const Resampling& r, const auto& resample) {
  run_resampling<kAxes>(r, resample, widened(r.source), r.size, r.corners);
}

template <size_t kAxes>
void weighted_gradient(const Resampling& r, const auto& resample) {
  run_resampling<kAxes>(r, resample, widened(r.source), r.size, r.result.sizes(), r.corners);
}

// The 3-D entries use the scales only if all three are given.
Resampling volume(Operands& o) {
  Resampling r(o);
  r.use_scales_if(r.has_all_scales());
  return r;
}

void nearest_1d(Operands& o) {
  Resampling r(o);
  r.use_scales_if(r.is_for_ai_core());
  nearest<1>(r, ATEN(upsample_nearest1d));
}

void nearest_2d(Operands& o) {
  Resampling r(o);
  r.use_scales_if(r.is_for_ai_core() && (is_950() || r.has_all_scales()));
  nearest<2>(r, ATEN(upsample_nearest2d));
}

template <auto kSample>
void sample(In input, In grid, int64_t interpolation, int64_t padding, bool corners, Out out) {
  store(channels_first(out),
        kSample(widened(channels_first(input)), widened(grid), interpolation, padding, corners));
}

template <auto kBackward>
void sample_backward(In grad, In input, In grid, int64_t interpolation, int64_t padding,
                     bool corners, Bools wanted, Out grad_input, Out grad_grid) {
  const auto [for_input, for_grid] =
      kBackward(widened(channels_first(grad)), widened(channels_first(input)), widened(grid),
                interpolation, padding, corners, {wanted.at(0), wanted.at(1)});
  if (wanted[0]) store(channels_first(grad_input), for_input);
  if (wanted[1]) store(grad_grid, for_grid);
}

}  // namespace

KERNEL(GridSampler2D, [](In input, In grid, int64_t interpolation, int64_t padding, bool corners,
                         Out out) {
  store(out, at::grid_sampler_2d(widened(input), widened(grid), interpolation, padding, corners));
});
KERNEL(GridSampler3D, sample<at::grid_sampler_3d>);
KERNEL(GridSampler2DBackward, sample_backward<at::grid_sampler_2d_backward>);
KERNEL(GridSampler3DBackward, sample_backward<at::grid_sampler_3d_backward>);
KERNEL(AffineGrid, [](In theta, IntArrayRef size, bool corners, Out out) {
  store(out, at::affine_grid_generator(widened(theta), size, corners));
});

NAMED_KERNEL(UpsampleBicubic2d, [](Operands& o) {
  Resampling r(o);
  // Before the 950, an axis that keeps its size is copied, whatever its scale.
  for (const size_t axis : {0, 1}) {
    if (!is_950() && r.size[axis] == r.plane[axis]) r.scales[axis].reset();
  }
  weighted<2>(r, ATEN(upsample_bicubic2d));
});
NAMED_KERNEL(UpsampleBicubic2dBackward, [](Operands& o) {
  weighted_gradient<2>(Resampling(o), ATEN(upsample_bicubic2d_backward));
});
NAMED_KERNEL(UpsampleBicubic2dAA,
             [](Operands& o) { weighted<2>(Resampling(o), ATEN(_upsample_bicubic2d_aa)); });
NAMED_KERNEL(UpsampleBicubic2dAAGrad, [](Operands& o) {
  weighted_gradient<2>(Resampling(o), ATEN(_upsample_bicubic2d_aa_backward));
});

NAMED_KERNEL(UpsampleBilinear2d, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(r.is_for_ai_core() && (is_950() || (!is_310p() && r.scales_fit(1.0 / 50))));
  weighted<2>(r, ATEN(upsample_bilinear2d));
});
NAMED_KERNEL(UpsampleBilinear2dBackward, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(is_950());
  weighted_gradient<2>(r, ATEN(upsample_bilinear2d_backward));
});
NAMED_KERNEL(UpsampleBilinear2dBackwardV2, [](Operands& o) {
  Resampling r(o);
  if (is_310p() && r.size == r.plane) return;  // the entry has no path for this case
  r.use_scales_if(is_950() || (!is_310p() && r.scales_fit(0, 100)));
  weighted_gradient<2>(r, ATEN(upsample_bilinear2d_backward));
});
NAMED_KERNEL(UpsampleBilinear2dAA,
             [](Operands& o) { weighted<2>(Resampling(o), ATEN(_upsample_bilinear2d_aa)); });
NAMED_KERNEL(UpsampleBilinear2dAABackward, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(is_950() || r.size != r.plane);
  weighted_gradient<2>(r, ATEN(_upsample_bilinear2d_aa_backward));
});

NAMED_KERNEL(UpsampleLinear1d,
             [](Operands& o) { weighted<1>(Resampling(o), ATEN(upsample_linear1d)); });
NAMED_KERNEL(UpsampleLinear1dBackward, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(is_950() || (r.scales_fit() && r.size[0] < 1'000'000));
  weighted_gradient<1>(r, ATEN(upsample_linear1d_backward));
});
NAMED_KERNEL(UpsampleTrilinear3d,
             [](Operands& o) { weighted<3>(volume(o), ATEN(upsample_trilinear3d)); });
NAMED_KERNEL(UpsampleTrilinear3dBackward, [](Operands& o) {
  weighted_gradient<3>(volume(o), ATEN(upsample_trilinear3d_backward));
});

NAMED_KERNEL(UpsampleNearest1d, nearest_1d);
NAMED_KERNEL(UpsampleNearest1dV2, nearest_1d);
NAMED_KERNEL(UpsampleNearest1dBackward, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(is_950() || r.scales_fit());
  nearest_gradient<1>(r, ATEN(upsample_nearest1d_backward));
});
NAMED_KERNEL(UpsampleNearest2d, nearest_2d);
NAMED_KERNEL(UpsampleNearest2dV2, nearest_2d);
NAMED_KERNEL(UpsampleNearest2dBackward, [](Operands& o) {
  Resampling r(o);
  r.use_scales_if(!is_310p());
  nearest_gradient<2>(r, ATEN(upsample_nearest2d_backward));
});
NAMED_KERNEL(UpsampleNearest3d,
             [](Operands& o) { nearest<3>(volume(o), ATEN(upsample_nearest3d)); });
NAMED_KERNEL(UpsampleNearest3dBackward, [](Operands& o) {
  nearest_gradient<3>(volume(o), ATEN(upsample_nearest3d_backward));
});

NAMED_KERNEL(UpsampleNearestExact1d,
             [](Operands& o) { nearest<1>(Resampling(o), ATEN(_upsample_nearest_exact1d)); });
NAMED_KERNEL(UpsampleNearestExact1dBackward, [](Operands& o) {
  nearest_gradient<1>(Resampling(o), ATEN(_upsample_nearest_exact1d_backward));
});
NAMED_KERNEL(UpsampleNearestExact2d,
             [](Operands& o) { nearest<2>(Resampling(o), ATEN(_upsample_nearest_exact2d)); });
NAMED_KERNEL(UpsampleNearestExact2dBackward, [](Operands& o) {
  nearest_gradient<2>(Resampling(o), ATEN(_upsample_nearest_exact2d_backward));
});
NAMED_KERNEL(UpsampleNearestExact3d,
             [](Operands& o) { nearest<3>(volume(o), ATEN(_upsample_nearest_exact3d)); });
NAMED_KERNEL(UpsampleNearestExact3dBackward, [](Operands& o) {
  nearest_gradient<3>(volume(o), ATEN(_upsample_nearest_exact3d_backward));
});

#undef ATEN

}  // namespace emu
