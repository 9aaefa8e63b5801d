// scatter_reduce and index_reduce. Before the 950, CANN can only add and multiply while it
// scatters.
#include <ATen/native/ReductionType.h>
#include "abi/aclnn/indexing.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"
#include "csrc/ops/indexing/scatter_index.h"

namespace npu {
namespace {

using at::native::ReductionType;

// Sorts the updates by target index and then by value, so that the last of each run is the extreme.
// Every update in the run writes that value, so their order does not matter.
void scatter_min_max(Out out, int64_t dim, In index, In source, bool largest, bool include_self) {
  const Tensor values = source.movedim(dim, -1);
  const Tensor keys = largest ? values : values.is_floating_point() ? -values : ~values;
  const Tensor by_value = keys.argsort(/*stable=*/false, -1);
  const auto [targets, by_target] =
      index.movedim(dim, -1).gather(-1, by_value).sort(/*stable=*/std::optional(true), -1);
  const Tensor run_ends =
      at::searchsorted(targets, targets, /*out_int32=*/false, /*right=*/true) - 1;
  Tensor extremes = values.gather(-1, by_value.gather(-1, by_target.gather(-1, run_ends)));
  const Tensor target = out.movedim(dim, -1);
  if (include_self) {
    const Tensor current = target.gather(-1, targets);
    extremes = largest ? at::maximum(extremes, current) : at::minimum(extremes, current);
  }
  target.scatter_(-1, targets, extremes);
}

void composed_scatter_reduce(Out out, int64_t dim, In index, In source, ReductionType reduction,
                             bool include_self) {
  if (reduction == ReductionType::MAX || reduction == ReductionType::MIN)
    return scatter_min_max(out, dim, index, source, reduction == ReductionType::MAX, include_self);
  if (!include_self) out.scatter_(dim, index, reduction == ReductionType::PROD ? 1 : 0);
  if (reduction == ReductionType::PROD)
    return launch(aclnn::Scatter, out, dim, index, source, /*multiply*/ 2, out);
  out.scatter_add_(dim, index, source);
  if (reduction == ReductionType::SUM) return;
  const Tensor counts = at::full_like(out, include_self ? 1 : 0, at::kLong)
                            .scatter_add_(dim, index, at::ones_like(index, at::kLong))
                            .clamp_min_(1);
  const bool exact = c10::isIntegralType(out.scalar_type(), /*includeBool=*/true);
  out.copy_(exact ? out.div(counts, "floor") : out.to(accumulation_type(out)) / counts);
}

int64_t cann_reduction_code(ReductionType reduction) {
  constexpr std::array kOrder{ReductionType::SUM, ReductionType::PROD, ReductionType::MAX,
                              ReductionType::MIN, ReductionType::MEAN};
  return std::ranges::find(kOrder, reduction) - kOrder.begin() + 1;
}

void scatter_reduce(In self, int64_t dim, In index, In source, std::string_view name,
                    bool include_self, Out out) {
  const ReductionType reduction = at::native::get_reduction_enum(name);
  check_can_be_indexed(self, dim, index);
  out.copy_(self);
  if (index.numel() == 0) return;
  dim = wrap(dim, self);
  const Tensor dense_index = unexpanded(index);
  if (try_launch<Launch::kExactly>(aclnn::ScatterReduce, out, dim, dense_index, source,
                                   cann_reduction_code(reduction), include_self, out))
    return;
  const Tensor targets = at::atleast_1d(dense_index).to(at::kLong);
  const Tensor values = at::atleast_1d(source);
  composed_scatter_reduce(at::atleast_1d(out), dim, targets,
                          values.as_strided(targets.sizes(), values.strides()), reduction,
                          include_self);
}

void index_reduce(In self, int64_t dim, In index, In source, std::string_view name,
                  bool include_self, Out out) {
  const Tensor values = at::atleast_1d(source);
  dim = wrap(dim, self);
  scatter_reduce(at::atleast_1d(self), dim, along(index, dim, values).expand_as(values), values,
                 name, include_self, at::atleast_1d(out));
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_scatter_reduce_two>("scatter_reduce.two",
                                                             Body<scatter_reduce>());
  define_structured<at::meta::structured_index_reduce>("index_reduce", Body<index_reduce>());
}

}  // namespace npu
