// Evaluates the shape patterns and rules of the .ini files, and explains those that fail.
#include "emulator/opapi/rules.h"

#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "emulator/opapi/dtype_promotion.h"

namespace emu {
namespace {

// Removes and returns the text before the first separator.
std::string_view take_until(std::string_view& rest, std::string_view separator) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), first.size() + separator.size()));
  return first;
}

template <class T>
double stored_as(const ScalarValue& scalar) {
  T value;
  std::memcpy(&value, scalar.bytes.data(), sizeof(T));
  return static_cast<double>(value);
}

double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double special = fraction == 0 ? INFINITY : NAN;
  const double finite =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  return std::copysign(exponent == 31 ? special : finite, bits >> 15 != 0 ? -1 : 1);
}

double real_part(const ScalarValue& scalar) {
  const auto low_bits = static_cast<uint16_t>(stored_as<uint16_t>(scalar));
  // clang-format off
  switch (scalar.dtype) {
    case ACL_DOUBLE: case ACL_COMPLEX128: return stored_as<double>(scalar);
    case ACL_FLOAT: case ACL_COMPLEX64: return stored_as<float>(scalar);
    case ACL_FLOAT16: case ACL_COMPLEX32: return from_float16(low_bits);
    case ACL_BF16: return std::bit_cast<float>(uint32_t{low_bits} << 16);
    case ACL_INT64: return stored_as<int64_t>(scalar);
    case ACL_INT32: return stored_as<int32_t>(scalar);
    case ACL_INT16: return stored_as<int16_t>(scalar);
    case ACL_INT8: return stored_as<int8_t>(scalar);
    case ACL_UINT64: return stored_as<uint64_t>(scalar);
    case ACL_UINT32: return stored_as<uint32_t>(scalar);
    case ACL_UINT16: return low_bits;
    default: return stored_as<uint8_t>(scalar);
  }
  // clang-format on
}

template <class T>
bool is_within(double value) {
  return value >= static_cast<double>(std::numeric_limits<T>::lowest()) &&
         value <= static_cast<double>(std::numeric_limits<T>::max());
}

bool is_representable(double value, aclDataType dtype) {
  // clang-format off
  switch (dtype) {
    case ACL_FLOAT: case ACL_COMPLEX64: return is_within<float>(value);
    case ACL_FLOAT16: case ACL_COMPLEX32: return std::abs(value) <= 65504;
    case ACL_BF16: return std::abs(value) <= 0x1.fep127;
    case ACL_INT64: return is_within<int64_t>(value);
    case ACL_INT32: return is_within<int32_t>(value);
    case ACL_INT16: return is_within<int16_t>(value);
    case ACL_INT8: return is_within<int8_t>(value);
    case ACL_UINT64: return is_within<uint64_t>(value);
    case ACL_UINT32: return is_within<uint32_t>(value);
    case ACL_UINT16: return is_within<uint16_t>(value);
    case ACL_UINT8: return is_within<uint8_t>(value);
    default: return true;
  }
  // clang-format on
}

}  // namespace

bool Rules::finish() {
  parameters_seen_ = bindings_seen_ = 0;
  chip_seen_ = release_seen_ = false;
  return !std::exchange(undecided_, false);
}

std::string Rules::explain(std::string_view rule) const {
  std::string facts;
  const auto add = [&](const std::string& fact) { facts += (facts.empty() ? "" : ", ") + fact; };
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if ((bindings_seen_ >> i & 1) != 0) add(describe(bindings_[i]));
  }
  for (size_t i = 0; i < declared_.kinds.size(); ++i) {
    if ((parameters_seen_ >> i & 1) != 0) add(describe(i));
  }
  if (chip_seen_) add(emu::text("the chip is ", operator_settings().chip.name));
  if (release_seen_) add("CANN is " + operator_settings().cann_version);
  return emu::text("it requires ", rule, ", but ", facts);
}

void Rules::require(bool holds, const char* rule, aclnnStatus status) {
  if (!holds && !undecided_) [[unlikely]] {
    if (status != kLate) fail(status, explain(rule));
    if (!requirements_.late_refusal)
      requirements_.late_refusal = std::make_exception_ptr(LateRefusal(explain(rule)));
  }
  finish();
}

bool Rules::stops(bool condition) {
  requirements_.does_nothing = finish() && condition;
  return requirements_.does_nothing;
}

void Rules::use_ai_cpu(bool condition) { requirements_.uses_ai_cpu |= finish() && condition; }

void Rules::read_strides(bool condition) {
  if (finish() && condition) requirements_.contiguous_copies = 0;
}

void Rules::add_workspace(int64_t bytes) {
  finish();
  requirements_.scratch += std::max<int64_t>(bytes, 0);
}

