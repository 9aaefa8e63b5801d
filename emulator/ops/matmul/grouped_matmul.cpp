#include "emulator/ops/matmul/grouped_matmul.h"

#include "abi/aclnn/matmul.h"
#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"

// A NAMED_KERNEL whose lists are checked. `results` is the position of its results.
#define LISTS_KERNEL(name, results) \
  CHECKED_NAMED_KERNEL(name, check_lists(aclnn::name, arguments, results), grouped_matmul)

namespace emu {
namespace {

constexpr int64_t kAlongK = 2;  // a groupType
constexpr int64_t kFp8Block = 128;

bool is_mx(In scale) { return scale.defined() && scale.scalar_type() == at::kFloat8_e8m0fnu; }

Tensor dequantized(In operand, In scale, int64_t k_dim, int64_t block) {
  if (is_mx(scale) && scale.dim() == 3) return mx_dequantized(operand, scale, k_dim);
  Tensor numbers = decoded(operand);
  if (!scale.defined()) return numbers;
  if (is_mx(scale)) {
    return numbers * expand_groups(decoded(scale), k_dim, numbers.size(k_dim), kMxGroup);
  }
  return numbers *
         expand_blocks(scale, numbers.size(0), numbers.size(1), k_dim == -1 ? 1 : block, block);
}

// The card splits x into two int4, which add up to x - 8. The caller's bias makes up for that.
Tensor int8_by_int4(const Factors& f, In weight) {
  const Tensor x = decoded(f.x);
  Tensor sum = (x - 8).matmul(dequantized(weight, f.scale, -2, 0)).add_(f.bias);
  if (f.offset.defined()) sum += x.sum(-1, /*keepdim=*/true) * f.offset;
  return sum.mul_(f.x_scale);
}

// In x's dtype. In float16 the card rounds the sum as well as the product.
Tensor widened_weight(const Factors& f, In weight) {
  const ScalarType dtype = f.x.scalar_type();
  if (dtype != at::kHalf || !f.antiquant_offset.defined()) {
    return antiquantized(weight, f.antiquant_scale, f.antiquant_offset).to(dtype);
  }
  const Tensor shifted = antiquantized(weight, at::ones({1}), f.antiquant_offset).to(dtype);
  return antiquantized(shifted, f.antiquant_scale, {}).to(dtype);
}

// A float32 weight beside a narrower x holds eight float4.
Tensor unpacked(In weight, In x) {
  if (weight.scalar_type() != at::kFloat || x.scalar_type() == at::kFloat) {
    return int4_if_packed(weight);
  }
  return weight.stride(-1) == 1 ? weight.view(kFloat4E2M1) : weight.mT().view(kFloat4E2M1).mT();
}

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

// The weights, and what goes with them: either a tensor for each group or one stack for all.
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

  Factors operator[](int64_t index) const {
    const auto pick = [&](TensorList list) {
      return list.empty() ? Tensor() : stacked() ? list[0][index] : list.at(index);
    };
    Factors f{.weight = pick(weights_),
              .bias = pick(biases_),
              .scale = pick(scales_),
              .offset = pick(offsets_),
              .antiquant_scale = pick(antiquant_scales_),
              .antiquant_offset = pick(antiquant_offsets_)};
    if (is_mx(f.antiquant_scale)) f.scale = std::exchange(f.antiquant_scale, Tensor());
    return f;
  }

 private:
  std::vector<Tensor> weights_, biases_, scales_, offsets_, antiquant_scales_, antiquant_offsets_;
};

std::vector<Group> listed_groups(Operands& o, int64_t count, int64_t total) {
  const auto type = static_cast<GroupList>(o.integer("groupListType", 0));
  return groups_in(o.integers("groupList"), type, count, total);
}

// For tensors that lie one after the other along their first dimension.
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
  const bool x_apart = !experts.stacked() && std::ssize(x) == experts.count();
  const bool y_apart = !experts.stacked() && std::ssize(y) == experts.count();
  std::vector<Group> groups = listed_groups(o, experts.count(), x_apart ? INT64_MAX : x[0].size(0));
  if (x_apart) {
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
    Factors f = experts[group.index];
    f.x = x_apart ? x[group.index] : rows_of(x[0], group);
    if (x_scale.defined()) {
      if (has_float_scales && f.scale.dim() == 2) f.block = kFp8Block;
      // [groups, 1] is a scale for each group even where there are as many rows.
      const bool by_group = x_scale.size(0) != x[0].size(0) ||
                            (has_float_scales && f.block == 0 && x_scale.dim() == 2);
      f.x_scale = as_column(by_group ? x_scale[group.index] : rows_of(x_scale, group));
    }
    Tensor values = activated(product_of(f), o.integer("actType", 0));
    if (y[0].scalar_type() == at::kChar) values += packed_offsets(f.scale);
    encode(y_apart ? y[group.index] : rows_of(y[0], group), values);
    end = group.start + group.size;
  }
  if (!y_apart) y[0].slice(0, end).zero_();
}

