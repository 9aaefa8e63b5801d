// An extension that uses the installed headers as other projects do, for test_extensions.py.
#include <npu_cpp_extension.h>
#include <third_party/acl/inc/acl/acl.h>
#include <third_party/acl/inc/acl/acl_base.h>
#include <third_party/acl/inc/acl/acl_rt.h>
#include <torch/library.h>
#include <torch_npu/csrc/aten/NPUNativeFunctions.h>
#include <torch_npu/csrc/core/npu/DeviceUtils.h>
#include <torch_npu/csrc/core/npu/NPUFormat.h>
#include <torch_npu/csrc/core/npu/NPUFunctions.h>
#include <torch_npu/csrc/core/npu/NPUGuard.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>
#include <torch_npu/csrc/flopcount/FlopCount.h>
#include <torch_npu/csrc/framework/OpCommand.h>
#include <torch_npu/csrc/framework/interface/EnvVariables.h>
#include <torch_npu/csrc/framework/utils/CalcuOpUtil.h>
#include <torch_npu/csrc/framework/utils/OpAdapter.h>
#include <torch_npu/csrc/framework/utils/OpPreparation.h>
#include <torch_npu/csrc/inductor/aoti_torch/c/shim_npu.h>

namespace {

namespace native = at_npu::native;
using at::Tensor;
using c10_npu::getCurrentNPUStream;
using native::CalcuOpUtil;
using native::OpPreparation;

// Between them, these pass each kind of argument.
std::vector<Tensor> launch(const std::string& name, const std::vector<Tensor>& tensors) {
  const Tensor& x = tensors.at(0);
  const auto result = [&](at::IntArrayRef sizes) {
    return OpPreparation::apply_tensor_without_format(x, sizes);
  };
  std::vector<Tensor> out{result(x.sizes())};
  if (name == "cat") {
    out = {result({x.size(0), 2 * x.size(1)})};
    EXEC_NPU_CMD_EXT(aclnnCat, tensors, int64_t{1}, out[0]);
  } else if (name == "sum") {
    out = {result({1, x.size(1)})};
    EXEC_NPU_CMD_EXT(aclnnReduceSum, x, at::DimVector{0}, true, x.scalar_type(), out[0]);
  } else if (name == "layer_norm") {
    const auto weight = tensors.size() > 1 ? std::optional(tensors[1]) : std::nullopt;
    EXEC_NPU_CMD_EXT(aclnnLayerNorm, x, x.sizes().slice(1), weight, Tensor(), 0.25, out[0],
                     std::nullopt, nullptr);
  } else if (name == "mm") {
    EXEC_NPU_CMD_EXT(aclnnMm, x, tensors.at(1), out[0], CalcuOpUtil::GetCubeMathType());
  } else if (name == "gelu_backward") {
    EXEC_NPU_CMD_EXT(aclnnGeluBackwardV2, x, tensors.at(1), std::string_view("tanhX", 4), out[0]);
  } else if (name == "scale_each") {
    out.push_back(result(x.sizes()));
    const std::array<at::Scalar, 2> factors{2.0, -3.0};
    EXEC_NPU_CMD_EXT(aclnnForeachMulScalarList, tensors, factors, out);
  } else {
    EXEC_NPU_CMD_EXT(aclnnNobodyWroteThis, x, out[0]);
  }
  return out;
}

// Copies on the stream itself, behind the task queue's back.
Tensor copy(const Tensor& x, int64_t missing_bytes) {
  torch_npu::utils::torch_check_npu(x);
  const c10_npu::OptionalNPUGuard guard(x.device());
  Tensor out = OpPreparation::apply_tensor_without_format(x);
  aclrtStream stream = getCurrentNPUStream().stream(false);
  native::OpCommand()
      .Name("ProbeCopy")
      .SetCustomHandler([&] {
        return aclrtMemcpyAsync(out.data_ptr(), out.nbytes() - missing_bytes, x.data_ptr(),
                                x.nbytes(), ACL_MEMCPY_DEVICE_TO_DEVICE, stream);
      })
      .Run();
  return out;
}

int64_t current_handle() { return reinterpret_cast<int64_t>(getCurrentNPUStream().stream()); }

// The current stream's handle: at first, under each kind of guard, and at last.
std::vector<int64_t> handles_under_guards(c10::Stream other) {
  std::vector<int64_t> seen{current_handle()};
  {
    const c10_npu::NPUStreamGuard guard(other);
    seen.push_back(current_handle());
  }
  NPUStreamGuardHandle guard = nullptr;
  TORCH_CHECK(aoti_torch_create_npu_stream_guard(c10_npu::NPUStream(other).stream(),
                                                 other.device_index(), &guard) == 0);
  seen.push_back(current_handle());
  aoti_torch_delete_npu_stream_guard(guard);
  seen.push_back(current_handle());
  return seen;
}

// The same for the current device.
std::vector<int64_t> devices_under_guards(int64_t other) {
  std::vector<int64_t> seen{c10_npu::current_device()};
  NPUGuardHandle stable = nullptr;
  TORCH_CHECK(aoti_torch_create_npu_guard(other, &stable) == 0, "the C function failed");
  seen.push_back(c10_npu::current_device());
  aoti_torch_delete_npu_guard(stable);
  {
    const c10_npu::NPUGuard guard(other);
    seen.push_back(c10_npu::current_device());
  }
  seen.push_back(c10_npu::current_device());
  return seen;
}

std::vector<int64_t> settings() {
  return {native::env::IsAllowMatmulHF32(), native::env::IsAllowConvHF32(),
          !native::env::CheckForbidInternalFormat()};
}

std::tuple<Tensor, int64_t> cast(const Tensor& x, int64_t format) {
  const Tensor out = native::NPUNativeFunctions::npu_format_cast(x, format);
  return {out, CalcuOpUtil::GetTensorNpuFormat(out)};
}

Tensor upload(const at::Scalar& value) { return CalcuOpUtil::CopyScalarToDevice(value, at::kHalf); }

void count(int64_t elements) {
  FLOP_COUNT([](int64_t n) { return 2 * n; }, elements);
}

}  // namespace

TORCH_LIBRARY(probe, library) {
  library.def("launch", launch);
  library.def("copy", copy);
  library.def("handles_under_guards", handles_under_guards);
  library.def("devices_under_guards", devices_under_guards);
  library.def("settings", settings);
  library.def("cast", cast);
  library.def("upload", upload);
  library.def("count", count);
}
