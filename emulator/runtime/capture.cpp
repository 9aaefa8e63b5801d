// aclmdlRI: capturing streams into models, updating their task groups, and executing them.
#include "emulator/runtime/capture.h"

#include <bit>
#include <cstring>
#include <fstream>
#include <list>
#include <map>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"

namespace emu {
namespace {

struct Capture {
  aclmdlRI handle;
  std::shared_ptr<Model> model;
  aclmdlRICaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
};

struct Member {
  Capture* capture;
  size_t lane;
  std::optional<size_t> group_start = std::nullopt;
};

struct Group {
  std::weak_ptr<Model> model;
  size_t lane;
  size_t first_step;
  size_t count;
};

struct Update {
  Group group;
  std::vector<std::shared_ptr<Task>> tasks;
};

struct State {
  void* new_handle() { return std::bit_cast<void*>(++last_handle); }

  Member& member(const Stream& stream) {
    const auto found = members.find(&stream);
    if (found == members.end())
      fail(ACL_ERROR_RT_STREAM_NOT_CAPTURED, "the stream is not capturing");
    return found->second;
  }

  void check_free(const Stream& stream) const {
    if (members.contains(&stream)) fail(ACL_ERROR_RT_STREAM_CAPTURED, "the stream is capturing");
    if (updates.contains(&stream))
      fail(ACL_ERROR_STREAM_TASK_GROUP_STATUS, "the stream is updating a task group");
  }

  Member& join(Stream& stream, Capture& capture) {
    check_free(stream);
    stream.redirected = true;
    return members[&stream] = {&capture, capture.model->add_lane()};
  }

  std::shared_ptr<Model> model(aclmdlRI handle) const {
    if (std::ranges::find(captures, handle, &Capture::handle) != captures.end())
      fail(ACL_ERROR_RT_MODEL_CAPTURED, "the model is still being captured");
    const auto found = models.find(handle);
    if (found == models.end())
      fail(ACL_ERROR_RT_INVALID_HANDLE, handle, " is not a model, or was destroyed");
    return found->second;
  }