void split_along_k(Operands& o) {
  const Tensor x = o.tensor("x");
  const std::vector<Tensor> weights = o.tensors("weight");
  const std::vector<Tensor> y = o.tensors("out");
  const Tensor scale = o.tensor("scale");
  const Tensor x_scale = o.tensor("perTokenScale");
  const bool apart = y[0].dim() == 2;
  const int64_t count = apart ? std::ssize(y) : y[0].size(0);
  const int64_t blocks = x.size(1) / kFp8Block + count;
  const bool by_blocks =
      x_scale.defined() && x_scale.sizes() == IntArrayRef{x.size(0), blocks} &&
      scale.sizes() == IntArrayRef{blocks, (y[0].size(-1) + kFp8Block - 1) / kFp8Block};
  const int64_t block = is_mx(scale) ? 2 * kMxGroup : by_blocks ? kFp8Block : 0;
  for (const Group& group : apart ? groups_of(weights) : listed_groups(o, count, x.size(1))) {
    const Tensor result = apart ? y[group.index] : y[0][group.index];
    if (group.size == 0) {
      result.zero_();
      continue;
    }
    Factors f{.x = x.narrow(1, group.start, group.size),
              .weight = apart ? weights[group.index] : rows_of(weights[0], group),
              .block = block};
    if (block > 0) {
      // Each group starts a block of its own, and has room for one that is not full.
      const int64_t first = group.start / block + group.index;
      const int64_t used = (group.size + block - 1) / block;
      f.scale = scale.narrow(0, first, used);
      f.x_scale = x_scale.narrow(1, first, used);
    } else if (scale.defined()) {
      f.scale = scale[group.index];
      if (x_scale.defined()) f.x_scale = as_column(x_scale[group.index]);
    }
    encode(result, product_of(f));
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
  if (const Tensor shared = o.numbers("sharedInput"); shared.defined()) {
    out.narrow(0, o.integer("sharedInputOffset"), shared.size(0))
        .add_(shared, o.real("sharedInputWeight"));
  }
  const Experts experts(o);
  for (const Group& group : listed_groups(o, experts.count(), x.size(0))) {
    if (group.size == 0) continue;
    Factors f = experts[group.index];
    f.x = rows_of(x, group);
    f.x_scale = as_column(rows_of(x_scale, group));
    out.index_add_(0, checked_indices(rows_of(row_index, group), out.size(0)),
                   product_of(f) * or_else(rows_of(logit, group), 1));
  }
}

// The size of one of the last two dimensions, in numbers.
int64_t numbers_along(const View& view, int dim, bool holds_eight) {
  const size_t position = view.rank + dim;
  return view.sizes()[position] *
         (holds_eight && position == packed_dimension(view.strides()) ? 8 : 1);
}

// The lists start with x and weight, and five that go with the weights follow.
void check_lists(const aclnn::Declaration& declared, const Word* arguments, size_t results) {
  constexpr size_t kLists = 7;
  constexpr size_t kGroupType = 13;
  const auto list = [&](size_t position) {
    const auto* given = aclnn::from_word<const aclTensorList*>(arguments[position]);
    return given != nullptr ? given->items : decltype(given->items)();
  };
  const auto x = list(0);
  const auto weights = list(1);
  const auto y = list(results);
  refuse_unless(!x.empty() && !weights.empty() && !y.empty(),
                "x, weight and the result each need a tensor");
  const View& first = weights[0]->view;
  const bool holds_eight =
      first.dtype == ACL_INT32 || (first.dtype == ACL_FLOAT && x[0]->view.dtype != ACL_FLOAT);
  const bool along_k =
      results > kGroupType && aclnn::from_word<int64_t>(arguments[kGroupType]) == kAlongK;
  const bool shares_k = along_k && y[0]->view.rank == 2;

  for (size_t position = 0; position < kLists; ++position) {
    const auto items = list(position);
    if (items.empty() || (position > 1 && items.size() == 1 && items[0]->view.numel == 0)) continue;
    const std::string_view name = declared.parameter_name(position);
    refuse_unless(position == 0 || items.size() == weights.size(), name, " has ", items.size(),
                  " tensors, but weight has ", weights.size());
    for (size_t i = 0; i < items.size(); ++i) {
      const View& item = items[i]->view;
      refuse_unless(
          item.dtype == items[0]->view.dtype && item.rank == items[0]->view.rank && item.rank > 0,
          name, " holds both ", items[0]->view, " and ", item);
      if (position < 2 || along_k) continue;
      const bool paired = item.dtype == ACL_FLOAT8_E8M0 && item.rank == 3;
      refuse_unless(first.rank == 3 ? item.sizes()[0] == first.sizes()[0]
                                    : item.sizes()[item.rank - (paired ? 2 : 1)] ==
                                          numbers_along(weights[i]->view, -1, holds_eight),
                    name, " ", item, " does not fit the weight ", weights[i]->view);
    }
  }

  int64_t k_used = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const View& left = x[std::min(i, x.size() - 1)]->view;
    const View& right = weights[i]->view;
    const View& result = y[std::min(i, y.size() - 1)]->view;
    const int64_t k = numbers_along(left, -1, left.dtype == ACL_INT32);
    k_used = (shares_k ? k_used : 0) + numbers_along(right, -2, holds_eight);
    refuse_unless(shares_k ? k_used <= k : k_used == k, "x ", left,
                  " cannot be multiplied by the weight ", right);
    refuse_unless(result.rank > 1 && result.sizes().back() == numbers_along(right, -1, holds_eight),
                  "the result ", result, " does not have the columns of the weight ", right);
  }
}

}  // namespace