void Rules::require_shape(size_t position, std::string_view patterns) {
  if (fits({position}, patterns)) return void(finish());
  std::string wanted;
  for (std::string_view rest = patterns; !rest.empty();) {
    wanted += emu::text(wanted.empty() ? "[" : " or [", take_until(rest, " | "), "]");
  }
  require(false,
          emu::text(declared_.parameter_name(position), " to have the shape ", wanted).c_str());
}

void Rules::require_absent(size_t position) {
  refuse_unless(!given(position), declared_.parameter_name(position), " is not emulated");
  finish();
}

bool Rules::fits(Operand tensor, std::string_view patterns) {
  const View* found = consult(tensor);
  if (found == nullptr) return true;
  const size_t bound_before = bindings_.size();
  do {
    if (fits_one(tensor.position, found->sizes(), take_until(patterns, " | "))) return true;
    bindings_.resize(bound_before);
  } while (!patterns.empty());
  return false;
}

bool Rules::fits_one(size_t position, Sizes sizes, std::string_view pattern) {
  while (!pattern.empty()) {
    const std::string_view word = take_until(pattern, " ");
    const bool many = word.starts_with("...");
    const size_t words_left = pattern.empty() ? 0 : std::ranges::count(pattern, ' ') + 1;
    if (sizes.size() < (many ? words_left : 1)) return false;
    const Sizes part = sizes.first(many ? sizes.size() - words_left : 1);
    sizes = sizes.subspan(part.size());
    int64_t number = 0;
    if (std::from_chars(word.begin(), word.end(), number).ec == std::errc()) {
      if (part[0] != number) return false;
    } else if (word != "_" && word != "..._" && !bind(word, part, position)) {
      return false;
    }
  }
  return sizes.empty();
}

bool Rules::bind(std::string_view symbol, Sizes sizes, size_t position) {
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (bindings_[i].symbol != symbol) continue;
    bindings_seen_ |= uint64_t{1} << i;
    return std::ranges::equal(bindings_[i].sizes, sizes);
  }
  bindings_.push_back({symbol, sizes, position});
  return true;
}

int64_t Rules::size(std::string_view symbol) {
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (bindings_[i].symbol != symbol) continue;
    bindings_seen_ |= uint64_t{1} << i;
    return bindings_[i].sizes[0];
  }
  undecided_ = true;
  return 1;
}

const View* Rules::view(Operand tensor) const {
  const auto [position, index] = tensor;
  if (arguments_[position] == 0) return nullptr;
  const aclTensor* found = nullptr;
  if (declared_.kinds[position] == Kind::kTensor) {
    found = argument<const aclTensor*>(position);
  } else {
    const auto list = argument<const aclTensorList*>(position)->items;
    const size_t at = index < 0 ? index + list.size() : index;
    if (at >= list.size()) return nullptr;
    found = list[at];
  }
  return found->view.numel == 0 && declared_.optional.contains(position) ? nullptr : &found->view;
}

const View* Rules::consult(Operand tensor) {
  parameters_seen_ |= uint64_t{1} << tensor.position;
  const View* found = view(tensor);
  undecided_ |= found == nullptr;
  return found;
}

const ScalarValue* Rules::consult_scalar(Operand scalar) {
  const auto [position, index] = scalar;
  const int64_t count = length(position);
  const int64_t at = index < 0 ? index + count : index;
  if (at < 0 || at >= count) {
    undecided_ = true;
    return nullptr;
  }
  return declared_.kinds[position] == Kind::kScalar
             ? &argument<const aclScalar*>(position)->value
             : &argument<const aclScalarList*>(position)->items[at]->value;
}

bool Rules::is_null(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  return arguments_[position] == 0;
}

bool Rules::given(size_t position) { return length(position) > 0; }

int64_t Rules::length(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  if (arguments_[position] == 0) return 0;
  switch (declared_.kinds[position]) {
    case Kind::kTensor:
      return view({position}) != nullptr ? 1 : 0;
    case Kind::kTensorList:
      return view({position}) ? std::ssize(argument<const aclTensorList*>(position)->items) : 0;
    case Kind::kScalarList:
      return std::ssize(argument<const aclScalarList*>(position)->items);
    case Kind::kIntArray:
      return std::ssize(argument<const aclIntArray*>(position)->items);
    case Kind::kBoolArray:
      return std::ssize(argument<const aclBoolArray*>(position)->items);
    default:
      return 1;
  }
}

Sizes Rules::items(size_t position) {
  if (is_null(position)) return {};
  if (declared_.kinds[position] == Kind::kIntArray)
    return argument<const aclIntArray*>(position)->items;
  const auto flags = argument<const aclBoolArray*>(position)->items;
  return keep({flags.begin(), flags.end()});
}

int64_t Rules::dtype(Operand operand) {
  if (declared_.kinds[operand.position] > Kind::kTensorList) {
    const ScalarValue* scalar = consult_scalar(operand);
    return scalar != nullptr ? scalar->dtype : ACL_DT_UNDEFINED;
  }
  const View* tensor = consult(operand);
  return tensor != nullptr ? tensor->dtype : ACL_DT_UNDEFINED;
}

