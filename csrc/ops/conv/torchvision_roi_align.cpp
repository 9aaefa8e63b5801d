// torchvision's roi_align and its gradient. CANN's entries define no result for a box that reaches
// outside its image, so a call with such a box is composed, as is one that CANN refuses.
#include "abi/aclnn/conv.h"

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/ops/conv/roi_samples.h"

namespace npu {
namespace {

class RoiAlignment {
 public:
  // `data` is the images or the gradient of the result.
  RoiAlignment(In data, In rois, IntArrayRef image_sizes, double scale, int64_t rows,
               int64_t columns, int64_t samples, bool aligned)
      : image_sizes_(image_sizes),
        scale_(scale),
        rows_(rows),
        columns_(columns),
        samples_(std::max<int64_t>(samples, 0)),
        aligned_(aligned) {
    TORCH_CHECK(image_sizes.size() == 4, "roi_align: input needs the shape [N, C, H, W], not ",
                image_sizes);
    TORCH_CHECK(rois.dim() == 2 && rois.size(1) == 5,
                "roi_align: rois needs the shape [K, 5], not ", rois.sizes());
    TORCH_CHECK(data.is_floating_point() && data.dtype() == rois.dtype(),
                "roi_align: input and rois need the same floating-point dtype, but are ",
                data.dtype(), " and ", rois.dtype());
    rois_ = rois.to(accumulation_type(rois));
  }

  Tensor forward(In images) const {
    Tensor out = empty_on(rois_, {rois_.size(0), image_sizes_[1], rows_, columns_});
    if (out.numel() == 0) return out;
    TORCH_CHECK(images.numel() > 0, "roi_align: there are boxes, but input has the shape ",
                image_sizes_);
    const Tensor wide = images.to(rois_.scalar_type());
    if (suits_cann() && try_launch(aclnn::RoiAlignV2, wide, rois_, rows_, columns_,
                                   static_cast<float>(scale_), samples_, aligned_, out)) {
      return out;
    }
    const Tensor pixels = wide.permute({0, 2, 3, 1}).contiguous().flatten(0, 2);
    for_each_batch([&](int64_t first, In indices, In weights) {
      const Tensor taps = pixels.index_select(0, indices.flatten()).unflatten(0, indices.sizes());
      out.narrow(0, first, indices.size(0))
          .copy_(taps.mul_(weights).sum({2, 4}).permute({0, 3, 1, 2}));
    });
    return out;
  }

  Tensor backward(In grad) const {
    Tensor result = empty_on(rois_, image_sizes_);
    if (grad.numel() == 0 || result.numel() == 0) return result.zero_();
    const Tensor wide = grad.to(rois_.scalar_type());
    if (suits_cann() &&
        try_launch(aclnn::RoiAlignV2Backward, wide, rois_, image_sizes_, rows_, columns_,
                   static_cast<float>(scale_), samples_, aligned_, result)) {
      return result;
    }
    const Tensor channels_last = result.permute({0, 2, 3, 1});
    const Tensor pixels = at::zeros(channels_last.sizes(), result.options());
    for_each_batch([&](int64_t first, In indices, In weights) {
      const Tensor bins = wide.narrow(0, first, indices.size(0)).permute({0, 2, 3, 1}).contiguous();
      const Tensor taps = bins.unsqueeze(2).unsqueeze(4) * weights;
      pixels.flatten(0, 2).index_add_(0, indices.flatten(), taps.flatten(0, 4));
    });
    channels_last.copy_(pixels);
    return result;
  }

 private:
  // The pixels along one axis that each bin reads, and their weights: [boxes, bins, taps].
  struct Taps {
    Tensor pixels, weights;
  };

  Tensor is_image_index() const {
    return (rois_.select(1, 0) >= 0) & (rois_.select(1, 0) < image_sizes_[0]);
  }