std::vector<Group> groups_in(IntArrayRef list, GroupList type, int64_t count, int64_t total) {
  const size_t step = type == GroupList::kIndicesAndSizes ? 2 : 1;
  std::vector<Group> groups;
  int64_t start = 0;
  for (size_t i = 0; i + step <= list.size(); i += step) {
    const int64_t index = step == 2 ? list[i] : static_cast<int64_t>(i);
    const int64_t value = list[i + step - 1];
    const int64_t before = type == GroupList::kEnds ? start : 0;
    TORCH_CHECK(index >= 0 && index < count, "the list of groups names group ", index, " of ",
                count);
    TORCH_CHECK(value >= before && value - before <= total - start, "the list of groups has ",
                value, " for group ", index, ", which starts at ", start, " of ", total);
    groups.push_back({index, start, value - before});
    start += value - before;
  }
  return groups;
}

Tensor product_of(const Factors& f) {
  const Tensor x = int4_if_packed(f.x);
  const Tensor weight = unpacked(f.weight, x);
  if (x.scalar_type() == at::kChar && weight.scalar_type() == kInt4) return int8_by_int4(f, weight);
  const bool early_bias = f.bias.defined() && f.bias.scalar_type() == at::kInt;
  Tensor sum;
  if (f.antiquant_scale.defined()) {
    sum = cube_product(x, widened_weight(f, weight));
  } else if (f.scale.defined() && f.scale.dim() > 1) {
    sum = dequantized(x, f.x_scale, -1, f.block).matmul(dequantized(weight, f.scale, -2, f.block));
  } else {
    sum = cube_product(x, weight);
    if (early_bias) sum += f.bias;
    if (f.scale.defined()) sum = sum * scale_numbers(f.scale).reshape({-1});
    if (f.x_scale.defined()) sum = sum * f.x_scale;
  }
  return f.bias.defined() && !early_bias ? sum.add_(f.bias) : sum;
}

LISTS_KERNEL(GroupedMatmul, 9);
LISTS_KERNEL(GroupedMatmulV4, 16);
LISTS_KERNEL(GroupedMatmulV5, 17);
LISTS_KERNEL(GroupedMatmulWeightNz, 18);
NAMED_KERNEL(GroupedMatmulFinalizeRoutingV3, finalize_routing);
NAMED_KERNEL(GroupedMatmulFinalizeRoutingWeightNzV2, finalize_routing);

}  // namespace emu