int64_t Rules::itemsize(Operand operand) {
  return static_cast<int64_t>(element_size(aclDataType(dtype(operand))));
}

double Rules::value(Operand scalar) {
  const ScalarValue* found = consult_scalar(scalar);
  return found != nullptr ? real_part(*found) : 0;
}

bool Rules::in_range(Operand scalar, int64_t dtype) {
  const double number = value(scalar);
  return !std::isfinite(number) || is_representable(number, aclDataType(dtype));
}

int64_t Rules::rank(Operand tensor) {
  const View* found = consult(tensor);
  return found != nullptr ? found->rank : 0;
}

int64_t Rules::numel(Operand tensor) {
  const View* found = consult(tensor);
  return found != nullptr ? found->numel : 0;
}

int64_t Rules::bytes(Operand tensor) {
  return is_half_byte(aclDataType(dtype(tensor))) ? ceil(numel(tensor), 2)
                                                  : numel(tensor) * itemsize(tensor);
}

int64_t Rules::format(Operand tensor) {
  const View* found = consult(tensor);
  return found != nullptr ? found->format : int64_t{ACL_FORMAT_ND};
}

bool Rules::contiguous(Operand tensor) {
  const View* found = consult(tensor);
  return found == nullptr || found->contiguous;
}

bool Rules::transposed(Operand tensor) {
  const Sizes steps = strides(tensor);
  return steps.size() > 1 && packed_dimension(steps) == steps.size() - 2;
}

Sizes Rules::shape(Operand tensor) {
  const View* found = consult(tensor);
  return found != nullptr ? found->sizes() : Sizes();
}

Sizes Rules::strides(Operand tensor) {
  const View* found = consult(tensor);
  return found != nullptr ? found->strides() : Sizes();
}

int64_t Rules::promote(int64_t first, int64_t second) {
  return emu::promote(aclDataType(first), aclDataType(second));
}

int64_t Rules::promote_scalar(int64_t tensor, int64_t scalar) {
  return emu::promote_scalar(aclDataType(tensor), aclDataType(scalar));
}

bool Rules::can_cast(int64_t from, int64_t to) {
  return emu::can_cast(aclDataType(from), aclDataType(to));
}

int64_t Rules::integer(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  return aclnn::integer_from_word(declared_.kinds[position], arguments_[position]);
}

double Rules::real(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  return aclnn::real_from_word(declared_.kinds[position], arguments_[position]);
}

std::string_view Rules::text(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  return arguments_[position] != 0 ? argument<const char*>(position) : "";
}

std::string_view Rules::chip() {
  static constexpr std::array<std::string_view, kFamilies> kNames{"A2", "A3", "950", "310P"};
  chip_seen_ = true;
  return kNames[static_cast<size_t>(operator_settings().chip.family)];
}

double Rules::cann() {
  release_seen_ = true;
  return operator_settings().cann_release;
}

int64_t Rules::cube_cores() {
  chip_seen_ = true;
  return operator_settings().chip.cube_cores;
}

int64_t Rules::vector_cores() {
  chip_seen_ = true;
  return operator_settings().chip.vector_cores;
}

std::string Rules::describe(const Binding& binding) const {
  const std::string value =
      binding.symbol.starts_with("...") ? emu::text(binding.sizes) : emu::text(binding.sizes[0]);
  return emu::text(binding.symbol, " is ", value, " in ",
                   declared_.parameter_name(binding.position));
}

std::string Rules::describe(size_t position) const {
  const std::string start = emu::text(declared_.parameter_name(position), " is ");
  const Kind kind = declared_.kinds[position];
  const Word word = arguments_[position];
  if (kind >= Kind::kFloat) return emu::text(start, aclnn::real_from_word(kind, word));
  if (kind == Kind::kDataType) return emu::text(start, dtype_name(argument<aclDataType>(position)));
  if (kind > Kind::kDataType) return emu::text(start, aclnn::integer_from_word(kind, word));
  if (word == 0 || (kind <= Kind::kTensorList && view({position}) == nullptr))
    return start + "absent";
  if (kind == Kind::kTensor) return emu::text(start, *view({position}));
  if (kind == Kind::kText) return emu::text(start, '"', argument<const char*>(position), '"');
  if (kind == Kind::kIntArray) {
    return emu::text(start, Sizes(argument<const aclIntArray*>(position)->items));
  }
  if (kind == Kind::kScalar) {
    const ScalarValue& scalar = argument<const aclScalar*>(position)->value;
    return emu::text(start, dtype_name(scalar.dtype), " ", real_part(scalar));
  }
  if (kind != Kind::kTensorList) return start + "given";
  return emu::text(start, "a list of ", argument<const aclTensorList*>(position)->items.size(),
                   " that starts with ", *view({position}));
}

}  // namespace emu
