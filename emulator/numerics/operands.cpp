#include "emulator/numerics/operands.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/low_precision.h"

namespace emu {

Operands::Operands(const aclnn::Declaration& declared, Value* values)
    : declared_(declared), values_(values) {
  std::string_view rest = declared.parameters;
  for (size_t i = 0; i < declared.kinds.size(); ++i) {
    const std::string_view parameter = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
    names_[i] = parameter.substr(parameter.find_last_of(" *") + 1);
    for (const std::string_view ending : {"Optional", "Out", "Ref"}) {
      if (names_[i].ends_with(ending)) names_[i].remove_suffix(ending.size());
    }
  }
}

void Operands::run(const aclnn::Declaration& declared, Value* values, void (*kernel)(Operands&)) {
  Operands operands(declared, values);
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

size_t Operands::position_of(std::string_view name) const {
  const size_t count = declared_.kinds.size();
  const std::string_view first = name.substr(0, name.find('|'));
  // An input and an output may differ only in their endings. "xOut" then finds the output.
  const bool output = first.ends_with("Out");
  const std::string_view stem = first.substr(0, first.size() - (output ? 3 : 0));
  for (size_t i = 0; i < count; ++i) {
    if (names_[i] == first || (names_[i] == stem && declared_.written.contains(i))) return i;
  }
  return first.size() == name.size() ? count : position_of(name.substr(first.size() + 1));
}

std::vector<Tensor> Operands::tensors(std::string_view name) {
  const size_t position = position_of(name);
  if (position == declared_.kinds.size()) return {};
  read_ |= uint64_t{1} << position;
  const Value value = values_[position];
  std::vector<Tensor> items = TensorList(aclnn::from_word<Tensor*>(value.word), value.size).vec();
  if (declared_.optional.contains(position) && items.size() == 1 && items[0].numel() == 0)
    return {};
  if (declared_.fractal.contains(position))
    std::ranges::transform(items, items.begin(), from_fractal);
  return items;
}

Tensor Operands::tensor(std::string_view name) {
  const std::vector<Tensor> items = tensors(name);
  return items.empty() ? Tensor() : items[0];
}

Tensor Operands::numbers(std::string_view name) { return decoded(tensor(name)); }

std::vector<int64_t> Operands::integers(std::string_view name) {
  const size_t position = position_of(name);
  if (position == declared_.kinds.size()) return {};
  if (declared_.kinds[position] == Kind::kIntArray) {
    read_ |= uint64_t{1} << position;
    return detail::Decoder<IntArrayRef>::get(values_[position]).vec();
  }
  const Tensor given = tensor(name);
  if (!given.defined()) return {};
  const Tensor wide = given.to(at::kLong).contiguous();
  return IntArrayRef(wide.const_data_ptr<int64_t>(), wide.numel()).vec();
}

size_t Operands::position_of_number(std::string_view name, bool required) const {
  TORCH_INTERNAL_ASSERT(!required || has(name), declared_.name, " has no parameter ", name);
  return position_of(name);
}

int64_t Operands::integer(std::string_view name, std::optional<int64_t> if_lacking) const {
  const size_t i = position_of_number(name, !if_lacking);
  if (i == declared_.kinds.size()) return *if_lacking;
  return aclnn::integer_from_word(declared_.kinds[i], values_[i].word);
}

double Operands::real(std::string_view name, std::optional<double> if_lacking) const {
  const size_t i = position_of_number(name, !if_lacking);
  if (i == declared_.kinds.size()) return *if_lacking;
  return aclnn::real_from_word(declared_.kinds[i], values_[i].word);
}

std::string_view Operands::text(std::string_view name, std::string_view if_absent) const {
  const size_t i = position_of_number(name, if_absent.empty());
  if (i == declared_.kinds.size() || values_[i].size == 0) return if_absent;
  return detail::Decoder<std::string_view>::get(values_[i]);
}

void Operands::store(std::string_view name, In values, std::string_view rounding) {
  const Tensor result = tensor(name);
  if (result.defined() && result.numel() > 0) encode(result, values, rounding);
}

void Operands::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (has(name)) read_ |= uint64_t{1} << position_of(name);
  }
}

}  // namespace emu
