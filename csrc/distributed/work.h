// The handle of an asynchronous collective or transfer.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "csrc/distributed/watchdog.h"

namespace npu::hccl {

// Note [Collectives and memory]
// A collective's tensors are recorded as used by its stream, so they may be freed at any time. That
// delays their reuse until the device has caught up with the host. But once a tensor's own stream
// has waited for all of the communicator's operations, the record is no longer needed, and we erase
// it.
class Work final : public c10d::Work {
 public:
  Work(c10d::OpType type, const char* title, int rank, std::shared_ptr<Monitor> monitor,
       Operation operation, std::vector<at::Tensor> inputs, std::vector<at::Tensor> outputs);
  ~Work() override;

  // Call this with the communicator's stream current, after the operation has been queued.
  void mark_end();

  bool isCompleted() override;
  bool isSuccess() const override { return exception() == nullptr; }
  std::exception_ptr exception() const override;
  std::vector<at::Tensor> result() override { return outputs_; }
  // Makes the current stream wait for the operation.
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }
  // Like synchronize(). It also blocks the host for a barrier, for a tagged transfer, if a timeout
  // is given, or under TORCH_HCCL_BLOCKING_WAIT.
  bool wait(std::chrono::milliseconds timeout) override;
  void abort() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }
  uint64_t getSequencenumber() const override { return operation_.record->collectives; }

 private:
  std::shared_ptr<Monitor> monitor_;
  Operation operation_;
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> outputs_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool is_captured_ = false;
};

}  // namespace npu::hccl
