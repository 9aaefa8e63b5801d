// Device events.
#pragma once

#include <memory>

#include "csrc/stream/stream.h"

namespace npu {

// The CANN event is created on first use, on the device of the stream that uses it. An event that
// was never recorded counts as complete. Copies refer to the same event, and are thread-safe.
class Event {
 public:
  enum class Kind : uint8_t {
    kPlain,
    kTimed,
    kUntraced,  // not reported to the sanitizer, so it may be used under a lock
    kShared,    // can be shared with other processes
    kExternal,  // a wait may come before the record that ends it, even from within a graph
  };

  explicit Event(Kind kind = Kind::kPlain);
  Event(Device& device, const aclrtIpcEventHandle& handle);

  void record(Stream stream);
  void block(Stream stream);
  // An external event stays set until a wait or this call resets it.
  void reset(Stream stream);
  bool is_complete() const;
  // Like is_complete(), but also throws the device's faults, since the program may read outputs
  // next.
  bool query() const;
  void synchronize() const;

  float milliseconds_until(const Event& end) const;
  uint64_t microseconds_since_boot() const;
  aclrtIpcEventHandle ipc_handle() const;

 private:
  struct State;

  void block_across_devices(Stream stream) const;
  void wait_on_host(std::string_view caller) const;

  std::shared_ptr<State> state_;
};

}  // namespace npu
