// The schema of a fused operator, and argument names that the compiler checks against it.
//
// Note [Checked names]
// A schema is a constant that is parsed at compile time. A function lists in its parameter's type
// the schemas that it serves, as in Arguments<kSwiglu>, and every name that it uses becomes a
// CheckedName of those schemas. The build fails unless one of them has an argument of that name
// and of a type that suits the use.
//
// This header includes nothing from torch, so that a test can compile it quickly.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

namespace npu {

// A set of argument types. An optional type counts as the type itself.
using ArgumentTypes = uint8_t;
inline constexpr ArgumentTypes kTensorArgument = 1;
inline constexpr ArgumentTypes kTensorListArgument = 2;
inline constexpr ArgumentTypes kIntArgument = 4;  // int, SymInt or ScalarType
inline constexpr ArgumentTypes kIntListArgument = 8;
inline constexpr ArgumentTypes kFloatArgument = 16;  // float or Scalar
inline constexpr ArgumentTypes kBoolArgument = 32;
inline constexpr ArgumentTypes kStringArgument = 64;
inline constexpr ArgumentTypes kOtherArgument = 128;
inline constexpr ArgumentTypes kAnyArgument = 255;

// A failed check calls one of these. They are not constexpr, so the compiler stops and names it.
namespace schema_error {
void too_many_arguments();
void operator_with_a_generator_must_be_declared_random();
void no_argument_has_this_name();
void argument_has_another_type();
void argument_has_no_dtype_argument();
void no_output_has_this_index();
}  // namespace schema_error

// A random operator gets the tag nondeterministic_seeded, so that torch.compile neither merges nor
// recomputes its calls. Only a random operator may use a generator.
enum class Randomness : uint8_t { kNone, kSeeded };

class Schema {
 public:
  static constexpr int kMaxArguments = 64;

  // The text is in PyTorch's schema language, and may span lines. PyTorch validates it when the
  // operator is defined. The parser uses plain pointers, which compilers evaluate fastest.
  consteval explicit Schema(const char* text) : Schema(Randomness::kNone, text) {}

  consteval Schema(Randomness randomness, const char* text)
      : text_(skip_spaces(text)), is_random_(randomness == Randomness::kSeeded) {
    const char* next = text_;
    while (*next != '(') ++next;
    name_size_ = static_cast<uint16_t>(next - text_);
    while (*next != ')') {
      next = skip_spaces(next + 1);
      if (*next != ')') next = *next == '*' ? next + 1 : parse_argument(next);
    }
    while (*next != '>') ++next;
    next = skip_spaces(next + 1);
    if (next[0] != '(' || next[1] != ')') output_count_ = 1;
    for (; *next != '\0'; ++next) {
      if (*next == ',') ++output_count_;
    }
  }

  constexpr const char* text() const { return text_; }
  // With the overload, as in "npu_apply_adam_w.out".
  constexpr std::string_view name() const { return {text_, name_size_}; }
  constexpr bool is_random() const { return is_random_; }
  constexpr int output_count() const { return output_count_; }

  // The type of the argument whose name is `size` characters of `name` followed by `suffix`, or the
  // empty set if there is none.
  constexpr ArgumentTypes type_of(const char* name, int size, const char* suffix = "") const {
    int full_size = size;
    while (suffix[full_size - size] != '\0') ++full_size;
    for (int i = 0; i < argument_count_; ++i) {
      if (arguments_[i].size != full_size) continue;
      const char* declared = text_ + arguments_[i].offset;
      int same = 0;
      while (same < size && declared[same] == name[same]) ++same;
      if (same == size && starts_with(declared + size, suffix)) return arguments_[i].type;
    }
    return 0;
  }

 private:
  struct Declared {
    uint16_t offset = 0;  // of the name in the text
    uint8_t size = 0;
    ArgumentTypes type = 0;
  };

  static constexpr const char* skip_spaces(const char* next) {
    while (*next == ' ' || *next == '\n') ++next;
    return next;
  }

  static constexpr bool starts_with(const char* text, const char* prefix) {
    while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
    return *prefix == '\0';
  }