  std::mutex mutex;
  uintptr_t last_handle = uintptr_t{0x3d} << 40;
  std::list<Capture> captures;
  std::map<Stream*, Member, std::less<>> members;
  std::map<const Stream*, Update> updates;
  std::map<aclmdlRI, std::shared_ptr<Model>> models;
  std::map<aclrtTaskGrp, Group> groups;
};

State& state = *new State;
std::atomic<int> captures_in_process = 0;
thread_local aclmdlRICaptureMode thread_mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;

void check_mode(aclmdlRICaptureMode mode) {
  if (mode < ACL_MODEL_RI_CAPTURE_MODE_GLOBAL || mode > ACL_MODEL_RI_CAPTURE_MODE_RELAXED)
    fail(ACL_ERROR_RT_PARAM_INVALID, "capture mode ", mode, " is unknown");
}

void check_groupable(bool is_operator, const char* name) {
  if (!is_operator)
    fail(ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT, "a task group holds only operators, not ", name);
}

void check_same_tasks(Model& model, const Update& update) {
  const auto& [group, tasks] = update;
  if (tasks.size() != group.count) {
    fail(ACL_ERROR_RT_MODEL_UPDATE_FAILED, "the task group has ", group.count,
         " operators, but its update has ", tasks.size());
  }
  for (size_t i = 0; i < tasks.size(); ++i) {
    const char* captured = model.task_at(group.lane, group.first_step + i)->name();
    if (std::strcmp(captured, tasks[i]->name()) == 0) continue;
    fail(ACL_ERROR_RT_MODEL_UPDATE_FAILED, "an update cannot put ", tasks[i]->name(),
         " in the place of ", captured);
  }
}

}  // namespace

namespace capture {

bool is_capturing(const Stream& stream) {
  if (!stream.redirected.load(std::memory_order_relaxed)) return false;
  const std::lock_guard lock(state.mutex);
  return state.members.contains(&stream);
}

void refuse_if_capturing(const Stream& stream, const char* action) {
  if (is_capturing(stream))
    fail(ACL_ERROR_RT_STREAM_CAPTURED, "a stream cannot be ", action, " while it is capturing");
}

void refuse_unsafe_call(const char* name) {
  if (captures_in_process == 0 || thread_mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return;
  const std::lock_guard lock(state.mutex);
  for (const Capture& capture : state.captures) {
    const bool banned = capture.thread == std::this_thread::get_id()
                            ? capture.mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED
                            : capture.mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL &&
                                  thread_mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
    if (!banned) continue;
    fail(ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT, name, " is not allowed during a capture");
  }
}

bool intercept(Stream& stream, Task* task, bool is_operator) {
  const std::lock_guard lock(state.mutex);
  if (const auto update = state.updates.find(&stream); update != state.updates.end()) {
    check_groupable(is_operator, task->name());
    update->second.tasks.push_back(shared(task));
    return true;
  }
  if (!state.members.contains(&stream)) return false;
  const Member& member = state.member(stream);
  if (member.capture->invalidated)
    fail(ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED, "an illegal call has invalidated the capture");
  if (member.group_start) check_groupable(is_operator, task->name());
  member.capture->model->append(member.lane, shared(task));
  return true;
}

std::optional<Point> record(const Stream& stream) {
  if (!is_capturing(stream)) return std::nullopt;
  const std::lock_guard lock(state.mutex);
  const Member& member = state.member(stream);
  return Point{member.capture->model, member.capture->model->progress(member.lane)};
}

void wait(Stream& stream, const Point& point) {
  const std::lock_guard lock(state.mutex);
  const auto capture = std::ranges::find(state.captures, point.model.lock(), &Capture::model);
  if (capture == state.captures.end())
    fail(ACL_ERROR_RT_EVENT_CAPTURED, "the event was last recorded in a capture that has ended");
  if (&stream.device() != &capture->model->device())
    fail(ACL_ERROR_RT_STREAM_CONTEXT, "a stream of another device cannot join a capture");
  const Member& member =
      state.members.contains(&stream) ? state.member(stream) : state.join(stream, *capture);
  if (member.capture != &*capture) {
    capture->invalidated = member.capture->invalidated = true;
    fail(ACL_ERROR_STREAM_CAPTURE_CONFLICT, "the stream and the event are in different captures");
  }
  if (member.group_start) check_groupable(false, "EVENT_WAIT");
  capture->model->append_wait(member.lane, point.counts);
}

}  // namespace capture

namespace api {

void aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  check_mode(mode);
  if (stream == nullptr) fail(ACL_ERROR_INVALID_PARAM, "the default stream cannot be captured");
  Stream& origin = current_device().stream(stream);
  const std::lock_guard lock(state.mutex);
  state.check_free(origin);
  state.captures.push_back({state.new_handle(), std::make_shared<Model>(origin.device()), mode,
                            std::this_thread::get_id()});
  state.join(origin, state.captures.back());
  ++origin.device().captures;
  ++captures_in_process;
}

void aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* modelRI) {
  auto& out = required(modelRI, "modelRI");
  Stream& origin = current_device().stream(stream);
  const std::lock_guard lock(state.mutex);
  const Member first = state.member(origin);
  const Capture capture = *first.capture;
  if (first.lane != 0)
    fail(ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  if (capture.mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED &&
      capture.thread != std::this_thread::get_id()) {
    fail(ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
  }

  bool group_is_open = false;
  std::erase_if(state.members, [&](const auto& item) {
    if (item.second.capture != first.capture) return false;
    item.first->redirected = false;
    group_is_open |= item.second.group_start.has_value();
    return true;
  });
  state.captures.remove_if([&](const Capture& other) { return other.handle == capture.handle; });
  --origin.device().captures;
  --captures_in_process;

  out = nullptr;
  if (capture.invalidated)
    fail(ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED, "an illegal call has invalidated the capture");
  if (group_is_open) fail(ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group was not ended");
  if (!capture.model->all_lanes_joined()) {
    fail(ACL_ERROR_RT_STREAM_UNJOINED, "a stream joined the capture, and the capturing stream ",
         "did not wait for all of its work");
  }
  state.models[capture.handle] = capture.model;
  out = capture.handle;
}

void aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* modelRI) {
  if (stream == nullptr) fail(ACL_ERROR_INVALID_PARAM, "stream is null");
  const Stream& target = any_stream(stream);
  required(status, "status") = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  if (modelRI != nullptr) *modelRI = nullptr;
  if (!capture::is_capturing(target)) return;
  const std::lock_guard lock(state.mutex);
  const Capture& capture = *state.member(target).capture;
  *status = capture.invalidated ? ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED
                                : ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE;
  if (modelRI != nullptr) *modelRI = capture.handle;
}

void aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
  check_mode(required(mode, "mode"));
  std::swap(*mode, thread_mode);
}

void aclmdlRICaptureTaskGrpBegin(aclrtStream stream) {
  const Stream& target = current_device().stream(stream);
  const std::lock_guard lock(state.mutex);
  Member& member = state.member(target);
  if (member.group_start) fail(ACL_ERROR_STREAM_TASK_GROUP_STATUS, "a task group is already open");
  member.group_start = member.capture->model->length(member.lane);
}

void aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* handle) {
  auto& out = required(handle, "handle");
  const Stream& target = current_device().stream(stream);
  const std::lock_guard lock(state.mutex);
  Member& member = state.member(target);
  if (!member.group_start) fail(ACL_ERROR_STREAM_TASK_GROUP_STATUS, "no task group is open");
  const size_t first = *std::exchange(member.group_start, std::nullopt);
  const auto& model = member.capture->model;
  out = state.new_handle();
  state.groups[out] = {model, member.lane, first, model->length(member.lane) - first};
}

void aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp handle) {
  Stream& target = current_device().stream(stream);
  const std::lock_guard lock(state.mutex);
  state.check_free(target);
  const auto group = state.groups.find(handle);
  if (group == state.groups.end() || group->second.model.expired())
    fail(ACL_ERROR_RT_INVALID_HANDLE, handle, " is not a task group, or its model was destroyed");
  state.updates[&target] = {group->second, {}};
  target.redirected = true;
}

