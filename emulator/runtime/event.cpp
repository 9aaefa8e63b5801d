// Ordinary, external and IPC events.
#include "emulator/runtime/event.h"

#include <unistd.h>

#include <csignal>

#include "emulator/runtime/device.h"
#include "emulator/runtime/release.h"

namespace emu {
namespace {

class OrdinaryEvent final : public Event {
 public:
  OrdinaryEvent(Device& device, uint32_t flags, bool is_extended)
      : Event(device), flags_(flags), is_extended_(is_extended) {}

  void record(Stream& stream) override {
    check_capturable(stream);
    Record record{&stream, stream.end(), nullptr, capture::record(stream)};
    if ((flags_ & ACL_EVENT_TIME_LINE) != 0 && !record.captured) {
      record.time = std::make_shared<Clock::time_point>();
      record.position = stream.submit("EVENT_RECORD", /*light=*/true,
                                      [time = record.time] { *time = Clock::now(); });
    }
    const std::lock_guard lock(mutex_);
    last_ = std::move(record);
  }

  void block(Stream& stream) override {
    if ((flags_ & ACL_EVENT_SYNC) == 0)
      fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
           "a stream can wait only for an event with ACL_EVENT_SYNC");
    check_capturable(stream);
    const Record record = last();
    if (record.captured) return capture::wait(stream, *record.captured);
    if (record.stream == nullptr) return;
    if (capture::is_capturing(stream)) {
      fail(ACL_ERROR_RT_CAPTURE_DEPENDENCY,
           "a capturing stream cannot wait for an event that was recorded outside its capture");
    }
    // Before CANN 9.2, a wait for another device's event is accepted but has no effect.
    static const bool waits_across_devices = reported_release() >= Release(9, 2);
    if (&stream.device() != &device && !waits_across_devices) return;
    stream.wait_for_stream(*record.stream, record.position);
  }

  bool is_complete() override { return last_outside_capture().is_complete(); }

  bool wait(Clock::time_point deadline) override {
    const Record record = last_outside_capture();
    if (record.stream == nullptr) return true;
    if (running_stream() == record.stream && !record.is_complete())
      fail(ACL_ERROR_RT_PARAM_INVALID, "a host function cannot wait for the stream that runs it");
    if (!record.stream->wait_for(record.position, deadline)) return false;
    device.throw_if_stopped();
    return true;
  }

  void reset(Stream& stream) override {
    if (is_extended_ || (flags_ & ACL_EVENT_SYNC) == 0) Event::reset(stream);
    const std::lock_guard lock(mutex_);
    last_ = {};
  }

  Clock::time_point time() override {
    const Record record = last_outside_capture();
    if (record.stream == nullptr) fail(ACL_ERROR_RT_INTERNAL_ERROR, "the event was not recorded");
    if (!record.time || !record.is_complete()) {
      fail(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID,
           "the event is not complete, or was made without ACL_EVENT_TIME_LINE");
    }
    return *record.time;
  }

 private:
  struct Record {
    bool is_complete() const { return stream == nullptr || stream->reached(position); }

    Stream* stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<Clock::time_point> time;
    std::optional<capture::Point> captured;
  };

  void check_capturable(const Stream& stream) const {
    if (is_extended_ || !capture::is_capturing(stream)) return;
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
         "a capture takes only external events, and those from aclrtCreateEventExWithFlag");
  }

  Record last() {
    const std::lock_guard lock(mutex_);
    return last_;
  }

  Record last_outside_capture() {
    Record record = last();
    if (record.captured) fail(ACL_ERROR_RT_EVENT_CAPTURED, "the event was recorded in a capture");
    return record;
  }

  uint32_t flags_;
  bool is_extended_;
  std::mutex mutex_;
  Record last_;
};

class ExternalEvent final : public Event {
 public:
  using Event::Event;

  void record(Stream& stream) override {
    stream.submit("EVENT_RECORD", /*light=*/true, [set = set_] { *set = true; });
  }
  void reset(Stream& stream) override {
    stream.submit("EVENT_RESET", /*light=*/true, [set = set_] { *set = false; });
  }
  void block(Stream& stream) override {
    stream.submit_wait([set = set_] { return set->load(); });
  }
  bool is_complete() override {
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only a stream can wait for an external event");
  }

 private:
  std::shared_ptr<std::atomic<bool>> set_ = std::make_shared<std::atomic<bool>>(false);
};

class SharedEvent final : public Event {
 public:
  SharedEvent(Device& device, std::shared_ptr<SharedPage> page)
      : Event(device), page_(std::move(page)) {}

  void record(Stream& stream) override {
    refuse_in_capture(stream);
    Counts& counts = page_->as<Counts>();
    counts.recorder = getpid();
    stream.submit("EVENT_RECORD", /*light=*/true, [page = page_, number = ++counts.recorded] {
      auto& completed = page->as<Counts>().completed;
      for (uint64_t seen = completed;
           seen < number && !completed.compare_exchange_weak(seen, number);) {
      }
    });
  }

  void block(Stream& stream) override {
    refuse_in_capture(stream);
    stream.submit_wait(last_record());
  }

  bool is_complete() override { return last_record()(); }
  const SharedPage& page() override { return *page_; }

 private:
  struct Counts {
    std::atomic<uint64_t> recorded;
    std::atomic<uint64_t> completed;
    std::atomic<int> recorder;
  };

  static void refuse_in_capture(const Stream& stream) {
    if (capture::is_capturing(stream))
      fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a capture cannot hold an IPC event");
  }

  std::function<bool()> last_record() const {
    const Counts& counts = page_->as<Counts>();
    return [page = page_, number = counts.recorded.load(), recorder = counts.recorder.load()] {
      const auto is_done = [&] {
        return page->as<Counts>().completed >= number || !page->is_live();
      };
      if (!is_done() && kill(recorder, 0) != 0 && errno == ESRCH && !is_done()) {
        fail(ACL_ERROR_RT_IPC_ERROR, "process ", recorder,
             " ended before its stream reached the IPC event");
      }
      return is_done();
    };
  }

  std::shared_ptr<SharedPage> page_;
};

}  // namespace

bool Event::wait(Clock::time_point deadline) {
  for (; !is_complete(); std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

void Event::reset(Stream& /*stream*/) {
  fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only an event from aclrtCreateEventWithFlag, with ",
       "ACL_EVENT_SYNC or ACL_EVENT_EXTERNAL, can be reset");
}

Clock::time_point Event::time() {
  fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "external and IPC events have no time");
}

const SharedPage& Event::page() {
  fail(ACL_ERROR_RT_PARAM_INVALID, "the event was made without ACL_EVENT_IPC");
}

std::shared_ptr<Event> make_ordinary_event(Device& device, uint32_t flags, bool is_extended) {
  if (flags == 0) fail(ACL_ERROR_RT_PARAM_INVALID, "an event needs at least one flag");
  if ((flags & ~(ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE)) != 0)
    fail(ACL_ERROR_API_NOT_SUPPORT, "this function makes no events with flags ", flags);
  return std::make_shared<OrdinaryEvent>(device, flags, is_extended);
}

std::shared_ptr<Event> make_external_event(Device& device) {
  return std::make_shared<ExternalEvent>(device);
}

std::shared_ptr<Event> make_shared_event(Device& device, std::shared_ptr<SharedPage> page) {
  const Chip& chip = settings().chip;
  if (chip.family == Family::k310P || std::string_view(chip.name).starts_with("Ascend950DT"))
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, chip.name, " has no IPC events");
  return std::make_shared<SharedEvent>(device, std::move(page));
}

}  // namespace emu
