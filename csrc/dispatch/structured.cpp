// The parts of structured operators that are not templates. See structured.h.
#include "csrc/dispatch/structured.h"

#include <ATen/native/Resize.h>

namespace npu {
namespace detail {

void Outputs::provide(int64_t index, IntArrayRef sizes, IntArrayRef strides,
                      const at::TensorOptions& options) {
  const ScalarType dtype = options.dtype().toScalarType();
  // The options name the CPU if the first argument is a host scalar.
  const DeviceIndex device =
      options.device().type() == kNpu ? options.device().index() : DeviceIndex{-1};
  if (given_[index] == nullptr) {
    made_[index] = strides.empty() ? empty(sizes, dtype, device, options.memory_format_opt())
                                   : empty_strided(sizes, strides, dtype, device);
    return;
  }

  In out = *given_[index];
  if (!resizable_) {
    TORCH_CHECK(out.scalar_type() == dtype, "Bad in-place call: input tensor dtype ", out.dtype(),
                " and output tensor dtype ", options.dtype(), " should match");
    TORCH_CHECK(out.sizes() == sizes, "Bad in-place call: input tensor size ", out.sizes(),
                " and output tensor size ", sizes, " should match");
    return;
  }
  TORCH_CHECK(out.scalar_type() == dtype, "Expected out tensor to have dtype ", options.dtype(),
              ", but got ", out.dtype(), " instead");
  if (!at::native::resize_output(out, sizes)) return;
  if (!strides.empty()) {
    out.as_strided_(sizes, strides);
  } else if (const auto format = options.memory_format_opt()) {
    out.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
}

}  // namespace detail

Names::Names(const char* functional, const char* out_overload) : functional(functional) {
  const auto first_known = [](std::initializer_list<std::string> candidates) -> std::string {
    for (const std::string& name : candidates) {
      if (c10::Dispatcher::singleton().findSchema(detail::operator_name(name))) return name;
    }
    return "";
  };
  const c10::OperatorName name = detail::operator_name(functional);
  const std::string base = name.name.substr(std::strlen("aten::"));
  const std::string& overload = name.overload_name;
  in_place = first_known({overload.empty() ? base + "_" : base + "_." + overload});
  out = out_overload != nullptr
            ? base + "." + out_overload
            : first_known({base + "." + overload + "_out", base + ".out", base + ".grad_input"});
}

}  // namespace npu
