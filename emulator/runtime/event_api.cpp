// CANN's event functions, and the table of event handles.
#include <bit>
#include <unordered_map>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"
#include "emulator/runtime/event.h"
#include "emulator/runtime/log.h"

namespace emu {
namespace {

class Events {
 public:
  aclrtEvent add(std::shared_ptr<Event> event, bool holds_slot = false) {
    const size_t limit = settings().chip.family == Family::k310P ? 1023 : 65536;
    const std::lock_guard lock(mutex_);
    size_t& slots = slots_[event->device.index()];
    if (holds_slot && slots == limit) {
      fail(ACL_ERROR_RT_NO_EVENT_RESOURCE, "the device already has its ", limit, " events");
    }
    slots += holds_slot ? 1 : 0;
    event->holds_slot = holds_slot;
    auto* handle = std::bit_cast<aclrtEvent>(++last_handle_);
    events_.emplace(handle, std::move(event));
    return handle;
  }

  void destroy(aclrtEvent handle) {
    const auto event = get(handle);
    const std::lock_guard lock(mutex_);
    if (events_.erase(handle) > 0 && event->holds_slot) --slots_[event->device.index()];
  }

  std::shared_ptr<Event> get(aclrtEvent handle) {
    const std::lock_guard lock(mutex_);
    const auto found = events_.find(handle);
    if (found == events_.end()) {
      fail(ACL_ERROR_RT_INVALID_HANDLE, handle, " is not an event, or was destroyed");
    }
    return found->second;
  }

 private:
  std::mutex mutex_;
  uintptr_t last_handle_ = uintptr_t{0xe7} << 40;
  std::unordered_map<aclrtEvent, std::shared_ptr<Event>> events_;
  std::array<size_t, kMaxDevices> slots_{};
};

Events& events = *new Events;

}  // namespace

namespace api {

void aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  auto& out = required(event, "event");
  const bool orders_streams = (flag & (ACL_EVENT_SYNC | ACL_EVENT_EXTERNAL)) != 0;
  out = events.add(flag == ACL_EVENT_EXTERNAL
                       ? make_external_event(current_device())
                       : make_ordinary_event(current_device(), flag, /*is_extended=*/false),
                   /*holds_slot=*/orders_streams);
}

void aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag) {
  auto& out = required(event, "event");
  out = events.add(flag == ACL_EVENT_IPC
                       ? make_shared_event(current_device(), std::make_shared<SharedPage>())
                       : make_ordinary_event(current_device(), flag, /*is_extended=*/true));
}

void aclrtDestroyEvent(aclrtEvent event) { events.destroy(event); }

void aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  Stream& target = current_device().stream(stream);
  const auto found = events.get(event);
  if (&found->device != &target.device()) {
    fail(ACL_ERROR_RT_STREAM_CONTEXT, "an event of device ", found->device.index(),
         " cannot be recorded on device ", target.device().index());
  }
  found->record(target);
}

void aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  events.get(event)->block(current_device().stream(stream));
}

void aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  events.get(event)->reset(current_device().stream(stream));
}

void aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  required(status, "status") = events.get(event)->is_complete()
                                   ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                   : ACL_EVENT_RECORDED_STATUS_NOT_READY;
}

void aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout) {
  if (!events.get(event)->wait(checked_deadline(timeout)))
    time_out(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the work before the event");
}

void aclrtSynchronizeEvent(aclrtEvent event) { aclrtSynchronizeEventWithTimeout(event, -1); }

void aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  const auto elapsed = events.get(endEvent)->time() - events.get(startEvent)->time();
  required(ms, "ms") = std::chrono::duration<float, std::milli>(elapsed).count();
}

void aclrtEventGetTimestamp(aclrtEvent event, uint64_t* timestamp) {
  required(timestamp, "timestamp") =
      events.get(event)->time().time_since_epoch() / std::chrono::microseconds(1);
}

void aclrtIpcGetEventHandle(aclrtEvent event, aclrtIpcEventHandle* handle) {
  auto& out = required(handle, "handle") = {};
  events.get(event)->page().key().copy(out.reserved, sizeof(out.reserved));
}

void aclrtIpcOpenEventHandle(aclrtIpcEventHandle handle, aclrtEvent* event) {
  auto& out = required(event, "event");
  const uint64_t id = SharedPage::id_in(handle.reserved, sizeof(handle.reserved));
  out = events.add(make_shared_event(current_device(), std::make_shared<SharedPage>(id)));
}

}  // namespace api
}  // namespace emu
