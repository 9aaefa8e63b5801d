// Reading a fused operator's arguments, allocating its outputs, and calling other operators.
#include "csrc/dispatch/custom/operator_call.h"

#include <c10/util/StringUtil.h>

#include <numeric>

#include "csrc/dispatch/custom/logical_dtypes.h"

namespace npu {
namespace {

bool is_default(const c10::Argument& argument, const IValue& value) {
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return true;
  if (value.isList() && value.toListRef().empty()) return true;
  const std::optional<IValue>& standard = argument.default_value();
  return standard && !value.isTensor() && _fastEqualsForContainer(value, *standard);
}

// Returns the number of arguments if the schema has none of the alternatives in `name`.
size_t position_of(const c10::FunctionSchema& schema, std::string_view name,
                   std::string_view suffix = "") {
  const std::string_view first = name.substr(0, name.find('|'));
  const auto& declared = schema.arguments();
  const auto found = std::ranges::find_if(declared, [&](const c10::Argument& argument) {
    const std::string_view candidate = argument.name();
    return candidate.size() == first.size() + suffix.size() && candidate.starts_with(first) &&
           candidate.ends_with(suffix);
  });
  if (found != declared.end() || first.size() == name.size()) return found - declared.begin();
  return position_of(schema, name.substr(first.size() + 1), suffix);
}

// Undefined stands for the tensor's own logical dtype.
Tensor with_named_dtype(In tensor, ScalarType named) {
  return named == ScalarType::Undefined ? reinterpreted(tensor) : reinterpreted(tensor, named);
}

}  // namespace

CallState::CallState(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values)
    : schema(schema), values(values) {
  for (const IValue& value : values) {
    const bool listed = value.isTensorList() && !value.toListRef().empty();
    const IValue& first = listed ? value.toListRef()[0] : value;
    if (!first.isTensor() || !first.toTensor().defined() || first.toTensor().is_cpu()) continue;
    device = first.toTensor().device();
    return;
  }
}

std::string_view OperatorCall::operator_name() const {
  const std::string_view name = state_->schema.name();
  return name.substr(name.find("::") + 2);
}

Tensor OperatorCall::result(c10::SymIntArrayRef shape, ScalarType dtype) const {
  if (is_meta()) return at::empty_symint(shape, at::dtype(dtype).device(state_->device));
  return empty(C10_AS_INTARRAYREF_SLOW(shape), dtype, state_->device.index());
}

Tensor OperatorCall::quantized_result(c10::SymIntArrayRef shape, ScalarType logical_dtype) const {
  Shape stored(shape);
  if (const int64_t count = packing_factor(logical_dtype); count > 1) {
    check(!stored.empty() && stored.back() % count == 0, "results of 4 bits are packed by ", count,
          ", which does not divide the last size of ", shape);
    stored.back() /= count;
  }
  return result(stored, storage_dtype_of(logical_dtype));
}

void OperatorCall::refuse_unread() const {
  for (size_t i = 0; i < state_->values.size(); ++i) {
    const c10::Argument& argument = state_->schema.arguments()[i];
    TORCH_CHECK_NOT_IMPLEMENTED(
        (state_->read >> i & 1) != 0 || is_default(argument, state_->values[i]), operator_name(),
        " does not support the argument ", argument.name(), " in this call. Leave it out.");
  }
}

NamedArgument OperatorCall::find(std::string_view name, std::string_view suffix) const {
  const size_t position = position_of(state_->schema, name, suffix);
  if (!suffix.empty() && position < state_->values.size())
    name = state_->schema.arguments()[position].name();
  return {*this, name, position};
}

Tensor OperatorCall::find_typed(std::string_view name) const {
  return with_named_dtype(find(name).tensor(), find(name, "_dtype").dtype(ScalarType::Undefined));
}

std::vector<Tensor> OperatorCall::find_typed_tensors(std::string_view name) const {
  std::vector<Tensor> tensors = find(name).tensors().value_or(TensorList()).vec();
  const ScalarType named = find(name, "_dtype").dtype(ScalarType::Undefined);
  for (Tensor& tensor : tensors) tensor = with_named_dtype(tensor, named);
  return tensors;
}

bool NamedArgument::given() const {
  if (!exists()) return false;
  const IValue& passed = call_.state_->values[position_];
  if (passed.isList()) return !passed.toListRef().empty();
  return passed.isTensor() ? passed.toTensor().defined() : !passed.isNone();
}

const IValue& NamedArgument::value() const {
  static const IValue kNone;
  if (!exists()) return kNone;
  call_.state_->read |= uint64_t{1} << position_;
  return call_.state_->values[position_];
}

In NamedArgument::tensor() const {
  static const Tensor kUndefined;
  const IValue& passed = value();
  return passed.isNone() ? kUndefined : passed.toTensor();
}

c10::OptionalArrayRef<Tensor> NamedArgument::tensors() const {
  const IValue& passed = value();
  if (!given()) return std::nullopt;
  return TensorList(call_.state_->tensor_lists.emplace_back(passed.toTensorVector()));
}

at::OptionalIntArrayRef NamedArgument::integers() const {
  const IValue& passed = value();
  if (passed.isNone()) return std::nullopt;
  std::vector<int64_t>& items = call_.state_->integer_lists.emplace_back();
  // A symbolic value occurs only on meta tensors, where nothing is launched, so 1 can replace it.
  for (const IValue& item : passed.toListRef()) items.push_back(item.isInt() ? item.toInt() : 1);
  return IntArrayRef(items);
}

int64_t NamedArgument::integer(int64_t if_none) const {
  const IValue& passed = value();
  return passed.isNone() ? if_none : passed.toInt();
}

double NamedArgument::real(double if_none) const {
  const IValue& passed = value();
  return passed.isNone() ? if_none : passed.toScalar().toDouble();
}

bool NamedArgument::flag(bool if_none) const {
  const IValue& passed = value();
  return passed.isNone() ? if_none : passed.toScalar().toBool();
}

std::string_view NamedArgument::text(std::string_view if_none) const {
  const IValue& passed = value();
  return passed.isNone() ? if_none : passed.toStringView();
}

int64_t NamedArgument::choice(std::initializer_list<std::string_view> choices) const {
  const std::string_view chosen = text(*choices.begin());
  const auto* found = std::ranges::find(choices, chosen);
  TORCH_CHECK(found != choices.end(), call_.operator_name(), ": ", name_, " is '", chosen,
              "', but must be one of ", c10::Join(", ", choices));
  return found - choices.begin();
}

ScalarType NamedArgument::dtype(ScalarType if_none) const {
  const IValue& passed = value();
  if (passed.isNone()) return if_none;
  const std::optional<ScalarType> known = dtype_from_code(passed.toInt());
  check(known.has_value(), " is ", passed.toInt(), ", which is no dtype that CANN has");
  return *known;
}

In NamedArgument::check_rank(int64_t least, int64_t most) const {
  In operand = tensor();
  TORCH_CHECK(!operand.defined() || (operand.dim() >= least && operand.dim() <= most),
              call_.operator_name(), ": ", name_, " has the shape ", operand.sym_sizes(),
              ", but needs ", least, least < most ? c10::str(" to ", most) : "", " dimensions");
  return operand;
}

c10::OperatorHandle operator_handle(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('.'));
  const std::string overload(name.substr(std::min(base.size() + 1, name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(std::string("npu::").append(base).c_str(),
                                                        overload.c_str());
}

NestedCall::NestedCall(std::string_view name)
    : op_(operator_handle(name)), stack_(op_.schema().arguments().size()) {}

void NestedCall::set(std::string_view name, const IValue& value) {
  const size_t position = position_of(op_.schema(), name);
  stack_.at(position) = value.isTensor() && !value.toTensor().defined() ? IValue() : value;
  set_ |= uint64_t{1} << position;
}

Results NestedCall::run(const OperatorCall* caller) {
  for (size_t i = 0; i < stack_.size(); ++i) {
    if ((set_ >> i & 1) != 0) continue;
    const c10::Argument& argument = op_.schema().arguments()[i];
    const std::optional<NamedArgument> inherited =
        caller != nullptr ? std::optional(caller->find(argument.name())) : std::nullopt;
    stack_[i] = inherited && inherited->exists() ? inherited->value()
                                                 : argument.default_value().value_or(IValue());
  }
  op_.callBoxed(stack_);
  return std::move(stack_);
}

SymInt row_count(In tensor) {
  const Shape rows = without_dim(tensor, -1);
  return std::accumulate(rows.begin(), rows.end(), SymInt(1), std::multiplies<>());
}

}  // namespace npu
