// In-place scatters that serving engines use to update caches.
#include "abi/aclnn/indexing.h"

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/movable.h"

namespace emu {
namespace {

// An index gives the position along the axis at which a batch item's updates start. A pair of
// indices gives the batch item first.
void scatter_update(In data, In indices, In updates, int64_t axis) {
  if (updates.numel() == 0) return;
  const Tensor positions = indices.to(at::kLong).reshape({updates.size(0), -1});
  const Tensor batches = checked_indices(
      indices.dim() == 2 ? positions.select(1, 0) : at::arange(positions.size(0)), data.size(0));
  const int64_t length = updates.size(axis);
  const Tensor starts = checked_indices(positions.select(1, -1), data.size(axis) - length + 1);
  const Tensor target = movable(data);
  const Tensor source = movable(updates);
  for (int64_t i = 0; i < positions.size(0); ++i) {
    target.narrow(0, batches.const_data_ptr<int64_t>()[i], 1)
        .narrow(axis, starts.const_data_ptr<int64_t>()[i], length)
        .copy_(source.narrow(0, i, 1));
  }
}

void quant_scatter(Out self, In indices, In updates, In scales, In zero_points, int64_t axis,
                   int64_t /*quant_axis*/, int64_t /*reduction*/, std::string_view rounding) {
  Tensor values = widened(updates) / widened(scales).flatten();
  if (zero_points.defined() && zero_points.numel() > 0) values += zero_points.flatten();
  const Tensor codes = at::empty(updates.sizes(), self.scalar_type());
  encode(codes, values, rounding);
  scatter_update(self, indices, codes, axis);
}

}  // namespace

KERNEL(InplaceScatterUpdate, scatter_update);
KERNEL(InplaceQuantScatterV2, quant_scatter);
KERNEL(InplaceQuantScatter, [](Out self, In indices, In updates, In scales, In zero_points,
                               int64_t axis, int64_t quant_axis, int64_t reduction) {
  quant_scatter(self, indices, updates, scales, zero_points, axis, quant_axis, reduction, "rint");
});

// Serving engines pad their indices with -1, and count on the card to skip those.
KERNEL(ScatterNdUpdate, [](Out self, In indices, In updates) {
  const Tensor kept = (indices >= 0).all(-1);
  const Tensor positions = indices.index({kept});
  c10::List<std::optional<Tensor>> coordinates;
  for (int64_t dim = 0; dim < positions.size(1); ++dim) {
    coordinates.push_back(checked_indices(positions.select(1, dim), self.size(dim)));
  }
  movable(self).index_put_(coordinates, movable(updates).index({kept}));
});

}  // namespace emu
