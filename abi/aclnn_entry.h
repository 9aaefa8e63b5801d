// How an aclnn operator is declared. The files of aclnn/ hold one line for each:
//
//   ACLNN(Add, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
//         OUT aclTensor* out);
//
// This is the signature of aclnnAddGetWorkspaceSize without its last two parameters. A `const` on
// a handle says nothing about direction, so marks carry what CANN's documents say:
//
//   OUT    written, not read        OPT    may be null           FRACTAL  has the format FRACTAL_NZ
//   INOUT  read and written         DENSE  must be contiguous
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

#include "abi/acl_types.h"

#define OUT
#define INOUT
#define OPT
#define DENSE
#define FRACTAL
#define ACLNN(name, ...) \
  inline constinit ::aclnn::Entry<void(__VA_ARGS__)> name { "aclnn" #name, #__VA_ARGS__ }
// An entry of the same form that only the emulator has.
#define NPU_EMU(name, ...) \
  inline constinit ::aclnn::Entry<void(__VA_ARGS__)> name { "npuEmu" #name, #__VA_ARGS__ }

namespace aclnn {

inline constexpr size_t kMaxParameters = 64;
inline constexpr int kMaxRank = 8;

// Any C argument, so that code which handles every operator need not be a template.
using Word = uint64_t;

template <class T>
Word to_word(T value) {
  Word word = 0;
  std::memcpy(&word, static_cast<const void*>(&value), sizeof(T));
  return word;
}

template <class T>
T from_word(Word word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof(T));
  return value;
}

enum class Kind : uint8_t {
  kTensor,
  kTensorList,
  kScalar,
  kScalarList,
  kIntArray,
  kBoolArray,
  kText,
  kDataType,
  kBool,
  kInt8,
  kInt32,
  kInt64,
  kFloat,
  kDouble,
};

template <class Parameter>
consteval Kind kind_of() {
  using T = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
  if (std::is_same_v<T, aclTensor>) return Kind::kTensor;
  if (std::is_same_v<T, aclTensorList>) return Kind::kTensorList;
  if (std::is_same_v<T, aclScalar>) return Kind::kScalar;
  if (std::is_same_v<T, aclScalarList>) return Kind::kScalarList;
  if (std::is_same_v<T, aclIntArray>) return Kind::kIntArray;
  if (std::is_same_v<T, aclBoolArray>) return Kind::kBoolArray;
  if (std::is_same_v<T, char>) return Kind::kText;
  if (std::is_same_v<T, aclDataType>) return Kind::kDataType;
  if (std::is_same_v<T, bool>) return Kind::kBool;
  if (std::is_same_v<T, int8_t>) return Kind::kInt8;
  if (std::is_same_v<T, int32_t>) return Kind::kInt32;
  if (std::is_same_v<T, float>) return Kind::kFloat;
  if (std::is_same_v<T, double>) return Kind::kDouble;
  return Kind::kInt64;
}

inline int64_t integer_from_word(Kind kind, Word word) {
  if (kind == Kind::kBool || kind == Kind::kInt8) return from_word<int8_t>(word);
  return kind == Kind::kInt64 ? from_word<int64_t>(word) : from_word<int32_t>(word);
}

inline double real_from_word(Kind kind, Word word) {
  return kind == Kind::kFloat ? from_word<float>(word) : from_word<double>(word);
}

// A set of an operator's parameters, by position.
struct ParameterSet {
  uint64_t bits = 0;
  constexpr bool contains(size_t position) const { return (bits >> position & 1) != 0; }
};

// The parameters that carry each mark.
struct Marks {
  ParameterSet write_only, written, optional, dense, fractal;
};

// The compiler evaluates this for every entry in every unit that includes it. So it makes a single
// pass over plain characters, which is far quicker to interpret than calls of string_view.
consteval Marks find_marks(const char* text) {
  Marks marks;
  uint64_t parameter = 1;
  for (char previous = ' '; *text != '\0'; previous = *text++) {
    if (*text == ',') parameter <<= 1;
    if (previous != ' ' || *text > 'Z') continue;  // a mark is a word in capitals
    const auto is = [&](const char* mark) {
      const char* letter = text;
      while (*mark != '\0' && *mark == *letter) ++mark, ++letter;
      return *mark == '\0' && *letter == ' ';
    };
    if (is("OUT")) marks.write_only.bits |= parameter;
    if (is("INOUT")) marks.written.bits |= parameter;
    if (is("OPT")) marks.optional.bits |= parameter;
    if (is("DENSE")) marks.dense.bits |= parameter;
    if (is("FRACTAL")) marks.fractal.bits |= parameter;
  }
  marks.written.bits |= marks.write_only.bits;
  return marks;
}

struct Declaration : Marks {
  const char* name;
  std::string_view parameters;
  std::span<const Kind> kinds;

  // The two phases, once the adapter has looked them up.
  std::atomic<void*> plan = nullptr;
  std::atomic<void*> run = nullptr;

  constexpr std::string_view parameter_name(size_t position) const {
    std::string_view rest = parameters;
    for (; position > 0; --position) rest.remove_prefix(rest.find(',') + 1);
    rest = rest.substr(0, rest.find(','));
    return rest.substr(rest.find_last_of(" *") + 1);
  }
};

template <class Signature>
struct Entry;

template <class... Parameters>
struct Entry<void(Parameters...)> : Declaration {
  static_assert(sizeof...(Parameters) <= kMaxParameters);
  static constexpr std::array kKinds{kind_of<Parameters>()...};

  consteval Entry(const char* name, const char* parameters)
      : Declaration{find_marks(parameters), name, parameters, kKinds} {}
};

}  // namespace aclnn
