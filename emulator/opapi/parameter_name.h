// The names by which checks and kernels read an entry's arguments.
//
// Note [Parameter names]
// A name is the one in the entry's declaration without the suffixes "Optional", "Out" and "Ref". If
// an input and an output then have the same name, "xOut" selects the output. "x|x1" lists
// alternatives, for code that serves several entries. A tensor, array or string that an entry does
// not declare reads as absent.
//
// So that a typo cannot read as absent too, a name must be a literal, and the compiler looks it up
// among the parameters of the family's entries. The build writes those to generated/FAMILY.h, which
// every source that uses a name includes.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <ostream>
#include <string_view>

#include "abi/aclnn_entry.h"

namespace emu {
namespace {

// Defined by generated/FAMILY.h, with the sorted array kNames.
struct FamilyParameters;

}  // namespace

// Never defined. A call stops the compiler, whose message then shows this name.
void no_entry_of_this_family_has_such_a_parameter();

class ParameterName {
 public:
  template <class Parameters = FamilyParameters>
  consteval ParameterName(const char* literal) : text_(literal) {
    for (size_t start = 0; start <= text_.size();) {
      const size_t end = std::min(text_.find('|', start), text_.size());
      if (!std::binary_search(std::begin(Parameters::kNames), std::end(Parameters::kNames),
                              text_.substr(start, end - start))) {
        no_entry_of_this_family_has_such_a_parameter();
      }
      start = end + 1;
    }
  }

  std::string_view text() const { return text_; }
  std::string_view first_alternative() const { return text_.substr(0, text_.find('|')); }

  friend std::ostream& operator<<(std::ostream& out, ParameterName name) {
    return out << name.text_;
  }

 private:
  std::string_view text_;
};

using ParameterNames = std::initializer_list<ParameterName>;

// Maps names to positions among one entry's parameters.
class ParameterTable {
 public:
  static constexpr size_t kUndeclared = SIZE_MAX;

  explicit ParameterTable(const aclnn::Declaration& entry);

  // Returns kUndeclared if the entry has no such parameter.
  size_t find(ParameterName name) const;

  // Throws Error if the entry has no such parameter, which is a bug in the caller.
  size_t at(ParameterName name) const;

  const aclnn::Declaration& declared;

 private:
  std::array<std::string_view, aclnn::kMaxParameters> names_;
};

}  // namespace emu
