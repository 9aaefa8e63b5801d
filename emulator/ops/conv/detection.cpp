// RoI align and its gradient.
#include "abi/aclnn/conv.h"

#include <algorithm>
#include <cmath>

#include "emulator/numerics/operands.h"
#include "generated/conv.h"

namespace emu {
namespace {

// A row or column of the image, and its share in a bin.
struct RoiTap {
  int64_t pixel;
  float weight;
};

// Returns the taps of each bin along one axis. `start` and `end` are a box's edges, in pixels.
std::vector<std::vector<RoiTap>> roi_taps(Operands& o, float start, float end, int64_t bins,
                                          int64_t size) {
  TORCH_CHECK(start >= 0 && start <= end && end <= static_cast<float>(size), "a box spans ", start,
              " to ", end, " pixels, but must lie within the image's ", size);
  const bool aligned = o.integer("aligned") != 0;
  const float origin = aligned ? start - 0.5F : start;
  const float span = aligned ? (end - 0.5F) - origin : std::max(end - start, 1.F);
  const float bin_size = span / static_cast<float>(bins);
  const int64_t ratio = o.integer("samplingRatio");
  const float samples = ratio > 0 ? static_cast<float>(ratio) : std::max(std::ceil(bin_size), 1.F);
  std::vector<std::vector<RoiTap>> taps(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t sample = 0; sample < static_cast<int64_t>(samples); ++sample) {
      const float steps = static_cast<float>(bin) + (static_cast<float>(sample) + 0.5F) / samples;
      const float position = origin + steps * bin_size;
      if (position > static_cast<float>(size)) continue;
      const float inside = std::clamp(position, 0.F, static_cast<float>(size - 1));
      const auto low = static_cast<int64_t>(inside);
      const float fraction = inside - static_cast<float>(low);
      taps[bin].push_back({low, (1 - fraction) / samples});
      taps[bin].push_back({std::min(low + 1, size - 1), fraction / samples});
    }
  }
  return taps;
}

// Adds weighted pixels to the bins that sample them, or for the gradient, bins to pixels. Both
// tensors are contiguous float32, with the channels last.
void accumulate_rois(Operands& o, In images, In pooled, bool is_gradient) {
  const Tensor boxes = o.floats("boxes").contiguous();
  const auto scale = static_cast<float>(o.real("spatialScale"));
  const int64_t height = images.size(1);
  const int64_t width = images.size(2);
  const int64_t channels = images.size(3);
  float* bin = pooled.data_ptr<float>();
  for (int64_t i = 0; i < boxes.size(0); ++i) {
    const float* box = boxes.const_data_ptr<float>() + i * 5;
    TORCH_CHECK(box[0] >= 0 && box[0] < static_cast<float>(images.size(0)), "a box names image ",
                box[0], " of ", images.size(0));
    float* image = images.data_ptr<float>() + static_cast<int64_t>(box[0]) * images.stride(0);
    const auto add_taps = [&](const std::vector<RoiTap>& ys, const std::vector<RoiTap>& xs) {
      for (const RoiTap& y : ys) {
        for (const RoiTap& x : xs) {
          float* pixel = image + (y.pixel * width + x.pixel) * channels;
          const float* from = is_gradient ? bin : pixel;
          float* to = is_gradient ? pixel : bin;
          const float weight = y.weight * x.weight;
          for (int64_t c = 0; c < channels; ++c) to[c] += weight * from[c];
        }
      }
    };
    const auto columns =
        roi_taps(o, box[1] * scale, box[3] * scale, o.integer("pooledWidth"), width);
    for (const auto& row :
         roi_taps(o, box[2] * scale, box[4] * scale, o.integer("pooledHeight"), height)) {
      for (const auto& column : columns) {
        add_taps(row, column);
        bin += channels;
      }
    }
  }
}

void roi_align(Operands& o) {
  const Tensor pooled = at::zeros(o.tensor("out").permute({0, 2, 3, 1}).sizes(), at::kFloat);
  accumulate_rois(o, o.floats("self").permute({0, 2, 3, 1}).contiguous(), pooled, false);
  o.store("out", pooled.permute({0, 3, 1, 2}));
}

void roi_align_gradient(Operands& o) {
  o.ignore({"inputShape"});  // the first phase compared it with the shape of gradInput
  const Tensor images = at::zeros(o.tensor("gradInput").permute({0, 2, 3, 1}).sizes(), at::kFloat);
  accumulate_rois(o, images, o.floats("gradOutput").permute({0, 2, 3, 1}).contiguous(), true);
  o.store("gradInput", images.permute({0, 3, 1, 2}));
}

}  // namespace

NAMED_KERNEL(RoiAlignV2, roi_align);
NAMED_KERNEL(RoiAlignV2Backward, roi_align_gradient);

}  // namespace emu
