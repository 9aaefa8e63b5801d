// Dtype and shape checks for operators that are decomposed into others. Such an operator has no
// first phase in CANN that would make these checks.
#pragma once

#include <algorithm>

#include "csrc/dispatch/custom/operator_call.h"

namespace npu {

// A set of up to three dtypes. A smaller set repeats a member.
struct Dtypes {
  std::string_view names;
  std::array<ScalarType, 3> members;
};

inline constexpr Dtypes kHalves{"FLOAT16 or BFLOAT16", {at::kHalf, at::kBFloat16, at::kHalf}};
inline constexpr Dtypes kFloats{"FLOAT32, FLOAT16 or BFLOAT16",
                                {at::kFloat, at::kHalf, at::kBFloat16}};
inline constexpr Dtypes kFloat32{"FLOAT32", {at::kFloat, at::kFloat, at::kFloat}};
inline constexpr Dtypes kInt32{"INT32", {at::kInt, at::kInt, at::kInt}};
inline constexpr Dtypes kBoolean{"BOOL", {at::kBool, at::kBool, at::kBool}};

// Both overloads return the tensor. None passes the check and gives an undefined tensor.
inline In expect(NamedArgument argument, const Dtypes& dtypes) {
  In tensor = argument.tensor();
  if (!tensor.defined()) return tensor;
  argument.check(std::ranges::count(dtypes.members, tensor.scalar_type()) > 0, " dtype must be ",
                 dtypes.names, ", but is ", tensor.scalar_type());
  return tensor;
}

inline In expect(NamedArgument argument, const Dtypes& dtypes, c10::SymIntArrayRef shape) {
  In tensor = expect(argument, dtypes);
  if (!tensor.defined()) return tensor;
  argument.check(tensor.sym_sizes() == shape, " shape must be ", shape, ", but is ",
                 tensor.sym_sizes());
  return tensor;
}

inline Dtypes dtype_of(In tensor) {
  const ScalarType dtype = tensor.scalar_type();
  return {c10::toString(dtype), {dtype, dtype, dtype}};
}

}  // namespace npu
