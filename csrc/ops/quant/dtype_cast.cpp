// npu_dtype_cast, which also converts to and from the dtypes that PyTorch lacks.
#include <ATen/core/dispatch/Dispatcher.h>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kNarrowCast(R"(
    _npu_narrow_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor)");

// The part of npu_dtype_cast that involves dtypes which PyTorch lacks. Here int4 is stored in
// bytes, and not in int32.
Results narrow_cast(Arguments<kNarrowCast> a) {
  In x = a.tensor("self");
  const ScalarType from = a.dtype("input_dtype", logical_dtype_of(x));
  const ScalarType to = a.dtype("dtype", from);
  a.check(x.itemsize() == c10::elementSize(from), "self is ", x.scalar_type(),
          ", whose size is not that of input_dtype");
  Shape shape = shape_of(x);
  if (packing_factor(from) > 1 && !shape.empty()) shape.back() *= 2;
  const Tensor y = a.quantized_result(shape, to == kInt4 ? kFloat4E2M1 : to);
  a.launch(aclnn::Cast, a.is_meta() ? x : reinterpreted(x.contiguous(), from), to,
           reinterpreted(y, to));
  return {y};
}

// Codes from 256 up name CANN's dtypes, such as int4.
Tensor dtype_cast(In self, int64_t dtype, std::optional<int64_t> input_dtype) {
  const auto from_code = [](int64_t code) {
    if (const std::optional<ScalarType> known = dtype_from_code(code)) return *known;
    TORCH_CHECK(code >= 0 && code < static_cast<int64_t>(ScalarType::Undefined),
                "npu_dtype_cast: ", code, " is no dtype");
    return static_cast<ScalarType>(code);
  };
  const ScalarType from = input_dtype ? from_code(*input_dtype) : logical_dtype_of(self);
  if (from == self.scalar_type() && !c10::isBitsType(from_code(dtype))) {
    return self.to(from_code(dtype), /*non_blocking=*/false, /*copy=*/true);
  }
  static const auto op = operator_handle(kNarrowCast.name()).typed<decltype(dtype_cast)>();
  return op.call(self, dtype, input_dtype);
}

}  // namespace

NPU_OPERATORS {
  define_operator<kNarrowCast, narrow_cast>(library);
  library.def("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor",
              dtype_cast);
}

}  // namespace npu
