// How a kernel is defined that reads its arguments by name, and so can serve several entries:
//
//   void quantize(Operands& o) { store(o.tensor("y"), o.tensor("x") * o.tensor("scale")); }
//   NAMED_KERNEL(Quantize, quantize);
//
// A kernel fails if it leaves a given tensor or array unread. See Note [Parameter names].
#pragma once

#include "emulator/opapi/kernel.h"
#include "emulator/opapi/parameter_name.h"

#define NAMED_KERNEL(name, ...)                                \
  extern constinit const ::emu::Kernel kernel_##name {         \
    [](::emu::Value* values) {                                 \
      static const ::emu::ParameterTable table(::aclnn::name); \
      ::emu::Operands::run(table, values, (__VA_ARGS__));      \
    }                                                          \
  }

namespace emu {

class Operands {
 public:
  static void run(const ParameterTable& parameters, Value* values, void (*kernel)(Operands&));

  // Whether the entry declares the parameter, given or not.
  bool has(ParameterName name) const {
    return parameters_.find(name) != ParameterTable::kUndeclared;
  }

  // Undefined if the tensor is absent, or optional and empty. For a list, tensor() returns the
  // first item. A FRACTAL_NZ tensor is converted to the plain layout.
  Tensor tensor(ParameterName name);
  std::vector<Tensor> tensors(ParameterName name);

  // Like tensor(), but converted to float32, with 4-bit values unpacked.
  Tensor floats(ParameterName name);

  // Reads an aclIntArray, or a tensor of integers.
  std::vector<int64_t> integers(ParameterName name);

  // The entry must declare these unless there is a default.
  int64_t integer(ParameterName name, std::optional<int64_t> if_undeclared = std::nullopt) const;
  double real(ParameterName name, std::optional<double> if_undeclared = std::nullopt) const;
  std::string_view text(ParameterName name, std::string_view if_absent = "") const;

  // Converts the values to the output's dtype and shape, and stores them if the output was given.
  void store(ParameterName name, In values, std::string_view rounding = "rint");

  // Marks arguments as read that have no effect in this call.
  void ignore(ParameterNames names);

 private:
  Operands(const ParameterTable& parameters, Value* values)
      : parameters_(parameters), declared_(parameters.declared), values_(values) {}

  const ParameterTable& parameters_;
  const aclnn::Declaration& declared_;
  Value* values_;
  uint64_t read_ = 0;  // a bit for each parameter
};

}  // namespace emu
