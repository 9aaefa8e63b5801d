// The checks of an operator that is composed from others, and so has no first phase to make them.
#pragma once

#include <algorithm>

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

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

// Each returns the argument, which may be absent.
inline In expect(Arguments& a, std::string_view name, const Dtypes& dtypes) {
  In tensor = a.tensor(name);
  if (!tensor.defined()) return tensor;
  a.check(std::ranges::count(dtypes.members, tensor.scalar_type()) > 0, name, " dtype must be ",
          dtypes.names, ", but is ", tensor.scalar_type());
  return tensor;
}

inline In expect(Arguments& a, std::string_view name, const Dtypes& dtypes,
                 c10::SymIntArrayRef shape) {
  In tensor = expect(a, name, dtypes);
  if (!tensor.defined()) return tensor;
  a.check(tensor.sym_sizes() == shape, name, " shape must be ", shape, ", but is ",
          tensor.sym_sizes());
  return tensor;
}

inline Dtypes dtype_of(In tensor) {
  const ScalarType dtype = tensor.scalar_type();
  return {c10::toString(dtype), {dtype, dtype, dtype}};
}

}  // namespace npu
