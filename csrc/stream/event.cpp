// Records and waits for events, in the right order across task queues and captures.
#include "csrc/stream/event.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/stream/capture.h"

namespace npu {

// Note [Event order]
// Records and waits may go through different task queues. CANN must still receive a wait after its
// record, and before the next record or the event's destruction.
struct Event::State {
  explicit State(Kind kind) : kind(kind) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (handle == nullptr || !is_alive()) return;
    if (kind != Kind::kUntraced) notify_sanitizer(SanitizerEvent::kEventDestroyed, this);
    warn_on_failure([this] {
      const auto destroy = [event = handle] { call(cann::aclrtDestroyEvent, event); };
      add_use(record);
      const auto last = std::ranges::find_if_not(uses, &Submission::is_issued);
      if (last == uses.end()) {
        device->bind();
        return destroy();
      }
      for (const Submission use : uses)
        last->queue->push([use] { use.queue->wait_for(use.ticket); });
      last->queue->push(destroy);
    });
  }

  void create_on(Device& owner) {
    if (handle != nullptr) return;
    owner.bind();
    if (kind == Kind::kExternal) {
      call(needed(cann::aclrtCreateEventWithFlag), &handle, ACL_EVENT_EXTERNAL);
    } else {
      const uint32_t timing = kind == Kind::kTimed ? ACL_EVENT_TIME_LINE : 0;
      call(cann::aclrtCreateEventExWithFlag, &handle,
           kind == Kind::kShared ? ACL_EVENT_IPC : ACL_EVENT_SYNC | timing);
    }
    device = &owner;
  }

  void add_use(Submission use) {
    if (use.queue == nullptr) return;
    const auto known = std::ranges::find(uses, use.queue, &Submission::queue);
    if (known == uses.end()) return uses.push_back(use);
    known->ticket = std::max(known->ticket, use.ticket);
  }

  // Returns the handle and the record for the host to wait for. The handle is null if the event was
  // never recorded.
  std::pair<aclrtEvent, Submission> for_host(std::string_view caller) {
    const std::lock_guard lock(mutex);
    TORCH_CHECK(kind != Kind::kExternal, caller, " is not allowed for an ExternalEvent: only a ",
                "stream can wait for one.");
    if (was_captured) refuse_during_capture(c10::str(caller, " of an event recorded in a capture"));
    return {handle, record};
  }

  bool is_complete_in_cann() const {
    device->bind();
    aclrtEventRecordedStatus status{};
    call(cann::aclrtQueryEventStatus, handle, &status);
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  // A query may find the event complete before CANN has fetched its time from the device.
  void fetch_time() const { call(cann::aclrtSynchronizeEvent, handle); }

  const Kind kind;
  std::mutex mutex;
  aclrtEvent handle = nullptr;
  Device* device = nullptr;
  Submission record;
  c10::SmallVector<Submission, 1> uses;  // each queue's last use since the record
  bool was_captured = false;             // whether the last record was captured
  std::weak_ptr<Capture> capture;
  bool was_reset = true;
};

Event::Event(Kind kind) : state_(std::make_shared<State>(kind)) {}

Event::Event(Device& device, const aclrtIpcEventHandle& handle) : Event(Kind::kShared) {
  device.bind();
  call(needed(cann::aclrtIpcOpenEventHandle), handle, &state_->handle);
  state_->device = &device;
}

void Event::record(Stream stream) {
  State& state = *state_;
  Capture* capture = stream.capture();
  if (capture != nullptr && state.kind == Kind::kShared)
    refuse_during_capture("Recording an interprocess event");
  std::unique_lock lock(state.mutex);
  state.create_on(stream.device());
  TORCH_CHECK(state.device == &stream.device(), "An event of npu:", +state.device->index(),
              " cannot be recorded on a stream of npu:", +stream.device().index(),
              ". Use one event for each device.");
  state.add_use(state.record);
  for (const Submission use : state.uses) stream.submit_after(use);
  state.uses.clear();
  state.record = stream.submit(
      [event = state.handle, on = stream.handle()] { call(cann::aclrtRecordEvent, event, on); });
  state.was_reset = false;
  state.was_captured = capture != nullptr && state.kind != Kind::kExternal;
  if (capture != nullptr) {
    state.capture = capture->weak_from_this();
    capture->keep(state_);
  }
  lock.unlock();
  // Another process cannot wait for our queue.
  if (state.kind == Kind::kShared) stream.flush();
  if (state.kind != Kind::kUntraced)
    notify_sanitizer(SanitizerEvent::kEventRecorded, &state, stream.handle());
}

void Event::block(Stream stream) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (state.kind == Kind::kExternal) state.create_on(stream.device());
  if (state.handle == nullptr) return;
  if (state.device != &stream.device() && state.kind != Kind::kShared) {
    lock.unlock();
    return block_across_devices(stream);
  }
  if (state.was_captured) {
    const auto capture = state.capture.lock();
    lock.unlock();
    TORCH_CHECK(capture, "A stream cannot wait for an event that was last recorded in a capture ",
                "that has ended. Record it again, or use an ExternalEvent.");
    capture->join(stream);
    lock.lock();
  } else if (stream.capture() != nullptr && state.kind != Kind::kExternal) {
    refuse_during_capture("Waiting for a stream or an event outside the capture");
  }
  if (Capture* capture = stream.capture()) capture->keep(state_);
  stream.submit_after(state.record);
  state.add_use(stream.submit([event = state.handle, on = stream.handle()] {
    call(cann::aclrtStreamWaitEvent, on, event);
  }));
  state.was_reset = false;
  lock.unlock();
  if (state.kind == Kind::kExternal) reset(stream);
  if (state.kind != Kind::kUntraced)
    notify_sanitizer(SanitizerEvent::kEventAwaited, &state, stream.handle());
}

