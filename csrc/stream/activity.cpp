// Times activities with device events, and converts their times to the host's clock.
#include "csrc/stream/activity.h"

#include <c10/util/ScopeExit.h>
#include <unistd.h>

#include <deque>

#include "csrc/core/errors.h"

namespace npu {

struct Activity::Pending {
  Record record;
  uint64_t recording;
  bool was_launched = true;
  aclrtEvent first = nullptr;
  aclrtEvent last = nullptr;
  Submission submission;  // of the second event's record
};

namespace {

int64_t now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

int64_t time_of(aclrtEvent event) {
  uint64_t microseconds = 0;
  call(needed(cann::aclrtEventGetTimestamp), event, &microseconds);
  return static_cast<int64_t>(microseconds) * 1000;
}

// Returns the offset from the device's clock to the host's, from the fastest of a few round trips.
int64_t measure_clock_offset(aclrtEvent event) {
  aclrtStream idle = nullptr;
  call(cann::aclrtCreateStreamWithConfig, &idle, 0, ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC);
  const auto destroy = c10::make_scope_exit([&] { cann::aclrtDestroyStream(idle); });
  std::pair<int64_t, int64_t> best{INT64_MAX, 0};
  for (int trip = 0; trip < 8; ++trip) {
    const int64_t start = now();
    call(cann::aclrtRecordEvent, event, idle);
    call(cann::aclrtSynchronizeStream, idle);
    const int64_t duration = now() - start;
    best = std::min(best, {duration, start + duration / 2 - time_of(event)});
  }
  return best.second;
}

// One device's pool of timing events, and the activities whose times have not been read yet.
class Timer {
 public:
  aclrtEvent take_event(const Device& device) {
    device.bind();
    aclrtEvent event = nullptr;
    if (spare_.empty()) {
      call(cann::aclrtCreateEventExWithFlag, &event, ACL_EVENT_TIME_LINE);
    } else {
      event = spare_.back();
      spare_.pop_back();
    }
    if (!offset_) offset_ = measure_clock_offset(event);
    return event;
  }

  // Reading times as the work ends keeps the number of events small.
  void read_finished(std::vector<Activity::Record>& records) {
    for (; !waiting.empty() && is_finished(*waiting.front()); waiting.pop_front()) {
      Activity::Pending& work = *waiting.front();
      float milliseconds = 0;
      call(cann::aclrtEventElapsedTime, &milliseconds, work.first, work.last);
      const int64_t begin = std::max(time_of(work.first) + *offset_, work.record.on_host.begin);
      work.record.on_device = {begin, begin + static_cast<int64_t>(milliseconds * 1e6)};
      if (work.was_launched) records.push_back(std::move(work.record));
      spare_.insert(spare_.end(), {work.first, work.last});
    }
  }

  void restart() {
    waiting.clear();
    offset_.reset();
  }

  std::deque<std::unique_ptr<Activity::Pending>> waiting;

 private:
  static bool is_finished(const Activity::Pending& work) {
    const Device& device = work.record.stream->device();
    if (device.is_capturing() || !work.submission.is_issued()) return false;
    device.bind();
    aclrtEventRecordedStatus status{};
    call(cann::aclrtQueryEventStatus, work.last, &status);
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  std::vector<aclrtEvent> spare_;
  std::optional<int64_t> offset_;
};

struct Recorder {
  std::mutex mutex;
  uint64_t recording = 0;
  std::array<Timer, kMaxDevices> timers;
  std::vector<Activity::Record> records;
};

Recorder& recorder = *new Recorder;

Submission record_event(aclrtEvent event, Stream stream) {
  return stream.submit([event, on = stream.handle()] { call(cann::aclrtRecordEvent, event, on); });
}

}  // namespace

std::vector<uint64_t>& Activity::correlation_ids() {
  thread_local std::vector<uint64_t> numbers;
  return numbers;
}

void Activity::begin(Kind kind, std::string_view name, std::optional<Stream> stream) {
  flush_deferred_work();
  if (stream && (stream->is_recording_graph() || stream->device().is_capturing())) stream.reset();
  auto work = std::make_unique<Pending>(
      Record{.kind = kind,
             .name = std::string(name),
             .thread = gettid(),
             .correlation_id = correlation_ids().empty() ? 0 : correlation_ids().back(),
             .stream = stream});
  {
    const std::lock_guard lock(recorder.mutex);
    work->recording = recorder.recording;
    if (stream) {
      Timer& timer = recorder.timers[stream->device().index()];
      work->first = timer.take_event(stream->device());
      work->last = timer.take_event(stream->device());
    }
  }
  work->record.on_host.begin = now();
  if (stream) record_event(work->first, *stream);
  pending_ = work.release();
}

void Activity::add(std::string key, std::string value) {
  if (pending_ != nullptr) pending_->record.details.emplace_back(std::move(key), std::move(value));
}

void Activity::finish(bool was_launched) noexcept {
  std::unique_ptr<Pending> work(std::exchange(pending_, nullptr));
  if (!is_alive()) return;
  warn_on_failure([&] {
    std::optional<Stream>& stream = work->record.stream;
    if (stream && stream->is_recording_graph()) stream.reset();
    if (stream) work->submission = record_event(work->last, *stream);
    work->record.on_host.end = now();
    work->was_launched = was_launched;
    const std::lock_guard lock(recorder.mutex);
    if (work->recording != recorder.recording) return;
    if (stream) {
      Timer& timer = recorder.timers[stream->device().index()];
      timer.waiting.push_back(std::move(work));
      if (timer.waiting.size() % 256 == 0) timer.read_finished(recorder.records);
    } else if (was_launched) {
      recorder.records.push_back(std::move(work->record));
    }
  });
}

void Activity::start_recording() { set_observer(Observer::kProfiler, true); }

std::vector<Activity::Record> Activity::stop_recording() {
  flush_deferred_work();
  set_observer(Observer::kProfiler, false);
  for (DeviceIndex index = 0; index < kMaxDevices; ++index) {
    Device* device = Device::if_open(index);
    if (device == nullptr || device->is_capturing()) continue;
    try {
      device->drain("Stopping the profiler");
    } catch (const std::exception&) {
      device->faults().postpone_current_exception();
    }
  }
  const std::lock_guard lock(recorder.mutex);
  for (Timer& timer : recorder.timers) {
    warn_on_failure([&] { timer.read_finished(recorder.records); });
    timer.restart();
  }
  ++recorder.recording;
  return std::exchange(recorder.records, {});
}

}  // namespace npu
