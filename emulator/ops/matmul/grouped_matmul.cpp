// Grouped matmuls, which multiply each group of rows, or of K, by its own weight.
#include "emulator/ops/matmul/grouped_matmul.h"

#include "abi/aclnn/matmul.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/dequantizing_matmul.h"
#include "emulator/numerics/group_list.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "generated/matmul.h"

namespace emu {
namespace {

constexpr int64_t kFp8Block = 128;

Tensor activated(In values, int64_t type) {
  switch (type) {
    case 1:
      return values.relu();
    case 2:
      return at::gelu(values, "tanh");
    case 4:
      return fast_gelu_of(values);
    case 5:
      return at::silu(values);
    default:
      return values;
  }
}

Tensor rows_of(In tensor, const Group& group) {
  return tensor.defined() ? tensor.narrow(0, group.start, group.size) : tensor;
}

Tensor as_column(In scale) {
  return scale.defined() && scale.dim() < 2 ? scale.reshape({-1, 1}) : scale;
}

// The weights with their biases, scales and offsets: either a tensor for each group or one stack
// for all.
class Experts {
 public:
  explicit Experts(Operands& o)
      : weights_(o.tensors("weight|x2")),
        biases_(o.tensors("bias")),
        scales_(o.tensors("scale")),
        offsets_(o.tensors("offset")),
        antiquant_scales_(o.tensors("antiquantScale")),
        antiquant_offsets_(o.tensors("antiquantOffset")) {}

  bool stacked() const { return weights_[0].dim() == 3; }
  int64_t count() const { return stacked() ? weights_[0].size(0) : std::ssize(weights_); }

  MatmulOperands operator[](int64_t index) const {
    const auto pick = [&](TensorList list) {
      return list.empty() ? Tensor() : stacked() ? list[0][index] : list.at(index);
    };
    MatmulOperands operands{.weight = pick(weights_),
                            .bias = pick(biases_),
                            .scale = pick(scales_),
                            .offset = pick(offsets_),
                            .antiquant_scale = pick(antiquant_scales_),
                            .antiquant_offset = pick(antiquant_offsets_)};
    if (is_mx(operands.antiquant_scale))
      operands.scale = std::exchange(operands.antiquant_scale, Tensor());
    return operands;
  }

