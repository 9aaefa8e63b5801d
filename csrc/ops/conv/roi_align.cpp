// RoI align, as bilinear sampling followed by a weighted sum.
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/conv/bilinear_sample.h"
#include "csrc/ops/conv/roi_samples.h"

namespace npu {
namespace {

constexpr Schema kRoiAlign(R"(
    npu_roi_align(Tensor self, Tensor rois, float spatial_scale, int pooled_height,
        int pooled_width, int sample_num, int roi_end_mode) -> Tensor)");

// roi_end_mode 1 counts the last pixel as part of a region, and 3 is torchvision's aligned=True.
Results roi_align(Arguments<kRoiAlign> a) {
  a.check_rank("self", 4, 4);
  In images = a.tensor("self");
  const Tensor regions = a.tensor("rois").to(accumulation_type(images));
  const int64_t mode = a.integer("roi_end_mode");
  const int64_t rows = a.integer("pooled_height");
  const int64_t columns = a.integer("pooled_width");
  a.check(regions.dim() == 2 && regions.sym_size(1) == 5, "rois needs the shape [N, 5]");
  a.check(mode == 0 || mode == 1 || mode == 3, "roi_end_mode must be 0, 1 or 3, not ", mode);
  a.check(rows > 0 && columns > 0, "the pooled sizes must be positive");
  const Tensor image_indices = regions.narrow(1, 0, 1).trunc();
  assert_all(is_between(image_indices, 0, Scalar(images.sym_size(0) - 1)),
             "npu_roi_align: the first column of rois is out of range for the batch of images");
  const auto along = [&](int64_t axis, int64_t bins) {
    const auto edge = [&](int64_t column, int extra) {
      return (regions.select(1, column) + extra) * a.real("spatial_scale") - (mode == 3 ? 0.5 : 0);
    };
    return samples_along(edge(1 + axis, 0), edge(3 + axis, mode == 1 ? 1 : 0), bins,
                         a.integer("sample_num"), images.sym_size(3 - axis), mode == 3);
  };
  const Samples x = along(0, columns);
  const Samples y = along(1, rows);
  // The images are stacked vertically, so that one call samples them all.
  const Tensor heights = y.positions + image_indices * Scalar(images.sym_size(2));
  const auto grid = at::broadcast_tensors({x.positions.unsqueeze(1), heights.unsqueeze(2)});
  const Tensor values =
      bilinear_sample(images.transpose(0, 1).flatten(1, 2).unsqueeze(0),
                      grid[0].flatten(0, 1).unsqueeze(0), grid[1].flatten(0, 1).unsqueeze(0));
  const Tensor weighted = values[0].unflatten_symint(1, heights.sym_sizes()) *
                          (x.weights.unsqueeze(1) * y.weights.unsqueeze(2));
  const Tensor pooled = weighted.unflatten(3, {columns, -1}).unflatten(2, {rows, -1}).sum({3, 5});
  return {pooled.transpose(0, 1).contiguous().to(images.scalar_type())};
}

}  // namespace

NPU_OPERATORS { define_composite<kRoiAlign, roi_align>(library); }

}  // namespace npu
