// NPU streams, the current stream and the stream pools.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>
#include <torch_npu/csrc/core/npu/NPUException.h>

#if __has_include(<acl/acl.h>)
#include <acl/acl.h>
#else
using aclrtStream = void*;
#endif

namespace c10_npu {

class TORCH_NPU_API NPUStream {
 public:
  explicit NPUStream(c10::Stream stream);

  // CANN's handle. Earlier operators have reached CANN when this returns, whatever the argument, so
  // the caller may launch on it.
  aclrtStream stream(bool need_empty = true) const;
  operator aclrtStream() const { return stream(); }
  operator c10::Stream() const { return stream_; }
  c10::Stream unwrap() const { return stream_; }
  bool operator==(const NPUStream& other) const { return stream_ == other.stream_; }
  bool operator!=(const NPUStream& other) const { return stream_ != other.stream_; }

  c10::DeviceType device_type() const { return stream_.device_type(); }
  c10::DeviceIndex device_index() const { return stream_.device_index(); }
  c10::Device device() const { return stream_.device(); }
  c10::StreamId id() const { return stream_.id(); }
  bool query() const { return stream_.query(); }
  void synchronize() const { stream_.synchronize(); }

  c10::StreamData3 pack3() const { return stream_.pack3(); }
  static NPUStream unpack3(c10::StreamId id, c10::DeviceIndex device, c10::DeviceType type) {
    return NPUStream(c10::Stream::unpack3(id, device, type));
  }

 private:
  c10::Stream stream_;
};

// A negative index means the current device.
TORCH_NPU_API NPUStream getCurrentNPUStream(c10::DeviceIndex device = -1);
TORCH_NPU_API NPUStream getDefaultNPUStream(c10::DeviceIndex device = -1);
TORCH_NPU_API NPUStream getStreamFromPool(bool high_priority, c10::DeviceIndex device = -1);
TORCH_NPU_API NPUStream getStreamFromExternal(aclrtStream stream, c10::DeviceIndex device);
TORCH_NPU_API void setCurrentNPUStream(NPUStream stream);

inline NPUStream getNPUStreamFromPool(c10::DeviceIndex device = -1) {
  return getStreamFromPool(false, device);
}

inline std::ostream& operator<<(std::ostream& out, const NPUStream& stream) {
  return out << stream.unwrap();
}

}  // namespace c10_npu

template <>
struct std::hash<c10_npu::NPUStream> {
  size_t operator()(c10_npu::NPUStream stream) const noexcept {
    return std::hash<c10::Stream>()(stream.unwrap());
  }
};
