#pragma once

#include <memory>

#include "csrc/stream/stream.h"

namespace npu {

// CANN's event is made on first use, on that stream's device. An event that was never recorded is
// complete. Copies refer to the same event, and several threads may use it.
class Event {
 public:
  enum class Kind : uint8_t {
    kPlain,
    kTimed,
    kUntraced,  // for allocators, which hold locks: the sanitizer does not see it
    kShared,    // with other processes
    kExternal,  // a wait may come before the record that ends it, even from within a graph
  };

  explicit Event(Kind kind = Kind::kPlain);
  Event(Device& device, const aclrtIpcEventHandle& handle);

  void record(Stream stream);
  void block(Stream stream);
  // An external event stays set until a wait, or this, resets it.
  void reset(Stream stream);
  bool is_complete() const;
  // The same for the program, which may go on to read results: it also throws the device's faults.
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
