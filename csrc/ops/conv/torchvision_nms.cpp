// torchvision's non-maximum suppression, composed from other operators. aclnnNonMaxSuppression
// cannot serve: it runs only on the 310P, and keeps at most 700 boxes.
#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

// Returns a matrix that says whether each box of `first` overlaps each of `second` by more than the
// threshold. Both are [4, boxes].
Tensor overlaps(In first, In second, double threshold) {
  const auto extent = [&](int64_t axis) {
    return at::minimum(first[axis + 2].unsqueeze(1), second[axis + 2])
        .sub_(at::maximum(first[axis].unsqueeze(1), second[axis]))
        .clamp_min_(0);
  };
  const auto areas = [](In boxes) { return (boxes[2] - boxes[0]) * (boxes[3] - boxes[1]); };
  const Tensor shared = extent(0).mul_(extent(1));
  return shared.div_((areas(first).unsqueeze(1) + areas(second)).sub_(shared)) > threshold;
}

// Returns the positions of the boxes that no earlier surviving box overlaps. Each round settles at
// least one more box, and usually a few rounds settle them all.
Tensor surviving_boxes(In boxes, double threshold) {
  constexpr int64_t kRoundsPerSynchronization = 4;
  const Tensor suppresses = overlaps(boxes, boxes, threshold).triu_(1);
  Tensor kept = suppresses.any(0).logical_not_();
  for (int64_t round = 1; round < boxes.size(1); ++round) {
    const Tensor before =
        std::exchange(kept, (suppresses & kept.unsqueeze(1)).any(0).logical_not_());
    if (round % kRoundsPerSynchronization == 0 && kept.equal(before)) break;
  }
  return kept.nonzero().squeeze(1);
}

// Takes the best remaining boxes a batch at a time, which bounds the size of the overlap matrices.
Tensor nms(In boxes, In scores, double threshold) {
  constexpr int64_t kLargestBatch = 512;
  constexpr int64_t kMostPairs = 1 << 24;
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4, "nms: boxes needs the shape [N, 4], not ",
              boxes.sizes());
  TORCH_CHECK(scores.dim() == 1 && scores.size(0) == boxes.size(0), "nms: scores needs the shape [",
              boxes.size(0), "], not ", scores.sizes());
  if (boxes.size(0) == 0) return empty_on(boxes, {0}, at::kLong);
  TORCH_CHECK_NOT_IMPLEMENTED(boxes.is_floating_point(), "nms: boxes must be floating point, not ",
                              boxes.dtype());
  const at::NoGradGuard no_grad;
  const Tensor corners = boxes.to(accumulation_type(boxes)).t().contiguous();
  Tensor remaining = scores.argsort(/*stable=*/true, /*dim=*/0, /*descending=*/true);
  std::vector<Tensor> kept;
  while (remaining.numel() > 0) {
    const int64_t batch = std::clamp<int64_t>(kMostPairs / remaining.numel(), 1, kLargestBatch);
    const Tensor best = remaining.slice(0, 0, batch);
    kept.push_back(best.index_select(0, surviving_boxes(corners.index_select(1, best), threshold)));
    remaining = remaining.slice(0, batch);
    if (remaining.numel() == 0) break;
    const Tensor suppressed = overlaps(corners.index_select(1, kept.back()),
                                       corners.index_select(1, remaining), threshold);
    remaining = remaining.masked_select(suppressed.any(0).logical_not_());
  }
  return at::cat(kept);
}

}  // namespace

ATEN_KERNELS { define("torchvision::nms", nms); }

}  // namespace npu