 private:
  std::vector<Tensor> weights_, biases_, scales_, offsets_, antiquant_scales_, antiquant_offsets_;
};

std::vector<Group> listed_groups(Operands& o, int64_t count, int64_t total) {
  const auto type = static_cast<GroupList>(o.integer("groupListType", 0));
  return parse_group_list(o.integers("groupList"), type, count, total);
}

// Returns the groups that the tensors would form if concatenated along their first dimension.
std::vector<Group> groups_of(TensorList tensors) {
  std::vector<Group> groups;
  int64_t start = 0;
  for (In tensor : tensors) {
    groups.push_back({std::ssize(groups), start, tensor.size(0)});
    start += tensor.size(0);
  }
  return groups;
}

void split_along_m(Operands& o) {
  const std::vector<Tensor> x = o.tensors("x");
  const std::vector<Tensor> y = o.tensors("out|y");
  const Tensor x_scale = o.tensor("perTokenScale");
  const Experts experts(o);
  const bool x_per_group = !experts.stacked() && std::ssize(x) == experts.count();
  const bool y_per_group = !experts.stacked() && std::ssize(y) == experts.count();
  std::vector<Group> groups =
      listed_groups(o, experts.count(), x_per_group ? INT64_MAX : x[0].size(0));
  if (x_per_group) {
    for (const Group& group : groups) {
      TORCH_CHECK(group.size == x[group.index].size(0), "groupList gives group ", group.index, " ",
                  group.size, " rows, but its x has ", x[group.index].size(0));
    }
    groups = groups_of(x);
  }
  const bool narrow_floats =
      c10::isFloat8Type(x[0].scalar_type()) || x[0].scalar_type() == kHiFloat8;
  const bool has_float_scales = narrow_floats && !is_mx(x_scale);
  int64_t end = 0;
  for (const Group& group : groups) {
    if (group.size == 0) continue;
    MatmulOperands operands = experts[group.index];
    operands.x = x_per_group ? x[group.index] : rows_of(x[0], group);
    if (x_scale.defined()) {
      if (has_float_scales && operands.scale.dim() == 2) operands.block = kFp8Block;
      // [groups, 1] is a scale for each group even where there are as many rows.
      const bool by_group = x_scale.size(0) != x[0].size(0) ||
                            (has_float_scales && operands.block == 0 && x_scale.dim() == 2);
      operands.x_scale = as_column(by_group ? x_scale[group.index] : rows_of(x_scale, group));
    }
    Tensor values = activated(dequantizing_matmul(operands), o.integer("actType", 0));
    if (y[0].scalar_type() == at::kChar) values += packed_offsets(operands.scale);
    encode(y_per_group ? y[group.index] : rows_of(y[0], group), values);
    end = group.start + group.size;
  }
  if (!y_per_group) y[0].slice(0, end).zero_();
}

void split_along_k(Operands& o) {
  const Tensor x = o.tensor("x");
  const std::vector<Tensor> weights = o.tensors("weight");
  const std::vector<Tensor> y = o.tensors("out");
  const Tensor scale = o.tensor("scale");
  const Tensor x_scale = o.tensor("perTokenScale");
  const bool per_group = y[0].dim() == 2;
  const int64_t count = per_group ? std::ssize(y) : y[0].size(0);
  const int64_t blocks = x.size(1) / kFp8Block + count;
  const bool by_blocks =
      x_scale.defined() && x_scale.sizes() == IntArrayRef{x.size(0), blocks} &&
      scale.sizes() == IntArrayRef{blocks, (y[0].size(-1) + kFp8Block - 1) / kFp8Block};
  const int64_t block = is_mx(scale) ? 2 * kMxGroup : by_blocks ? kFp8Block : 0;
  for (const Group& group : per_group ? groups_of(weights) : listed_groups(o, count, x.size(1))) {
    const Tensor result = per_group ? y[group.index] : y[0][group.index];
    if (group.size == 0) {
      result.zero_();
      continue;
    }
    MatmulOperands operands{.x = x.narrow(1, group.start, group.size),
                            .weight = per_group ? weights[group.index] : rows_of(weights[0], group),
                            .block = block};
    if (block > 0) {
      // Each group starts a new block of scales, and has room for a partial one at its end.
      const int64_t first = group.start / block + group.index;
      const int64_t used = (group.size + block - 1) / block;
      operands.scale = scale.narrow(0, first, used);
      operands.x_scale = x_scale.narrow(1, first, used);
    } else if (scale.defined()) {
      operands.scale = scale[group.index];
      if (x_scale.defined()) operands.x_scale = as_column(x_scale[group.index]);
    }
    encode(result, dequantizing_matmul(operands));
  }
}

void grouped_matmul(Operands& o) {
  o.ignore({"tuningConfig"});
  o.integer("groupType", 0) == kAlongK ? split_along_k(o) : split_along_m(o);
}

void finalize_routing(Operands& o) {
  o.ignore({"tuningConfig"});
  const Tensor x = o.tensor("x1");
  const Tensor x_scale = o.tensor("pertokenScale");
  const Tensor logit = as_column(o.tensor("logit"));
  const Tensor row_index = o.tensor("rowIndex");
  const Tensor out = o.tensor("out").zero_();
  if (const Tensor shared = o.floats("sharedInput"); shared.defined()) {
    out.narrow(0, o.integer("sharedInputOffset"), shared.size(0))
        .add_(shared, o.real("sharedInputWeight"));
  }
  const Experts experts(o);
  for (const Group& group : listed_groups(o, experts.count(), x.size(0))) {
    if (group.size == 0) continue;
    MatmulOperands operands = experts[group.index];
    operands.x = rows_of(x, group);
    operands.x_scale = as_column(rows_of(x_scale, group));
    out.index_add_(0, checked_indices(rows_of(row_index, group), out.size(0)),
                   dequantizing_matmul(operands) * or_else(rows_of(logit, group), 1));
  }
}

}  // namespace

NAMED_KERNEL(GroupedMatmul, grouped_matmul);
NAMED_KERNEL(GroupedMatmulV4, grouped_matmul);
NAMED_KERNEL(GroupedMatmulV5, grouped_matmul);
NAMED_KERNEL(GroupedMatmulWeightNz, grouped_matmul);
NAMED_KERNEL(GroupedMatmulFinalizeRoutingV3, finalize_routing);
NAMED_KERNEL(GroupedMatmulFinalizeRoutingWeightNzV2, finalize_routing);

}  // namespace emu
