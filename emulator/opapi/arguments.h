// How a first-phase check is defined, for limits that the .ini files cannot express:
//
//   CHECK_ARGUMENTS(Topk, [](const Arguments& a) {
//     refuse_unless(a.integer("k") >= 0, "k is ", a.integer("k"), ", but must not be negative");
//   });
//
// It goes in the family's checks.cpp, in namespace emu, and runs after the limits of the .ini files
// have passed. An entry has at most one. See Note [Parameter names].
#pragma once

#include <optional>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/parameter_name.h"
#include "emulator/opapi/validate.h"

// generated/FAMILY.h declares this function, and the generated exports call it if it is defined.
#define CHECK_ARGUMENTS(name, ...)                           \
  void checks::name(const ::emu::Word* words) {              \
    static const ::emu::ParameterTable table(::aclnn::name); \
    (__VA_ARGS__)(::emu::Arguments(table, words));           \
  }                                                          \
  static_assert(true)

namespace emu {

// The arguments of a first phase. Tensors have shapes and dtypes here, but no readable data.
class Arguments {
 public:
  Arguments(const ParameterTable& parameters, const Word* words)
      : parameters_(parameters), words_(words) {}

  // Whether the entry declares the parameter, given or not.
  bool has(ParameterName name) const;

  // The parameter's name with its suffixes, for messages.
  std::string_view declared_name(ParameterName name) const;

  // Null if the tensor is absent, or optional and empty. A list is refused unless it holds exactly
  // one tensor.
  const View* tensor(ParameterName name) const;

  // These three are empty if the argument is absent.
  Sizes sizes(ParameterName name) const;
  std::span<const aclTensor* const> tensors(ParameterName name) const;
  Sizes integers(ParameterName name) const;

  // Reads an integer, a bool or an aclDataType. The entry must declare it unless there is a
  // default.
  int64_t integer(ParameterName name, std::optional<int64_t> if_undeclared = std::nullopt) const;
  double real(ParameterName name) const;
  std::string_view text(ParameterName name, std::string_view if_absent = "") const;

 private:
  // Null if the argument is absent. Throws Error if it is declared as another kind.
  template <class T>
  const T* pointer(ParameterName name) const;

  const ParameterTable& parameters_;
  const Word* words_;
};

}  // namespace emu
