// A kernel that reads its arguments by name, and so can serve several versions of an entry:
//
//   void quantize(Operands& o) { store(o.tensor("y"), o.tensor("x") * o.tensor("scale")); }
//   NAMED_KERNEL(Quantize, quantize);
//
// A name leaves off the endings "Optional", "Out" and "Ref", and may list alternatives, as "x|x1".
// What the entry lacks is absent. A kernel that leaves a given tensor or array unread fails.
#pragma once

#include "emulator/opapi/kernel.h"

#define NAMED_KERNEL(name, ...) \
  CHECKED_NAMED_KERNEL(name, static_cast<void>(arguments), __VA_ARGS__)

// `check` is a statement of the first phase, in which `arguments` are the C arguments.
#define CHECKED_NAMED_KERNEL(name, check, ...)                                                \
  extern constinit const ::emu::Kernel kernel_##name {                                        \
    [](::emu::Value* values) { ::emu::Operands::run(::aclnn::name, values, (__VA_ARGS__)); }, \
        [](const ::emu::Word* arguments) { check; }                                           \
  }

namespace emu {

class Operands {
 public:
  static void run(const aclnn::Declaration& declared, Value* values, void (*kernel)(Operands&));

  bool has(std::string_view name) const { return position_of(name) < declared_.kinds.size(); }

  // Undefined if it is absent, or optional and empty. Of a list, the first. Never fractal.
  Tensor tensor(std::string_view name);
  std::vector<Tensor> tensors(std::string_view name);

  // The same in float32, with an element for each of its numbers.
  Tensor numbers(std::string_view name);

  // Of an array, or of a tensor of integers.
  std::vector<int64_t> integers(std::string_view name);

  // Without a value for that case, the entry must have the parameter.
  int64_t integer(std::string_view name, std::optional<int64_t> if_lacking = std::nullopt) const;
  double real(std::string_view name, std::optional<double> if_lacking = std::nullopt) const;
  std::string_view text(std::string_view name, std::string_view if_absent = "") const;

  // Rounds the values to the result's dtype and gives them its shape, if it was asked for.
  void store(std::string_view name, In values, std::string_view rounding = "rint");

  // For what CANN documents as unused.
  void ignore(std::initializer_list<std::string_view> names);

 private:
  Operands(const aclnn::Declaration& declared, Value* values);
  size_t position_of(std::string_view name) const;
  size_t position_of_number(std::string_view name, bool required) const;

  const aclnn::Declaration& declared_;
  Value* values_;
  std::array<std::string_view, aclnn::kMaxParameters> names_;
  uint64_t read_ = 0;
};

}  // namespace emu
