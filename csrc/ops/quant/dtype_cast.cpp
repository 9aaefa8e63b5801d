// npu_dtype_cast, which also converts to and from the dtypes that PyTorch lacks.
#include <ATen/core/dispatch/Dispatcher.h>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

// The part of npu_dtype_cast that involves dtypes which PyTorch lacks. Here even int4 is in bytes.
Results narrow_cast(Arguments& a) {
  In x = a.tensor("self");
  const ScalarType from = a.dtype("input_dtype", label_of(x));
  const ScalarType to = a.dtype("dtype", from);
  a.check(x.itemsize() == c10::elementSize(from), "self is ", x.scalar_type(),
          ", whose size is not that of input_dtype");
  Shape shape = shape_of(x);
  if (elements_in_holder(from) > 1 && !shape.empty()) shape.back() *= 2;
  const Tensor y = a.quantized_result(shape, to == kInt4 ? kFloat4E2M1 : to);
  a.launch(aclnn::Cast, a.is_meta() ? x : labelled(x.contiguous(), from), to, labelled(y, to));
  return {y};
}

// Larger numbers name CANN's packed dtypes, such as int4.
Tensor convert(In self, int64_t dtype, std::optional<int64_t> input_dtype) {
  const auto label = [](int64_t code) {
    if (const std::optional<ScalarType> known = label_of_code(code)) return *known;
    TORCH_CHECK(code >= 0 && code < static_cast<int64_t>(ScalarType::Undefined),
                "npu_dtype_cast: ", code, " is no dtype");
    return static_cast<ScalarType>(code);
  };
  const ScalarType from = input_dtype ? label(*input_dtype) : label_of(self);
  if (from == self.scalar_type() && !c10::isBitsType(label(dtype))) {
    return self.to(label(dtype), /*non_blocking=*/false, /*copy=*/true);
  }
  static const auto narrow_cast = c10::Dispatcher::singleton()
                                      .findSchemaOrThrow("npu::_npu_narrow_cast", "")
                                      .typed<decltype(convert)>();
  return narrow_cast.call(self, dtype, input_dtype);
}

}  // namespace

NPU_OPERATORS {
  define_operator(library,
                  "_npu_narrow_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor",
                  narrow_cast);
  library.def("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor", convert);
}

}  // namespace npu
