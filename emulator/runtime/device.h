// One emulated device.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>

#include "emulator/runtime/memory/device_memory.h"
#include "emulator/runtime/stream.h"

namespace emu {

// A device and its default context, whose handle is this object's address. It is created when a
// thread first selects it, and is never freed.
class Device {
 public:
  explicit Device(int index);

  int index() const { return index_; }
  DeviceMemory& memory() { return memory_; }

  // aclrtSetDevice and aclrtResetDevice are reference-counted. The context exists while the count
  // is above 0.
  void retain();
  void release();
  bool active() const { return users_ > 0; }

  aclrtStream create_stream();
  void destroy_stream(aclrtStream handle, bool by_force);
  // A null handle means the default stream. Throws for another device's stream.
  Stream& stream(aclrtStream handle);
  void synchronize(Clock::time_point deadline = kNever);
  void wait_until_idle();
  bool is_busy() const;
  // Drops the queued tasks. A running CPU kernel cannot be interrupted, so this waits for it.
  void abort_tasks();

  // Makes the whole context reject work, as after a fault on a stream in stop-on-failure mode.
  void stop(const std::string& reason);
  bool stopped() const { return stopped_.load(std::memory_order_acquire); }
  void throw_if_stopped() {
    if (stopped()) [[unlikely]] {
      throw_stop_reason();
    }
  }

  // Enables access from this device to the peer, but not the reverse.
  void enable_peer(int peer);
  bool reaches(const Device& other) const {
    return &other == this || (peers_ >> other.index_ & 1) != 0;
  }

  std::atomic<bool> saturates;
  std::atomic<int> captures = 0;
  CoreLimits core_limits{};

  static constexpr size_t kMaxStreams = 1984;
  Stream* stream_in_slot(size_t slot) const { return streams_[slot]; }

 private:
  size_t open_stream();
  [[noreturn]] void throw_stop_reason();

  int index_;
  DeviceMemory memory_;
  std::mutex mutex_;
  std::atomic<int> users_ = 0;
  std::atomic<uint32_t> peers_ = 0;
  std::array<std::atomic<Stream*>, kMaxStreams> streams_{};
  std::atomic<bool> stopped_ = false;
  std::string stop_reason_;
};

// Returns the stream for a handle, on any device. A null handle means the current device's default
// stream.
Stream& any_stream(aclrtStream handle);

}  // namespace emu
