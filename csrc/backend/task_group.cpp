// CANN's task groups, and the memory pool for the workspaces of their updates.
#include "csrc/backend/task_group.h"

#include "csrc/core/errors.h"
#include "csrc/memory/device_cache.h"

namespace npu {
namespace {

void bind_for_task_group(Stream stream) {
  TORCH_CHECK(stream.capture() != nullptr,
              "A task group needs a stream that is capturing a graph.");
  stream.flush();
}

}  // namespace

void begin_task_group(Stream stream) {
  bind_for_task_group(stream);
  call(needed(cann::aclmdlRICaptureTaskGrpBegin), stream.handle());
}

TaskGroup end_task_group(Stream stream) {
  bind_for_task_group(stream);
  Capture& capture = *stream.capture();
  TaskGroup group{
      nullptr, capture.weak_from_this(), {reinterpret_cast<uintptr_t>(&capture), stream.id()}};
  call(needed(cann::aclmdlRICaptureTaskGrpEnd), stream.handle(), &group.handle);
  DeviceCache& cache = device_cache(stream.device().index());
  cache.retain_pool(group.pool);
  capture.keep({&cache, [pool = group.pool](DeviceCache* owner) { owner->release_pool(pool); }});
  return group;
}

void begin_task_update(Stream stream, const TaskGroup& group) {
  const auto capture = group.capture.lock();
  TORCH_CHECK(capture, "The task group's graph has been reset or deleted.");
  TORCH_CHECK(&capture->origin().device() == &stream.device(),
              "A graph must be updated on a stream of its own device.");
  check_not_recording_graph(stream);
  stream.flush();
  call(needed(cann::aclmdlRICaptureTaskUpdateBegin), stream.handle(), group.handle);
  stream.state().update_pool = group.pool;
  stream.state().queue = nullptr;
  stream.state().is_updating = true;
}

void end_task_update(Stream stream) {
  flush_deferred_work();
  TORCH_CHECK(stream.state().is_updating.exchange(false), "The stream is not updating a graph.");
  stream.state().queue = stream.state().own_queue;
  stream.device().bind();
  call(cann::aclmdlRICaptureTaskUpdateEnd, stream.handle());
}

}  // namespace npu
