// PyTorch's device and stream guards, extended to take a device index and to return an NPUStream.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <torch_npu/csrc/core/npu/NPUFunctions.h>

namespace c10_npu {

struct NPUGuard : c10::DeviceGuard {
  explicit NPUGuard(c10::Device device) : DeviceGuard(device) {}
  explicit NPUGuard(c10::DeviceIndex index) : DeviceGuard({c10::kPrivateUse1, index}) {}
  void set_device(c10::Device device) { reset_device(device); }
};

struct OptionalNPUGuard : c10::OptionalDeviceGuard {
  OptionalNPUGuard() = default;
  explicit OptionalNPUGuard(std::optional<c10::Device> device) : OptionalDeviceGuard(device) {}
  explicit OptionalNPUGuard(std::optional<c10::DeviceIndex> index) {
    if (index) set_index(*index);
  }
  void set_device(c10::Device device) { reset_device(device); }
  void set_index(c10::DeviceIndex index) { reset_device({c10::kPrivateUse1, index}); }
};

struct NPUStreamGuard : c10::StreamGuard {
  using StreamGuard::StreamGuard;
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the vendor's return types
  NPUStream original_stream() const { return NPUStream(StreamGuard::original_stream()); }
  NPUStream current_stream() const { return NPUStream(StreamGuard::current_stream()); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

using OptionalNPUStreamGuard = c10::OptionalStreamGuard;

}  // namespace c10_npu
