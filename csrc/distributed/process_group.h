// The "hccl" backend of torch.distributed.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "csrc/distributed/config.h"

namespace npu::hccl {

class Communicator;
class Monitor;
class TagCheck;
struct Ranks;
struct Transfer;

// A group works on one device, that of its first operation. Its communicator is also created then.
class C10_EXPORT ProcessGroupHCCL final : public c10d::Backend {
 public:
  using Tensors = std::vector<at::Tensor>;
  using Lists = std::vector<Tensors>;
  using Result = c10::intrusive_ptr<c10d::Work>;

  struct Options : Backend::Options {
    Options() : Backend::Options("hccl") {}

    Config hccl_config;
    bool is_high_priority_stream = false;
  };

  ProcessGroupHCCL(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                   const Options& options);
  ~ProcessGroupHCCL() override;

  // NOLINTNEXTLINE(readability-const-return-type)
  const std::string getBackendName() const override { return "hccl"; }
  c10::intrusive_ptr<Backend::Options> getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override { options_->timeout = timeout; }
  // Every rank counts from 0, so there is nothing to agree on.
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  bool supportsSplitting() const override { return true; }
  bool supportsCoalescing() const override { return true; }
  c10::intrusive_ptr<Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                    const std::vector<int>& ranks,
                                    const c10::intrusive_ptr<Backend::Options>& options) override;

  void eagerConnectSingleDevice(at::Device device) override;
  // These return null and "" if there is no communicator yet and `connects` is false.
  HcclComm handle(bool connects);
  std::string communicator_name(bool connects);
  // Returns the group whose communicator on the device has this name. The user must keep it alive.
  static ProcessGroupHCCL& named(const std::string& name, at::Device device);
  // The memory into which other ranks' npu_attention_to_ffn writes.
  void open_window(int64_t bytes, const std::vector<uint32_t>& peers);
  at::Tensor window();

  c10d::ErrorType getError() override;
  void waitForPendingWorks() override;
  void shutdown() override;
  void abort() override;
  // Aborts the group and clears its failure. The next operation connects again.
  void reset();

  Result broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Result allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Result allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& options) override;
  Result reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Result allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  Result _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Result allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  Result gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  Result scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  Result reduce_scatter(Tensors& outputs, Lists& inputs,
                        const c10d::ReduceScatterOptions& options) override;
  Result _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override;
  Result reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override;
  Result alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
                       std::vector<int64_t>& input_rows,
                       const c10d::AllToAllOptions& options) override;
  Result alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  Result barrier(const c10d::BarrierOptions& options) override;
  // HCCL has no tags: transfers between two ranks match in their order. See tags.h.
  Result send(Tensors& tensors, int peer, int tag) override;
  Result recv(Tensors& tensors, int peer, int tag) override;
  void startCoalescing() override;
  Result endCoalescing() override;

 private:
  static constexpr int kWholeGroup = -1;

  struct Call {
    c10d::OpType type;
    std::string name;  // as torch's flight recorder has it
    Tensors inputs;
    Tensors outputs;
    std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
    const c10d::ReduceOp* reduction = nullptr;
    bool writes_outputs = true;  // false on a rank that only sends them
    int peer = kWholeGroup;
    const std::vector<Transfer>* transfers = nullptr;
  };

  // Runs `body` on the communicator's stream, after the work on the current one.
  Result run(const Call& call, c10::function_ref<void(const Ranks&)> body);
  Result gather_each(const char* name, const Tensors& outputs, const Tensors& inputs,
                     const c10d::AllgatherOptions& options);
  Result reduce_scatter_each(const char* name, const Tensors& outputs, const Tensors& inputs,
                             const c10d::ReduceScatterOptions& options);
  Result transfer(Transfer transfer);
  void check_rank(int64_t rank, const char* role) const;

  at::Device default_device() const;
  std::shared_ptr<Monitor> monitor();
  // The caller holds mutex_.
  std::shared_ptr<Communicator> communicator(at::Device device, int peer);
  std::shared_ptr<Communicator> connect(int peer);
  // Returns null if none of the call's transfers has a tag.
  std::shared_ptr<TagCheck> publish_tags(const Call& call, Communicator& used);

  c10::intrusive_ptr<c10d::Store> store_;
  c10::intrusive_ptr<Options> options_;
  bool is_default_group_;

  std::mutex mutex_;  // keeps each operation's launches together
  std::optional<at::Device> device_;
  std::map<int, std::shared_ptr<Communicator>> communicators_;  // by peer
  std::atomic<uint64_t> collectives_ = 0;
  std::atomic<uint64_t> transfers_ = 0;
  std::unique_ptr<std::vector<Transfer>> batch_;  // while coalescing

  std::mutex monitor_mutex_;  // an abort must not wait for a rank that is connecting
  std::shared_ptr<Monitor> monitor_;
};

// Aborts the device's work and its process groups. Its waits throw until it is restarted.
C10_EXPORT void stop_device(c10::DeviceIndex index);
C10_EXPORT void restart_device(c10::DeviceIndex index);

}  // namespace npu::hccl
