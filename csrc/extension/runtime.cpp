// Devices and streams, for extensions and C++ programs.
#include <c10/core/StreamGuard.h>
#include <torch_npu/csrc/inductor/aoti_torch/c/shim_npu.h>
#include <torch_npu/torch_npu.h>

#include "csrc/core/errors.h"
#include "csrc/stream/stream.h"

std::string formatErrorCode(SubModule module, ErrCode code) {
  return npu::error_code(static_cast<npu::Cause>(code), static_cast<npu::Module>(module));
}

namespace c10_npu {

void check_status(int status, const char* what) {
  if (status != ACL_SUCCESS) npu::throw_cann_error(status, what);
}

NPUStream::NPUStream(c10::Stream stream) : stream_(npu::Stream(stream)) {}

aclrtStream NPUStream::stream(bool /*need_empty*/) const { return npu::native_handle(stream_); }

NPUStream getCurrentNPUStream(c10::DeviceIndex device) {
  return NPUStream(npu::Stream::current(device));
}

NPUStream getDefaultNPUStream(c10::DeviceIndex device) {
  return NPUStream(npu::Stream(npu::Device::get(device).stream(0)));
}

NPUStream getStreamFromPool(bool high_priority, c10::DeviceIndex device) {
  using Pool = npu::Device::Pool;
  npu::Device& open = npu::Device::get(device);
  const c10::StreamId id =
      open.next_pool_stream(high_priority ? Pool::kHighPriority : Pool::kOrdinary);
  return NPUStream(npu::Stream(open.stream(id)));
}

NPUStream getStreamFromExternal(aclrtStream stream, c10::DeviceIndex device) {
  npu::Device& open = npu::Device::get(device);
  return NPUStream(npu::Stream(open.stream(open.adopt_stream(stream))));
}

void setCurrentNPUStream(NPUStream stream) { npu::set_current_stream(stream); }

c10::DeviceIndex device_count() noexcept { return npu::device_count_or_zero(); }
c10::DeviceIndex current_device() { return npu::current_device(); }
void device_synchronize() { npu::Device::get(-1).synchronize(); }

void set_device(c10::DeviceIndex device) {
  npu::set_current_device(device);
  npu::Device::get(device).bind();
}

}  // namespace c10_npu

namespace torch_npu {

void init_npu(c10::DeviceIndex index) {
  c10::register_privateuse1_backend("npu");
  c10_npu::set_device(index);
  npu::cann::load_operators();
}

void init_npu(const c10::Device& device) {
  TORCH_CHECK(device.type() == npu::kNpu, "init_npu needs an NPU, not ", device);
  init_npu(device.has_index() ? device.index() : c10::DeviceIndex{0});
}

void init_npu(const std::string& device) {
  c10::register_privateuse1_backend("npu");
  init_npu(c10::Device(device));
}

void finalize_npu() {
  npu::finish_all_work();
  npu::finalize();
}

}  // namespace torch_npu

void torch::npu::synchronize(int64_t device_index) {
  if (device_index >= 0) ::npu::check_device_index(device_index);
  ::npu::Device::get(static_cast<c10::DeviceIndex>(device_index)).synchronize();
}

// No exception may cross the Stable ABI.
namespace {

int32_t status_of(const auto& action) {
  int32_t status = 1;
  npu::warn_on_failure([&] {
    action();
    status = 0;
  });
  return status;
}

c10::DeviceIndex checked(int32_t index) {
  if (index < 0) return npu::current_device();
  npu::check_device_index(index);
  return static_cast<c10::DeviceIndex>(index);
}

}  // namespace

struct NPUGuardOpaque : c10::DeviceGuard {
  using DeviceGuard::DeviceGuard;
};

struct NPUStreamGuardOpaque : c10::StreamGuard {
  using StreamGuard::StreamGuard;
};

int32_t aoti_torch_create_npu_guard(int32_t device_index, NPUGuardHandle* guard) {
  return status_of([&] { *guard = new NPUGuardOpaque({npu::kNpu, checked(device_index)}); });
}

int32_t aoti_torch_npu_guard_set_index(NPUGuardHandle guard, int32_t device_index) {
  return status_of([&] { guard->set_index(checked(device_index)); });
}

int32_t aoti_torch_delete_npu_guard(NPUGuardHandle guard) {
  return status_of([&] { delete guard; });
}

int32_t aoti_torch_get_current_npu_stream(int32_t device_index, void** stream) {
  return status_of([&] { *stream = c10_npu::getCurrentNPUStream(checked(device_index)).stream(); });
}

int32_t aoti_torch_create_npu_stream_guard(void* stream, int32_t device_index,
                                           NPUStreamGuardHandle* guard) {
  return status_of([&] {
    *guard = new NPUStreamGuardOpaque(
        c10_npu::getStreamFromExternal(stream, checked(device_index)).unwrap());
  });
}

int32_t aoti_torch_delete_npu_stream_guard(NPUStreamGuardHandle guard) {
  return status_of([&] { delete guard; });
}