// Note [Across devices]
// Before 9.2, CANN accepts a wait for another device's event but does not wait, and its manual
// still lists that use as failing. So the host waits instead.
void Event::block_across_devices(Stream stream) const {
  TORCH_CHECK(state_->kind != Kind::kExternal, "A stream of npu:", +stream.device().index(),
              " cannot wait for an ExternalEvent of npu:", +state_->device->index(), ".");
  if (stream.is_recording_graph()) refuse_during_capture("Work on a second device");
  wait_on_host("A wait for another device");
  if (state_->kind != Kind::kUntraced)
    notify_sanitizer(SanitizerEvent::kEventAwaited, state_.get(), stream.handle());
}

// A second reset after a wait could swallow the next record.
void Event::reset(Stream stream) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (std::exchange(state.was_reset, true)) return;
  if (Capture* capture = stream.capture()) capture->keep(state_);
  state.add_use(stream.submit([event = state.handle, on = stream.handle()] {
    call(needed(cann::aclrtResetEvent), event, on);
  }));
}

bool Event::is_complete() const {
  const auto [handle, record] = state_->for_host("query()");
  if (handle == nullptr) return true;
  if (!record.is_issued() || !state_->is_complete_in_cann()) return false;
  if (state_->kind != Kind::kUntraced)
    notify_sanitizer(SanitizerEvent::kEventCompleted, state_.get());
  return true;
}

bool Event::query() const {
  if (!is_complete()) return false;
  if (state_->device != nullptr) state_->device->throw_if_failed();
  return true;
}

void Event::wait_on_host(std::string_view caller) const {
  const auto [handle, record] = state_->for_host(caller);
  Wait wait(caller, Wait::stream_limit(), *state_->device);
  wait.until_issued(record);
  wait.until([this] { return state_->is_complete_in_cann(); });
  state_->device->throw_if_failed();
}

void Event::synchronize() const {
  if (state_->for_host("synchronize()").first == nullptr) return;
  if (state_->kind != Kind::kUntraced) report_slow_path(SlowPath::kSync, "Event.synchronize()");
  wait_on_host("Event.synchronize()");
  if (state_->kind != Kind::kUntraced)
    notify_sanitizer(SanitizerEvent::kEventCompleted, state_.get());
}

float Event::milliseconds_until(const Event& end) const {
  synchronize();
  end.synchronize();
  state_->fetch_time();
  end.state_->fetch_time();
  float milliseconds = 0;
  call(cann::aclrtEventElapsedTime, &milliseconds, state_->handle, end.state_->handle);
  return milliseconds;
}

uint64_t Event::microseconds_since_boot() const {
  TORCH_CHECK_VALUE(state_->kind == Kind::kTimed,
                    "The event must be made with enable_timing=True.");
  // This wait is not reported as slow, since DDP makes it for its log, in a few sampled steps.
  if (state_->for_host("synchronize()").first != nullptr) wait_on_host("Event.synchronize()");
  notify_sanitizer(SanitizerEvent::kEventCompleted, state_.get());
  state_->fetch_time();
  uint64_t time = 0;
  call(needed(cann::aclrtEventGetTimestamp), state_->handle, &time);
  return time;
}

aclrtIpcEventHandle Event::ipc_handle() const {
  TORCH_CHECK(state_->kind == Kind::kShared, "The event must be made with interprocess=True.");
  const auto& get_handle = needed(cann::aclrtIpcGetEventHandle);
  const std::lock_guard lock(state_->mutex);
  if (state_->handle == nullptr) state_->create_on(Device::get(-1));
  state_->device->bind();
  aclrtIpcEventHandle handle{};
  call(get_handle, state_->handle, &handle);
  return handle;
}

}  // namespace npu
