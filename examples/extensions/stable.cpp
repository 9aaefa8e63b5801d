// An operator on the LibTorch Stable ABI. It calls only C functions: torch's, torch_npu's, CANN's.
#include <acl/acl.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch_npu/csrc/inductor/aoti_torch/c/shim_npu.h>

namespace {

using torch::stable::Tensor;

// torch.roll(x, shift), as two copies on the current stream.
Tensor roll(const Tensor& x, int64_t shift) {
  const torch::stable::accelerator::DeviceGuard guard(x.get_device_index());
  const Tensor input = torch::stable::contiguous(x);
  Tensor out = torch::stable::empty_like(input);
  const int64_t count = input.numel();
  if (count == 0) return out;

  // Ask for the stream last: what torch has queued until then runs before the copies.
  aclrtStream stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_npu_stream(x.get_device_index(), &stream));
  const auto copy = [&](int64_t to, int64_t from, int64_t elements) {
    if (elements == 0) return;
    const size_t size = input.element_size();
    const aclError status =
        aclrtMemcpyAsync(static_cast<char*>(out.mutable_data_ptr()) + to * size, elements * size,
                         static_cast<const char*>(input.const_data_ptr()) + from * size,
                         elements * size, ACL_MEMCPY_DEVICE_TO_DEVICE, stream);
    STD_TORCH_CHECK(status == ACL_SUCCESS, "aclrtMemcpyAsync failed with ", status);
  };
  const int64_t wrapped = (shift % count + count) % count;
  copy(wrapped, 0, count - wrapped);
  copy(0, count - wrapped, wrapped);
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY(stable_example, library) {
  library.def("roll(Tensor x, int shift) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(stable_example, PrivateUse1, library) {
  library.impl("roll", TORCH_BOX(&roll));
}
