// Folds tensors of more than CANN's 8 dimensions into fewer. Most operators need only one
// dimension, or the two of a matrix.
#include <ATen/ExpandUtils.h>

#include "abi/aclnn_entry.h"
#include "csrc/dispatch/substitutes.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using c10::IValue;
using torch::jit::Stack;

template <class Change>
void change_tensors(std::span<IValue> values, const Change& change) {
  for (IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
    if (!value.isTensorList()) continue;
    std::vector<Tensor> tensors = value.toTensorVector();
    for (Tensor& tensor : tensors) tensor = change(tensor);
    value = std::move(tensors);
  }
}

void run_flat(const c10::OperatorHandle& op, Stack& values, TensorList operands) {
  at::DimVector sizes;
  for (In operand : operands) sizes = at::infer_size_dimvector(sizes, operand.sizes());
  // A 0-d operand has a lower priority in type promotion, so it stays 0-d.
  change_tensors(values, [&](In tensor) {
    return tensor.dim() == 0 ? tensor : tensor.expand(sizes).reshape({-1});
  });
  op.callBoxed(values);
  change_tensors(values, [&](In result) { return result.view(sizes); });
}

// The dimensions in the operator's `dim` argument become the columns, and the others the rows.
bool run_on_matrices(const c10::OperatorHandle& op, Stack& values, TensorList operands,
                     In highest_rank) {
  const c10::FunctionSchema& schema = op.schema();
  auto position = schema.argumentIndexWithName("dim");
  if (!position) position = schema.argumentIndexWithName("dims");
  const auto keep_position = schema.argumentIndexWithName("keepdim");
  if (!position || (!keep_position && values[*position].isNone())) return false;

  IValue& named = values[*position];
  const bool listed = named.isList();
  const auto chosen = reduced_dims(highest_rank, named.isInt() ? at::DimVector{named.toInt()}
                                                 : listed      ? named.toDimVector()
                                                               : at::DimVector());
  at::DimVector last(chosen.size());
  std::iota(last.begin(), last.end(), highest_rank.dim() - std::ssize(chosen));
  const Tensor model = highest_rank.movedim(chosen, last);
  const IntArrayRef rows = model.sizes().slice(0, last[0]);
  for (In operand : operands) {
    const bool fits = operand.dim() == highest_rank.dim()
                          ? operand.movedim(chosen, last).sizes().slice(0, last[0]) == rows
                          : operand.dim() <= 1;
    if (!fits) return false;
  }

  change_tensors(values, [&](In tensor) {
    if (tensor.dim() <= 1) return tensor;
    const Tensor moved = tensor.movedim(chosen, last).flatten(last[0]);
    return moved.reshape({c10::multiply_integers(rows), moved.size(-1)});
  });
  const bool squeezed = keep_position && !values[*keep_position].toBool();
  if (keep_position) values[*keep_position] = true;
  if (!named.isNone()) named = listed ? IValue(std::vector<int64_t>{1}) : IValue(1);
  op.callBoxed(values);
  change_tensors(values, [&](In result) {
    if (squeezed) return result.view(rows);
    at::DimVector sizes(model.sizes());
    if (keep_position || chosen.size() == 1)
      std::fill(sizes.begin() + last[0], sizes.end(), result.size(1));
    return result.reshape(sizes).movedim(last, chosen).contiguous();
  });
  return true;
}

}  // namespace

bool run_folded(const c10::OperatorHandle& op, Stack& stack) {
  const size_t count = op.schema().arguments().size();
  Stack values = torch::jit::last(stack, count).vec();
  std::vector<Tensor> operands;
  change_tensors(values, [&](In tensor) { return operands.emplace_back(tensor); });
  const auto highest_rank = std::ranges::max_element(operands, {}, &Tensor::dim);
  if (highest_rank == operands.end() || highest_rank->dim() <= aclnn::kMaxRank) return false;

  if (op.hasTag(at::Tag::pointwise)) {
    run_flat(op, values, operands);
  } else if (!run_on_matrices(op, values, operands, *highest_rank)) {
    return false;
  }
  torch::jit::drop(stack, count);
  stack.insert(stack.end(), values.begin(), values.end());
  return true;
}

}  // namespace npu