  static constexpr ArgumentTypes classify(const char* type, bool is_list) {
    if (starts_with(type, "Tensor")) return is_list ? kTensorListArgument : kTensorArgument;
    if (starts_with(type, "int") || starts_with(type, "SymInt") || starts_with(type, "ScalarType"))
      return is_list ? kIntListArgument : kIntArgument;
    if (is_list) return kOtherArgument;
    if (starts_with(type, "float") || starts_with(type, "Scalar")) return kFloatArgument;
    if (starts_with(type, "bool")) return kBoolArgument;
    return starts_with(type, "str") ? kStringArgument : kOtherArgument;
  }

  // Parses "type name" or "type name=default", and returns the comma or parenthesis after it.
  constexpr const char* parse_argument(const char* type) {
    if (argument_count_ == kMaxArguments) schema_error::too_many_arguments();
    if (!is_random_ && starts_with(type, "Generator"))
      schema_error::operator_with_a_generator_must_be_declared_random();
    const char* next = type;
    bool is_list = false;
    for (; *next != ' ' && *next != '\n'; ++next) is_list = is_list || *next == '[';
    const char* name = next = skip_spaces(next);
    while (*next != ',' && *next != '=' && *next != ')') ++next;
    arguments_[argument_count_++] = {static_cast<uint16_t>(name - text_),
                                     static_cast<uint8_t>(next - name), classify(type, is_list)};
    while (*next != ',' && *next != ')') {
      const char opening = *next++;
      if (opening != '[' && opening != '"' && opening != '\'') continue;
      while (*next != (opening == '[' ? ']' : opening)) ++next;
      ++next;
    }
    return next;
  }

  const char* text_;
  uint16_t name_size_ = 0;
  bool is_random_;
  uint8_t argument_count_ = 0;
  uint8_t output_count_ = 0;
  Declared arguments_[kMaxArguments] = {};
};

// The schemas that a function serves.
template <const Schema&... kSchemas>
struct SchemaSet {
  template <const Schema& kSchema>
  static constexpr bool kContains =
      (std::is_same_v<SchemaSet<kSchema>, SchemaSet<kSchemas>> || ...);

  static constexpr bool kAllRandom = (kSchemas.is_random() && ...);

  static constexpr bool has_output(int index) {
    return index >= 0 && index < std::min({kSchemas.output_count()...});
  }

  // Checks each alternative of a name such as "scale|softmax_scale".
  static constexpr std::string_view check(const char* names, ArgumentTypes allowed,
                                          bool needs_dtype = false) {
    for (const char* name = names;; ++name) {
      int size = 0;
      while (name[size] != '\0' && name[size] != '|') ++size;
      const ArgumentTypes found = (kSchemas.type_of(name, size) | ...);
      if (found == 0) schema_error::no_argument_has_this_name();
      if ((found & allowed) == 0) schema_error::argument_has_another_type();
      if (needs_dtype && ((kSchemas.type_of(name, size, "_dtype") | ...) & kIntArgument) == 0)
        schema_error::argument_has_no_dtype_argument();
      name += size;
      if (*name == '\0') return {names, static_cast<size_t>(name - names)};
    }
  }
};

// A name, or alternatives separated by '|', of an argument of one of the allowed types. With
// kNeedsDtype, the argument NAME_dtype must exist too. See Note [Checked names].
template <class Schemas, ArgumentTypes kAllowed, bool kNeedsDtype = false>
struct CheckedName {
  consteval CheckedName(const char* name) : text(Schemas::check(name, kAllowed, kNeedsDtype)) {}
  std::string_view text;
};

template <class Schemas>
struct CheckedOutput {
  consteval CheckedOutput(int output) : index(output) {
    if (!Schemas::has_output(output)) schema_error::no_output_has_this_index();
  }
  int index;
};

// A tensor argument by its name, or an output by its index.
template <class Schemas>
struct CheckedTensor {
  consteval CheckedTensor(const char* name) : argument(Schemas::check(name, kTensorArgument)) {}
  consteval CheckedTensor(int index) : output(CheckedOutput<Schemas>(index).index) {}
  std::string_view argument;
  int output = -1;
};

template <class Schemas>
using TensorNames = std::initializer_list<CheckedName<Schemas, kTensorArgument>>;

}  // namespace npu
