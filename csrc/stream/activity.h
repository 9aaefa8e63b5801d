// The profiler's records: when the host queued a piece of work, and when the device ran it.
//
// Note [Device times]
// Work is timed by an event before it and one after it, which needs only CANN's public interface.
// As a result, a time on an idle stream includes the launch latency, and a graph's replay is a
// single activity.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "csrc/core/hooks.h"
#include "csrc/stream/stream.h"

namespace npu {

// Times the work that is queued during its lifetime, if a profiler is recording. It may end on
// another thread.
class Activity {
 public:
  enum Kind : uint8_t { kKernel, kCopy, kCollective, kRange };

  // Times are in nanoseconds of the system clock.
  struct Span {
    int64_t begin = 0;
    int64_t end = 0;
  };

  struct Record {
    Kind kind;
    std::string name;
    int thread;
    uint64_t correlation_id;  // of the operator that was running
    std::vector<std::pair<std::string, std::string>> details;
    Span on_host;
    std::optional<Stream> stream;  // empty for work that ran only on the host
    Span on_device;
  };

  struct Pending;

  Activity(Kind kind, std::string_view name, std::optional<Stream> stream) {
    if (is_observed_by(Observer::kProfiler)) [[unlikely]] {
      begin(kind, name, stream);
    }
  }
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() { end(); }

  explicit operator bool() const { return pending_ != nullptr; }
  void add(std::string key, std::string value);
  void end() noexcept {
    if (pending_ != nullptr) finish(/*was_launched=*/true);
  }
  void cancel() noexcept {
    if (pending_ != nullptr) finish(/*was_launched=*/false);
  }

  static void start_recording();
  // Waits for all devices, and returns the records.
  static std::vector<Record> stop_recording();
  // The correlation ids of the operators that this thread is running, outermost first.
  static std::vector<uint64_t>& correlation_ids();

 private:
  void begin(Kind kind, std::string_view name, std::optional<Stream> stream);
  void finish(bool was_launched) noexcept;

  Pending* pending_ = nullptr;
};

}  // namespace npu
