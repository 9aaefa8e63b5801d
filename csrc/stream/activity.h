// What the profiler records: when the host queued a piece of work, and when its stream did it.
//
// Note [Device times]
// An event before and after the work times it, which needs nothing but CANN's public interface. So
// on an idle stream a time includes the launch, and a graph's replay is one piece.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "csrc/core/hooks.h"
#include "csrc/stream/stream.h"

namespace npu {

// Does nothing unless a profiler is recording. It may end on another thread.
class Activity {
 public:
  enum Kind : uint8_t { kKernel, kCopy, kCollective, kRange };

  // In nanoseconds of the system's clock.
  struct Span {
    int64_t begin = 0;
    int64_t end = 0;
  };

  struct Record {
    Kind kind;
    std::string name;
    int thread;
    uint64_t cause;  // the profiler's number for the operator that was running
    std::vector<std::pair<std::string, std::string>> details;
    Span on_host;
    std::optional<Stream> stream;  // nothing if the device did no work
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
    if (pending_ != nullptr) finish(/*happened=*/true);
  }
  void cancel() noexcept {
    if (pending_ != nullptr) finish(/*happened=*/false);
  }

  static void start_recording();
  // Waits for the devices.
  static std::vector<Record> stop_recording();
  // The operators that this thread is in, outermost first.
  static std::vector<uint64_t>& causes();

 private:
  void begin(Kind kind, std::string_view name, std::optional<Stream> stream);
  void finish(bool happened) noexcept;

  Pending* pending_ = nullptr;
};

}  // namespace npu
