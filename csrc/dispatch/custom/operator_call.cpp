#include "csrc/dispatch/custom/named_arguments.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/StringUtil.h>

#include "csrc/dispatch/custom/logical_dtypes.h"

namespace npu {
namespace {

bool is_default(const c10::Argument& argument, const IValue& value) {
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return true;
  if (value.isList() && value.toListRef().empty()) return true;
  const std::optional<IValue>& standard = argument.default_value();
  return standard && !value.isTensor() && _fastEqualsForContainer(value, *standard);
}

}  // namespace

Arguments::Arguments(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values)
    : schema_(schema), values_(values) {
  for (const IValue& value : values) {
    const bool listed = value.isTensorList() && !value.toListRef().empty();
    const IValue& first = listed ? value.toListRef()[0] : value;
    if (!first.isTensor() || !first.toTensor().defined() || first.toTensor().is_cpu()) continue;
    device_ = first.toTensor().device();
    return;
  }
}

size_t Arguments::position_of(std::string_view name) const {
  const std::string_view first = name.substr(0, name.find('|'));
  const auto& declared = schema_.arguments();
  const auto found = std::ranges::find(declared, first, &c10::Argument::name);
  if (found != declared.end() || first.size() == name.size()) return found - declared.begin();
  return position_of(name.substr(first.size() + 1));
}

const IValue& Arguments::operator[](std::string_view name) {
  static const IValue kNone;
  const size_t position = position_of(name);
  if (position == values_.size()) return kNone;
  read_ |= uint64_t{1} << position;
  return values_[position];
}

bool Arguments::given(std::string_view name) {
  const size_t position = position_of(name);
  if (position == values_.size()) return false;
  const IValue& value = values_[position];
  if (value.isList()) return !value.toListRef().empty();
  return value.isTensor() ? value.toTensor().defined() : !value.isNone();
}

In Arguments::tensor(std::string_view name) {
  static const Tensor kUndefined;
  const IValue& value = (*this)[name];
  return value.isNone() ? kUndefined : value.toTensor();
}

c10::OptionalArrayRef<Tensor> Arguments::tensors(std::string_view name) {
  const IValue& value = (*this)[name];
  if (!given(name)) return std::nullopt;
  return TensorList(tensor_lists_.emplace_back(value.toTensorVector()));
}

at::OptionalIntArrayRef Arguments::integers(std::string_view name) {
  const IValue& value = (*this)[name];
  if (value.isNone()) return std::nullopt;
  std::vector<int64_t>& items = integer_lists_.emplace_back();
  // A symbolic value only goes to a launch that does not happen.
  for (const IValue& item : value.toListRef()) items.push_back(item.isInt() ? item.toInt() : 1);
  return IntArrayRef(items);
}

int64_t Arguments::integer(std::string_view name, int64_t if_none) {
  const IValue& value = (*this)[name];
  return value.isNone() ? if_none : value.toInt();
}

double Arguments::real(std::string_view name, double if_none) {
  const IValue& value = (*this)[name];
  return value.isNone() ? if_none : value.toScalar().toDouble();
}

bool Arguments::flag(std::string_view name, bool if_none) {
  const IValue& value = (*this)[name];
  return value.isNone() ? if_none : value.toScalar().toBool();
}

std::string_view Arguments::text(std::string_view name, std::string_view if_none) {
  const IValue& value = (*this)[name];
  return value.isNone() ? if_none : value.toStringView();
}

int64_t Arguments::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view chosen = text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, chosen);
  TORCH_CHECK(found != choices.end(), operator_name(), ": ", name, " is '", chosen,
              "', but must be one of ", c10::Join(", ", choices));
  return found - choices.begin();
}

ScalarType Arguments::dtype(std::string_view name, ScalarType if_none) {
  const IValue& value = (*this)[name];
  if (value.isNone()) return if_none;
  const std::optional<ScalarType> label = label_of_code(value.toInt());
  check(label.has_value(), name, " is ", value.toInt(), ", which is no dtype that CANN has");
  return *label;
}

Tensor Arguments::typed(std::string_view name) {
  In plain = tensor(name);
  const ScalarType label = dtype(std::string(name) + "_dtype", ScalarType::Undefined);
  if (!plain.defined()) return plain;
  return labelled(plain, label != ScalarType::Undefined ? label : label_of(plain));
}

void Arguments::accept(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) (*this)[name];
}

std::string_view Arguments::operator_name() const {
  const std::string_view name = schema_.name();
  return name.substr(name.find("::") + 2);
}

Tensor Arguments::result(c10::SymIntArrayRef shape, ScalarType dtype) const {
  if (is_meta()) return at::empty_symint(shape, at::dtype(dtype).device(device_));
  return empty(C10_AS_INTARRAYREF_SLOW(shape), dtype, device_.index());
}

Tensor Arguments::quantized_result(c10::SymIntArrayRef shape, ScalarType label) const {
  Shape held(shape);
  if (const int64_t count = elements_in_holder(label); count > 1) {
    check(!held.empty() && held.back() % count == 0, "results of 4 bits are packed by ", count,
          ", which does not divide the last size of ", shape);
    held.back() /= count;
  }
  return result(held, holder_of(label));
}

Results Arguments::call(std::string_view name, Named named) {
  const std::string_view base = name.substr(0, name.find('.'));
  const std::string overload(name.substr(std::min(base.size() + 1, name.size())));
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(
      c10::str("npu::", base).c_str(), overload.c_str());
  Results stack;
  size_t used = 0;
  for (const c10::Argument& argument : op.schema().arguments()) {
    const auto* found = std::ranges::find(named, std::string_view(argument.name()),
                                          &std::pair<std::string_view, IValue>::first);
    if (found != named.end()) {
      const bool undefined = found->second.isTensor() && !found->second.toTensor().defined();
      stack.push_back(undefined ? IValue() : found->second);
      ++used;
    } else if (has(argument.name())) {
      stack.push_back((*this)[argument.name()]);
    } else {
      stack.push_back(argument.default_value().value_or(IValue()));
    }
  }
  TORCH_INTERNAL_ASSERT(used == named.size(), name, " lacks an argument that it was given");
  op.callBoxed(stack);
  return stack;
}

void Arguments::check_rank(std::string_view name, int64_t least, int64_t most) {
  In operand = tensor(name);
  TORCH_CHECK(!operand.defined() || (operand.dim() >= least && operand.dim() <= most),
              operator_name(), ": ", name, " has the shape ", operand.sym_sizes(), ", but needs ",
              least, least < most ? c10::str(" to ", most) : "", " dimensions");
}

void Arguments::refuse_unread() const {
  for (size_t i = 0; i < values_.size(); ++i) {
    const c10::Argument& argument = schema_.arguments()[i];
    TORCH_CHECK_NOT_IMPLEMENTED((read_ >> i & 1) != 0 || is_default(argument, values_[i]),
                                operator_name(), " does not support the argument ", argument.name(),
                                " in this call. Leave it out.");
  }
}

}  // namespace npu
