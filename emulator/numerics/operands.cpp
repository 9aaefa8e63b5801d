// Reads a kernel's arguments by name, and checks that none was left unread.
#include "emulator/numerics/operands.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/low_precision.h"

namespace emu {

void Operands::run(const ParameterTable& parameters, Value* values, void (*kernel)(Operands&)) {
  const aclnn::Declaration& declared = parameters.declared;
  Operands operands(parameters, values);
  kernel(operands);
  for (size_t i = 0; i < declared.kinds.size(); ++i) {
    if ((operands.read_ >> i & 1) != 0 || values[i].size == 0) continue;
    const Kind kind = declared.kinds[i];
    const bool given = kind <= Kind::kTensorList
                           ? aclnn::from_word<Tensor*>(values[i].word)->numel() > 0
                           : kind == Kind::kIntArray;
    TORCH_CHECK(!given, declared.parameter_name(i), " is not emulated in such a call");
  }
}

std::vector<Tensor> Operands::tensors(ParameterName name) {
  const size_t position = parameters_.find(name);
  if (position == ParameterTable::kUndeclared) return {};
  read_ |= uint64_t{1} << position;
  const Value value = values_[position];
  std::vector<Tensor> items = TensorList(aclnn::from_word<Tensor*>(value.word), value.size).vec();
  if (declared_.optional.contains(position) && items.size() == 1 && items[0].numel() == 0)
    return {};
  if (declared_.fractal.contains(position))
    std::ranges::transform(items, items.begin(), from_fractal);
  return items;
}

Tensor Operands::tensor(ParameterName name) {
  const std::vector<Tensor> items = tensors(name);
  return items.empty() ? Tensor() : items[0];
}

Tensor Operands::floats(ParameterName name) { return decoded(tensor(name)); }

std::vector<int64_t> Operands::integers(ParameterName name) {
  const size_t position = parameters_.find(name);
  if (position == ParameterTable::kUndeclared) return {};
  if (declared_.kinds[position] == Kind::kIntArray) {
    read_ |= uint64_t{1} << position;
    return detail::Decoder<IntArrayRef>::get(values_[position]).vec();
  }
  const Tensor given = tensor(name);
  if (!given.defined()) return {};
  const Tensor wide = given.to(at::kLong).contiguous();
  return IntArrayRef(wide.const_data_ptr<int64_t>(), wide.numel()).vec();
}

int64_t Operands::integer(ParameterName name, std::optional<int64_t> if_undeclared) const {
  if (if_undeclared && !has(name)) return *if_undeclared;
  const size_t position = parameters_.at(name);
  return aclnn::integer_from_word(declared_.kinds[position], values_[position].word);
}

double Operands::real(ParameterName name, std::optional<double> if_undeclared) const {
  if (if_undeclared && !has(name)) return *if_undeclared;
  const size_t position = parameters_.at(name);
  return aclnn::real_from_word(declared_.kinds[position], values_[position].word);
}

std::string_view Operands::text(ParameterName name, std::string_view if_absent) const {
  if (!if_absent.empty() && !has(name)) return if_absent;
  const Value value = values_[parameters_.at(name)];
  return value.size > 0 ? detail::Decoder<std::string_view>::get(value) : if_absent;
}

void Operands::store(ParameterName name, In values, std::string_view rounding) {
  const Tensor result = tensor(name);
  if (result.defined() && result.numel() > 0) encode(result, values, rounding);
}

void Operands::ignore(ParameterNames names) {
  for (const ParameterName name : names) {
    if (has(name)) read_ |= uint64_t{1} << parameters_.find(name);
  }
}

}  // namespace emu
