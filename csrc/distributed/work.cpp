// Implements c10d::Work with an event on the communicator's stream.
#include "csrc/distributed/work.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "csrc/memory/allocator.h"
#include "csrc/memory/block_pool.h"
#include "csrc/stream/capture.h"

namespace npu::hccl {

Work::Work(c10d::OpType type, const char* title, int rank, std::shared_ptr<Monitor> monitor,
           Operation operation, std::vector<at::Tensor> inputs, std::vector<at::Tensor> outputs)
    : c10d::Work(rank, type, title, inputs),
      monitor_(std::move(monitor)),
      operation_(std::move(operation)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)) {
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const at::Tensor& tensor : *tensors)
      allocator().recordStream(tensor.storage().data_ptr(), operation_.communicator->stream());
  }
}

Work::~Work() { notify_sanitizer(SanitizerEvent::kEventDestroyed, this); }

void Work::mark_end() {
  const Stream stream = operation_.communicator->stream();
  operation_.end.record(stream);
  notify_sanitizer(SanitizerEvent::kEventRecorded, this, stream.handle());
  future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                     std::vector{c10::Stream(stream).device()});
  future_->markCompleted(outputs_);
  if (recordFunctionEndCallback_) std::exchange(recordFunctionEndCallback_, {})();
  is_captured_ = stream.capture() != nullptr;
  if (is_captured_) return;
  record(operation_.record);
  monitor_->watch(operation_);
}

bool Work::isCompleted() {
  if (is_captured_) refuse_during_capture("Work.is_completed() of a captured collective");
  if (!monitor_->check(operation_, operation_.record->timeout))
    return monitor_->error() != c10d::ErrorType::SUCCESS;
  notify_sanitizer(SanitizerEvent::kEventCompleted, this);
  return true;
}

std::exception_ptr Work::exception() const {
  try {
    if (!is_captured_ && !monitor_->check(operation_, operation_.record->timeout))
      monitor_->throw_if_failed();
  } catch (const c10::Error&) {
    return std::current_exception();
  }
  return nullptr;
}

void Work::synchronize() {
  const Stream stream = operation_.communicator->stream();
  const Stream current = Stream::current(stream.device().index());
  operation_.end.block(current);
  notify_sanitizer(SanitizerEvent::kEventAwaited, this, current.handle());
  if (c10d::allow_inflight_collective_as_graph_input())
    c10d::unregister_work(c10::intrusive_ptr<Work>::unsafe_reclaim_from_nonowning(this));
  if (!monitor_->settings.erases_streams ||
      operation_.position != operation_.communicator->operations) {
    return;
  }
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const at::Tensor& tensor : *tensors) {
      const c10::DataPtr& data = tensor.storage().data_ptr();
      if (const Block* block = block_of(data); block != nullptr && block->pool->stream == current)
        erase_stream(data, stream);
    }
  }
}

bool Work::wait(std::chrono::milliseconds timeout) {
  const Stream stream = operation_.communicator->stream();
  const bool is_barrier = opType_ == c10d::OpType::BARRIER;
  if (!is_captured_ && (is_barrier || timeout != kNoTimeout || operation_.tags ||
                        monitor_->settings.blocking_wait)) {
    const auto limit = timeout == kNoTimeout ? operation_.record->timeout
                                             : std::chrono::ceil<std::chrono::milliseconds>(
                                                   Clock::now() - operation_.began + timeout);
    poll_until("Work.wait()", stream.device(), [&] {
      return monitor_->check(operation_, limit) || monitor_->error() != c10d::ErrorType::SUCCESS;
    });
    if (operation_.record->is_complete) {
      report_slow_path(SlowPath::kSync, is_barrier ? "A barrier" : "Work.wait()");
      operation_.end.synchronize();
      notify_sanitizer(SanitizerEvent::kEventCompleted, this);
    }
  }
  if (!operation_.record->is_complete) monitor_->throw_if_failed();
  synchronize();
  return true;
}

void Work::abort() { monitor_->close("The process group was aborted by Work.abort()."); }

}  // namespace npu::hccl
