// Stream operations, and each thread's current streams.
#include "csrc/stream/stream.h"

#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/stream/activity.h"
#include "csrc/stream/capture.h"
#include "csrc/stream/event.h"
#include "csrc/stream/stopping.h"

namespace npu {
namespace {

thread_local std::array<c10::StreamId, kMaxDevices> current_ids{};

c10::Stream checked(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kNpu, "Expected an NPU stream, but got ", stream);
  return stream;
}

const char* name_of(aclrtMemcpyKind kind) {
  if (kind == ACL_MEMCPY_HOST_TO_DEVICE) return "Memcpy HtoD";
  return kind == ACL_MEMCPY_DEVICE_TO_HOST ? "Memcpy DtoH" : "Memcpy DtoD";
}

}  // namespace

aclrtStream native_handle(c10::Stream stream) {
  const Stream ours(stream);
  ours.flush();
  return ours.handle();
}

bool is_capturing(c10::Stream stream) {
  const Device* device = Device::if_open(stream.device_index());
  return device != nullptr && device->is_capturing() && Stream(stream).capture() != nullptr;
}

c10::StreamId current_stream_id(DeviceIndex device) { return current_ids[device]; }

void set_current_stream(c10::Stream stream) {
  check_device_index(checked(stream).device_index());
  if (stream.id() < 0 || stream.id() >= Device::kFirstExternal) std::ignore = Stream(stream);
  current_ids[stream.device_index()] = stream.id();
}

Stream::Stream(c10::Stream stream)
    : Stream(Device::get(checked(stream).device_index()).stream(stream.id())) {}

Stream Stream::current(DeviceIndex device) {
  Device& open = Device::get(device);
  return Stream(open.stream(current_ids[open.index()]));
}

void Stream::submit_after(Submission other) const {
  if (other.queue == queue() || other.is_issued()) return;
  submit([other] { other.queue->wait_for(other.ticket); });
}

void Stream::flush() const {
  if (TaskQueue* own = queue()) {
    Wait("Emptying the task queue", Wait::stream_limit(), device())
        .until_issued({own, own->last_ticket()});
  }
  device().bind();
}

bool Stream::is_idle() const {
  if (is_recording_graph()) refuse_during_capture("Stream.query()");
  // A pending task in a shared queue may belong to another stream, so wait briefly for it to leave.
  TaskQueue* own = queue();
  if (own != nullptr && !own->wait_for(own->last_ticket(), std::chrono::milliseconds(100)))
    return false;
  device().bind();
  if (!device().faults().collect_if_idle(*state_)) return false;
  device().throw_if_failed();
  notify_sanitizer(SanitizerEvent::kStreamSynchronized, handle());
  return true;
}

bool Stream::is_done_in_cann() const {
  aclrtStreamStatus status{};
  if (const aclError error = cann::aclrtStreamQuery(handle(), &status); error != ACL_SUCCESS) {
    throw_if_stopped(device());
    throw_cann_error(error, cann::aclrtStreamQuery.name);
  }
  return status == ACL_STREAM_STATUS_COMPLETE;
}

void Stream::synchronize(std::string_view caller) const {
  report_slow_path(SlowPath::kSync, caller);
  wait_until_idle(caller);
  notify_sanitizer(SanitizerEvent::kStreamSynchronized, handle());
}

void Stream::wait_until_idle(std::string_view caller) const {
  if (is_recording_graph()) refuse_during_capture(caller);
  Wait wait(caller, Wait::stream_limit(), device());
  drain(wait);
  device().throw_if_failed();
}

void Stream::drain(Wait& wait) const {
  TaskQueue* own = queue();
  Launchers& launchers = state_->faults.launchers;
  const Launchers::Epoch epoch = launchers.begin_wait();
  if (own != nullptr) wait.until_issued({own, own->last_ticket()});
  device().bind();
  // A stream on which other threads keep launching may never be idle, so then we wait for an event.
  std::optional<Event> end;
  wait.until([&] {
    if (device().faults().collect_if_idle(*state_)) return true;
    if (!end && (launchers.has_launch_since(epoch) || id() >= Device::kFirstExternal))
      end.emplace(Event::Kind::kUntraced).record(*this);
    return end && end->is_complete();
  });
  device().faults().collect_signaled();
  launchers.end_wait(epoch);
}

void Stream::wait_for_backlog() const {
  if (TaskQueue* own = state_->queue) {
    Wait("A launch", Wait::kNoLimit, device()).until_issued({own, own->ticket_at_half()});
  } else if (!device().is_capturing() && !is_recording_graph()) {
    state_->backlog.mark_and_wait(*this);
  }
}

void Stream::synchronize_if_blocking() const {
  if (launch_settings().blocking && !is_recording_graph()) wait_until_idle("A blocking launch");
}

// If another thread records the fence in between, this merely waits for a little more work.
void Stream::wait_for(Stream other) const {
  other.state_->fence->record(other);
  other.state_->fence->block(*this);
}

void Stream::copy(void* destination, const void* source, size_t bytes, aclrtMemcpyKind kind) const {
  if (bytes == 0) return;
  wait_for_capacity();
  Activity activity(Activity::kCopy, name_of(kind), *this);
  if (activity) activity.add("bytes", std::to_string(bytes));
  {
    const LaunchScope launching(*this);
    submit([=, stream = handle()] {
      call(cann::aclrtMemcpyAsync, destination, bytes, source, bytes, kind, stream);
    });
  }
  synchronize_if_blocking();
}

void Stream::copy_and_wait(void* destination, const void* source, size_t bytes,
                           aclrtMemcpyKind kind, std::string_view caller) const {
  check_sync_debug_mode(caller);
  synchronize(caller);
  Capture::check_unsafe_call(caller);
  Activity activity(Activity::kCopy, name_of(kind), *this);
  if (activity) activity.add("bytes", std::to_string(bytes));
  call(cann::aclrtMemcpy, destination, bytes, source, bytes, kind);
}

void Stream::call_on_host(std::function<void()> function) const {
  using Function = std::function<void()>;
  const auto& launch = needed(cann::aclrtLaunchHostFunc);
  wait_for_capacity();
  const LaunchScope launching(*this);
  function = [own = state_, unguarded = std::move(function)] {
    try {
      unguarded();
    } catch (const std::exception&) {
      own->device.faults().add_current_exception(
          [&](const StreamState& one) { return &one == own; });
    }
  };
  if (Capture* graph = capture()) {
    const auto kept = std::make_shared<Function>(std::move(function));
    graph->keep(kept);
    flush();
    return call(
        launch, handle(), [](void* stored) { (*static_cast<Function*>(stored))(); }, kept.get());
  }
  submit([&launch, stream = handle(), stored = new Function(std::move(function))] {
    const auto run_once = [](void* owned) {
      (*std::unique_ptr<Function>(static_cast<Function*>(owned)))();
    };
    call(launch, stream, run_once, stored);
  });
}

}  // namespace npu
