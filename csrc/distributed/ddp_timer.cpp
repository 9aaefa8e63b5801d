// The timer that provides device times for DistributedDataParallel's logging data.
#include <map>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "csrc/cann/loader.h"
#include "csrc/stream/event.h"

namespace c10d {
namespace {

class NpuTimer final : public Timer {
 public:
  explicit NpuTimer(c10::Device device) : device_(device.index()) {}

  void record(Event event) override {
    Timer::record(event);
    const npu::Stream stream = npu::Stream::current(device_);
    if (stream.capture() != nullptr || !npu::cann::aclrtEventGetTimestamp) return;
    marks_.try_emplace(event, npu::Event::Kind::kTimed).first->second.record(stream);
  }

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    if (!marks_.contains(start) || !marks_.contains(end) ||
        npu::Device::get(device_).is_capturing())
      return {};
    const uint64_t from = marks_.at(start).microseconds_since_boot();
    const uint64_t to = marks_.at(end).microseconds_since_boot();
    if (to < from) return {};  // the end event is from an earlier step
    return static_cast<int64_t>(to - from) * 1000;
  }

 private:
  c10::DeviceIndex device_;
  std::map<Event, npu::Event> marks_;
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kPrivateUse1, NpuTimer)

}  // namespace
}  // namespace c10d
