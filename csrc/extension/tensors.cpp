// Formats, dtypes, workspaces and settings, for extensions.
#include <c10/core/StreamGuard.h>
#include <torch_npu/csrc/core/npu/NPUWorkspaceAllocator.h>
#include <torch_npu/csrc/framework/interface/EnvVariables.h>
#include <torch_npu/csrc/framework/utils/CalcuOpUtil.h>

#include "csrc/launch/arguments.h"
#include "csrc/launch/settings.h"
#include "csrc/stream/stream.h"

namespace at_npu::native {
namespace {

c10::IValue call(const char* name, torch::jit::Stack stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  return stack.front();
}

}  // namespace

int64_t get_npu_format(const at::Tensor& self) {
  return call("npu::get_npu_format", {self}).toInt();
}

at::Tensor npu_format_cast(const at::Tensor& self, int64_t format) {
  return call("npu::npu_format_cast", {self, format, {}, {}}).toTensor();
}

at::Tensor empty_with_format(c10::IntArrayRef sizes, const c10::TensorOptions& options,
                             int64_t format) {
  return npu_format_cast(at::empty(sizes, options), format);
}

at::Tensor allocate_workspace(uint64_t workspace_size, aclrtStream stream) {
  const c10::Stream user = c10_npu::getStreamFromExternal(stream, npu::current_device()).unwrap();
  const c10::StreamGuard guard(user);
  at::Tensor bytes =
      at::empty({static_cast<int64_t>(workspace_size)}, at::dtype(at::kByte).device(user.device()));
  // The allocator reuses blocks that earlier work on the stream may still use.
  if (const npu::Stream own(user); !own.is_recording_graph()) own.synchronize("allocate_workspace");
  return bytes;
}

aclDataType CalcuOpUtil::ConvertToAclDataType(const at::ScalarType& dtype) {
  TORCH_CHECK_TYPE(npu::acl_dtype(dtype) != ACL_DT_UNDEFINED, "CANN has no dtype ", dtype);
  return npu::acl_dtype(dtype);
}

int8_t CalcuOpUtil::GetCubeMathType() { return npu::matmul_setting.math_type(); }

at::Tensor CalcuOpUtil::CopyScalarToDevice(const c10::Scalar& value, at::ScalarType dtype) {
  return npu::on_device(value, dtype, npu::current_device());
}

bool env::CheckForbidInternalFormat() { return !npu::allows_private_formats(); }
bool env::IsAllowConvHF32() { return npu::convolution_setting.allow_hf32; }
bool env::IsAllowMatmulHF32() { return npu::matmul_setting.allow_hf32; }

}  // namespace at_npu::native
