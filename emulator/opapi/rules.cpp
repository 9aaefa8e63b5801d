// Evaluates the shape patterns and rules of the .ini files, and explains those that fail.
#include "emulator/opapi/rules.h"

#include <charconv>
#include <utility>

#include "emulator/opapi/validate.h"

namespace emu {
namespace {

// Removes and returns the text before the first separator.
std::string_view take_until(std::string_view& rest, std::string_view separator) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), first.size() + separator.size()));
  return first;
}

}  // namespace

void Rules::require(bool holds, std::string_view rule) {
  if (!holds && !undecided_) [[unlikely]] {
    std::string facts;
    const auto add = [&](const std::string& fact) { facts += (facts.empty() ? "" : ", ") + fact; };
    for (size_t i = 0; i < bound_; ++i) {
      if ((bindings_seen_ >> i & 1) != 0) add(describe(bindings_[i]));
    }
    for (size_t i = 0; i < declared_.kinds.size(); ++i) {
      if ((parameters_seen_ >> i & 1) != 0) add(describe(i));
    }
    if (chip_seen_) add(emu::text("the chip is ", operator_settings().chip.name));
    refuse_unless(false, "it requires ", rule, ", but ", facts);
  }
  parameters_seen_ = bindings_seen_ = 0;
  chip_seen_ = undecided_ = false;
}

void Rules::require_shape(size_t position, std::string_view patterns) {
  if (fits(position, patterns)) return require(true, patterns);
  std::string wanted;
  for (std::string_view rest = patterns; !rest.empty();) {
    wanted += emu::text(wanted.empty() ? "[" : " or [", take_until(rest, " | "), "]");
  }
  require(false, emu::text(declared_.parameter_name(position), " to have the shape ", wanted));
}

void Rules::require_absent(size_t position) {
  refuse_unless(!given(position), declared_.parameter_name(position), " is not emulated");
  parameters_seen_ = 0;
}

bool Rules::fits(size_t position, std::string_view patterns) {
  const View* tensor = consult(position);
  if (tensor == nullptr) return true;
  const size_t bound_before = bound_;
  do {
    if (fits_one(position, tensor->sizes(), take_until(patterns, " | "))) return true;
    bound_ = bound_before;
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
  for (size_t i = 0; i < bound_; ++i) {
    if (bindings_[i].symbol != symbol) continue;
    bindings_seen_ |= 1U << i;
    return std::ranges::equal(bindings_[i].sizes, sizes);
  }
  bindings_.at(bound_++) = {symbol, sizes, position};
  return true;
}

int64_t Rules::size(std::string_view symbol) {
  for (size_t i = 0; i < bound_; ++i) {
    if (bindings_[i].symbol != symbol) continue;
    bindings_seen_ |= 1U << i;
    return bindings_[i].sizes[0];
  }
  undecided_ = true;
  return 1;
}

const View* Rules::view(size_t position) const {
  if (arguments_[position] == 0) return nullptr;
  const aclTensor* tensor = nullptr;
  if (declared_.kinds[position] == Kind::kTensor) {
    tensor = argument<const aclTensor*>(position);
  } else if (const auto items = argument<const aclTensorList*>(position)->items; !items.empty()) {
    tensor = items[0];
  }
  if (tensor == nullptr) return nullptr;
  return tensor->view.numel == 0 && declared_.optional.contains(position) ? nullptr : &tensor->view;
}

const View* Rules::consult(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  const View* found = view(position);
  undecided_ |= found == nullptr;
  return found;
}

bool Rules::given(size_t position) { return length(position) > 0; }

int64_t Rules::length(size_t position) {
  parameters_seen_ |= uint64_t{1} << position;
  if (arguments_[position] == 0) return 0;
  switch (declared_.kinds[position]) {
    case Kind::kTensor:
      return view(position) != nullptr ? 1 : 0;
    case Kind::kTensorList:
      return view(position) ? std::ssize(argument<const aclTensorList*>(position)->items) : 0;
    case Kind::kIntArray:
      return std::ssize(argument<const aclIntArray*>(position)->items);
    case Kind::kBoolArray:
      return std::ssize(argument<const aclBoolArray*>(position)->items);
    default:
      return 1;
  }
}

int64_t Rules::item(size_t position, int64_t index) {
  const int64_t count = length(position);
  if (index < 0) index += count;
  if (index >= 0 && index < count) return argument<const aclIntArray*>(position)->items[index];
  undecided_ = true;
  return 0;
}

int64_t Rules::dtype(size_t position) {
  const View* tensor = consult(position);
  return tensor != nullptr ? tensor->dtype : ACL_DT_UNDEFINED;
}

int64_t Rules::rank(size_t position) {
  const View* tensor = consult(position);
  return tensor != nullptr ? tensor->rank : 0;
}

int64_t Rules::numel(size_t position) {
  const View* tensor = consult(position);
  return tensor != nullptr ? tensor->numel : 0;
}

int64_t Rules::size(size_t position, int64_t dim) {
  const int64_t count = rank(position);
  if (dim < 0) dim += count;
  if (dim >= 0 && dim < count) return view(position)->sizes()[dim];
  undecided_ = true;
  return 1;
}

bool Rules::transposed(size_t position) {
  const int64_t count = rank(position);
  return count > 1 && std::cmp_equal(packed_dimension(view(position)->strides()), count - 2);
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
  constexpr std::array kNames{"A2", "A3", "950", "310P"};
  chip_seen_ = true;
  return kNames[static_cast<size_t>(operator_settings().chip.family)];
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
  if (kind >= Kind::kDataType) return emu::text(start, aclnn::integer_from_word(kind, word));
  if (word == 0 || (kind <= Kind::kTensorList && view(position) == nullptr))
    return start + "absent";
  if (kind == Kind::kTensor) return emu::text(start, *view(position));
  if (kind == Kind::kText) return emu::text(start, '"', argument<const char*>(position), '"');
  if (kind == Kind::kIntArray) {
    return emu::text(start, Sizes(argument<const aclIntArray*>(position)->items));
  }
  if (kind != Kind::kTensorList) return start + "given";
  return emu::text(start, "a list of ", argument<const aclTensorList*>(position)->items.size(),
                   " that starts with ", *view(position));
}

}  // namespace emu
