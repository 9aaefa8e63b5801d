// Streams: submitting work, copying and synchronizing.
#pragma once

#include <c10/core/Stream.h>

#include "csrc/core/hooks.h"
#include "csrc/stream/device.h"

namespace npu {

// A stream of an open device. See Note [Stream ids].
class Stream {
 public:
  explicit Stream(StreamState& state) : state_(&state) {}
  explicit Stream(c10::Stream stream);

  static Stream current(DeviceIndex device = -1);

  // NOLINTNEXTLINE(google-explicit-constructor): torch's host allocator converts implicitly
  operator c10::Stream() const {
    return c10::Stream(c10::Stream::UNSAFE, {kNpu, device().index()}, id());
  }
  bool operator==(const Stream&) const = default;

  StreamState& state() const { return *state_; }
  Device& device() const { return state_->device; }
  c10::StreamId id() const { return state_->id; }
  aclrtStream handle() const { return state_->handle; }
  // Null if tasks go straight to CANN. Every use of the stream calls this, so it also flushes
  // deferred work. See Note [Deferred work].
  TaskQueue* queue() const {
    flush_deferred_work();
    return state_->queue.load(std::memory_order_relaxed);
  }
  // Null unless the stream is part of a capture.
  Capture* capture() const { return state_->capture.load(std::memory_order_acquire); }
  // Whether its tasks are recorded into a graph instead of running now.
  bool is_recording_graph() const { return capture() != nullptr || state_->is_updating; }

  // Runs a task that puts work on the stream: on the queue's thread if there is one, else at once.
  template <class Task>
  Submission submit(Task task) const {
    if (TaskQueue* own = queue()) return {own, own->push(task)};
    device().bind();
    state_->backlog.count_task();
    task();
    return {};
  }
  // Waits, interruptibly, if too much work is in flight. Call it before a launch, with no lock
  // held.
  void wait_for_capacity() const {
    TaskQueue* own = state_->queue.load(std::memory_order_relaxed);
    if (own != nullptr ? own->is_nearly_full() : state_->backlog.needs_mark()) [[unlikely]] {
      wait_for_backlog();
    }
  }
  // Makes this stream's later tasks reach CANN after `other`, which may be in another task queue.
  void submit_after(Submission other) const;
  // Waits until CANN has received all submitted work, and binds the context.
  void flush() const;

  bool is_idle() const;
  bool is_done_in_cann() const;
  // `caller` names the user's call in errors. See Note [Waiting].
  void synchronize(std::string_view caller = "Stream.synchronize()") const;
  // Like synchronize(), for internal use: it is not reported to the sanitizer.
  void wait_until_idle(std::string_view caller) const;
  // Like wait_until_idle(), but faults stay in the log for a later wait to throw.
  void drain(Wait& wait) const;
  // Called after a launch. Synchronizes if ASCEND_LAUNCH_BLOCKING is set.
  void synchronize_if_blocking() const;
  // Makes this stream wait for the work that is now on `other`. See Note [Across devices].
  void wait_for(Stream other) const;

  // Queues a copy. Host memory must be pinned, and stay so until the copy has run.
  void copy(void* destination, const void* source, size_t bytes, aclrtMemcpyKind kind) const;
  // Waits for the stream, then copies. Host memory may be pageable.
  void copy_and_wait(void* destination, const void* source, size_t bytes, aclrtMemcpyKind kind,
                     std::string_view caller) const;

  // Queues a host callback, which blocks the stream while a CANN thread runs it. If it throws, the
  // next wait rethrows the exception.
  void call_on_host(std::function<void()> function) const;

 private:
  void wait_for_backlog() const;

  StreamState* state_;
};

// Surrounds the launch of work that may fail later, so that the fault is raised in this thread. See
// Note [Faults].
class LaunchScope {
 public:
  explicit LaunchScope(Stream stream) : stream_(stream), faults_(stream.device().faults().size()) {}
  LaunchScope(const LaunchScope&) = delete;
  LaunchScope& operator=(const LaunchScope&) = delete;
  ~LaunchScope() {
    stream_.state().backlog.count_task();
    stream_.state().faults.launchers.record_this_thread();
    if (FaultLog& log = stream_.device().faults(); log.size() != faults_) [[unlikely]] {
      log.claim_since(faults_);
    }
  }

 private:
  Stream stream_;
  uint64_t faults_;
};

// Flushes the task queue first, since the caller may launch on the handle directly.
aclrtStream native_handle(c10::Stream stream);

// These three create no context.
bool is_capturing(c10::Stream stream);
c10::StreamId current_stream_id(DeviceIndex device);
void set_current_stream(c10::Stream stream);

}  // namespace npu

template <>
struct std::hash<npu::Stream> {
  size_t operator()(npu::Stream stream) const noexcept { return std::hash<c10::Stream>()(stream); }
};
