// Device-side assertions that do not synchronize. CANN has no entry that fails on request, so the
// stream copies the condition to the host, where a host function checks it.
#include <ATen/EmptyTensor.h>

#include "csrc/cann/loader.h"
#include "csrc/dispatch/registration.h"
#include "csrc/stream/stream.h"

namespace npu {
namespace {

void assert_nonzero(In self, std::string_view message) {
  TORCH_CHECK(self.numel() == 1, "Boolean value of Tensor with ",
              self.numel() == 0 ? "no values" : "more than one value", " is ambiguous");
  // The flag is a float because `check --sizes-only` reads every float as zero, which passes.
  const Tensor failed = (self == 0).to(at::kFloat);
  if (!cann::aclrtLaunchHostFunc) {
    TORCH_CHECK(failed.item<float>() == 0, message);
    return;
  }
  const Stream stream = Stream::current(self.device().index());
  // The host function owns this memory, and outlives the copy.
  const at::TensorBase host_flag = at::detail::empty_cpu({}, at::kFloat, /*pin_memory=*/true);
  *host_flag.mutable_data_ptr<float>() = 0;  // stays so if the stream drops the copy after a fault
  stream.copy(host_flag.mutable_data_ptr(), failed.const_data_ptr(), sizeof(float),
              ACL_MEMCPY_DEVICE_TO_HOST);
  stream.call_on_host([host_flag, text = std::string(message)] {
    TORCH_CHECK(*host_flag.const_data_ptr<float>() == 0, text);
  });
  stream.synchronize_if_blocking();
}

}  // namespace

ATEN_KERNELS {
  define("_assert_async.msg", assert_nonzero);
  define(
      "_assert_async", +[](In self) {
        assert_nonzero(self, "Expected Tensor with single nonzero value, but got zero");
      });
}

}  // namespace npu