  // Synchronizes. CANN also samples an empty box, for which torchvision may give zeros.
  bool suits_cann() const {
    const Tensor edges = rois_ * scale_;
    const Tensor starts = edges.narrow(1, 1, 2);
    const Tensor inside = ((starts >= 0) & (starts < edges.narrow(1, 3, 2))).all(1) &
                          (edges.select(1, 3) <= image_sizes_[3]) &
                          (edges.select(1, 4) <= image_sizes_[2]);
    return (inside & is_image_index()).all().item<bool>();
  }

  // Axis 0 is the width, and 1 the height.
  Taps taps_along(int64_t axis, int64_t bins) const {
    const int64_t size = image_sizes_[3 - axis];
    const Tensor start = rois_.select(1, 1 + axis) * scale_ - (aligned_ ? 0.5 : 0);
    const Tensor end = rois_.select(1, 3 + axis) * scale_ - (aligned_ ? 0.5 : 0);
    const auto [positions, weights] = samples_along(start, end, bins, samples_, size, aligned_);
    if (aligned_ && samples_ == 0) weights.mul_((end > start).unsqueeze(1));
    const Tensor low = positions.floor();
    const Tensor fraction = positions - low;
    const auto by_bin = [&](In first, In second) {
      return at::stack({first, second}, -1).view({rois_.size(0), bins, -1});
    };
    return {by_bin(low, low + 1).to(at::kLong).clamp_(0, size - 1),
            by_bin(weights * (1 - fraction), weights * fraction)};
  }

  // Visits a few boxes at a time, to bound the memory. `indices` numbers the pixels of all images,
  // and is [boxes, rows, taps, columns, taps]. `weights` has a last dimension of size 1 as well.
  void for_each_batch(c10::function_ref<void(int64_t first, In indices, In weights)> visit) const {
    constexpr int64_t kMostValues = 1 << 25;
    assert_all(is_image_index(),
               "roi_align: the first column of rois is out of range for the batch of images");
    const Taps x = taps_along(0, columns_);
    const Taps y = taps_along(1, rows_);
    const Tensor images = rois_.select(1, 0).to(at::kLong).clamp_(0, image_sizes_[0] - 1);
    const Tensor row_starts =
        (images.view({-1, 1, 1}) * image_sizes_[2] + y.pixels) * image_sizes_[3];
    const int64_t values_per_box = x.pixels[0].numel() * y.pixels[0].numel() * image_sizes_[1];
    const int64_t batch = std::max<int64_t>(kMostValues / values_per_box, 1);
    for (int64_t first = 0; first < rois_.size(0); first += batch) {
      const auto down = [&](In all) {
        return all.slice(0, first, first + batch).unsqueeze(3).unsqueeze(4);
      };
      const auto across = [&](In all) {
        return all.slice(0, first, first + batch).unsqueeze(1).unsqueeze(2);
      };
      visit(first, down(row_starts) + across(x.pixels),
            (down(y.weights) * across(x.weights)).unsqueeze(5));
    }
  }

  Tensor rois_;  // in the dtype of the computation
  at::DimVector image_sizes_;
  double scale_;
  int64_t rows_, columns_;
  int64_t samples_;  // along each axis of a bin, or 0 for one in each pixel
  bool aligned_;
};

Tensor torchvision_roi_align(In images, In rois, double scale, int64_t rows, int64_t columns,
                             int64_t samples, bool aligned) {
  const RoiAlignment alignment(images, rois, images.sizes(), scale, rows, columns, samples,
                               aligned);
  return alignment.forward(images).to(images.scalar_type());
}

Tensor torchvision_roi_align_backward(In grad, In rois, double scale, int64_t rows, int64_t columns,
                                      int64_t batch, int64_t channels, int64_t height,
                                      int64_t width, int64_t samples, bool aligned) {
  const RoiAlignment alignment(grad, rois, {batch, channels, height, width}, scale, rows, columns,
                               samples, aligned);
  return alignment.backward(grad).to(grad.scalar_type());
}

}  // namespace

ATEN_KERNELS {
  define("torchvision::roi_align", torchvision_roi_align);
  define("torchvision::_roi_align_backward", torchvision_roi_align_backward);
}

}  // namespace npu
