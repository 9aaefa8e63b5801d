// Reorders the dimensions of an elementwise call. See Note [Permuted outputs].
#include "csrc/launch/elementwise.h"

#include <algorithm>
#include <numeric>

#include "csrc/launch/alias.h"
#include "csrc/launch/fractal.h"

namespace npu::detail {
namespace {

// The tensor's dimensions, from the one with the largest stride to the one with the smallest.
at::DimVector memory_order(In tensor) {
  at::DimVector order(tensor.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return tensor.stride(dim); });
  return order;
}

// Adds leading dimensions of size 1, as broadcasting does, and then permutes.
Tensor reordered(In tensor, IntArrayRef order) {
  const int64_t missing = std::ssize(order) - tensor.dim();
  at::DimVector sizes;
  at::DimVector strides;
  for (const int64_t dim : order) {
    sizes.push_back(dim < missing ? 1 : tensor.size(dim - missing));
    strides.push_back(dim < missing ? 1 : tensor.stride(dim - missing));
  }
  Tensor alias = same_view_of(tensor.storage(), tensor);
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return alias;
}

void launch_reordered(aclnn::Declaration& entry, Planner planner, const Argument* original,
                      Launch how, In out) {
  const at::DimVector order = memory_order(out);
  c10::SmallVector<Argument, 8> arguments(original, original + entry.kinds.size());
  c10::SmallVector<Tensor, 8> aliases(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (entry.kinds[i] != aclnn::Kind::kTensor || arguments[i].count == 0) continue;
    In tensor = arguments[i].items<Tensor>()[0];
    if (tensor.dim() == 0) continue;
    if (!is_npu(tensor) || is_fractal(tensor)) return launch(entry, planner, original, how);
    aliases[i] = reordered(tensor, order);
    arguments[i] = Argument::of_array(&aliases[i], 1);
  }
  launch(entry, planner, arguments.data(), how);
}

}  // namespace

void launch_elementwise(aclnn::Declaration& entry, Planner planner, const Argument* arguments,
                        Launch how) {
  In out = arguments[std::countr_zero(entry.written.bits)].items<Tensor>()[0];
  if (!out.is_contiguous() && out.is_non_overlapping_and_dense()) [[unlikely]] {
    return launch_reordered(entry, planner, arguments, how, out);
  }
  launch(entry, planner, arguments, how);
}

}  // namespace npu::detail