// The update takes effect in stream order, as a task of its own.
void aclmdlRICaptureTaskUpdateEnd(aclrtStream stream) {
  Stream& target = current_device().stream(stream);
  std::unique_lock lock(state.mutex);
  auto node = state.updates.extract(&target);
  if (!node) fail(ACL_ERROR_STREAM_TASK_GROUP_STATUS, "the stream is not updating a task group");
  target.redirected = false;
  const auto model = node.mapped().group.model.lock();
  if (!model) fail(ACL_ERROR_RT_INVALID_HANDLE, "the task group's model was destroyed");
  check_same_tasks(*model, node.mapped());
  lock.unlock();
  target.submit("TASK_UPDATE", /*light=*/true, [model, update = std::move(node.mapped())] {
    model->replace(update.group.lane, update.group.first_step, update.tasks);
  });
}

void aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream) {
  Stream& target = current_device().stream(stream);
  std::unique_lock lock(state.mutex);
  state.check_free(target);
  const auto model = state.model(modelRI);
  lock.unlock();
  if (&model->device() != &target.device())
    fail(ACL_ERROR_RT_STREAM_CONTEXT, "the model belongs to device ", model->device().index());
  ++model->pending_runs;
  const std::shared_ptr<Model> run(model.get(), [model](Model*) { --model->pending_runs; });
  target.submit("MODEL_EXECUTE", /*light=*/false, [run] { run->run(); });
}

void aclmdlRIDebugJsonPrint(aclmdlRI modelRI, const char* path, uint32_t /*flags*/) {
  const std::lock_guard lock(state.mutex);
  const auto model = state.model(modelRI);
  std::ofstream file(&required(path, "path"));
  model->write_json(file);
  if (!file.flush())
    fail(ACL_ERROR_INVALID_FILE, "cannot write ", path, ": ", std::strerror(errno));
}

void aclmdlRIDestroy(aclmdlRI modelRI) {
  const std::lock_guard lock(state.mutex);
  const auto model = state.model(modelRI);
  if (model->pending_runs > 0) fail(ACL_ERROR_RT_MODEL_RUNNING, "the model is still running");
  state.models.erase(modelRI);
  std::erase_if(state.groups, [&](const auto& item) {
    const auto owner = item.second.model.lock();
    return !owner || owner == model;
  });
}

}  // namespace api
}  // namespace emu
