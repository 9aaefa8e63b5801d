// A wrapper for an HCCL communicator.
#pragma once

#include <ATen/core/Tensor.h>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <map>

#include "csrc/cann/hccl.h"
#include "csrc/stream/stream.h"

namespace npu::hccl {

// HCCL's communicator, and the one stream that all of its operations use.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  struct Plan {
    int rank;
    int size;
    HcclCommConfig config;
    bool is_high_priority;
  };

  // Each of these waits for the other ranks.
  static std::shared_ptr<Communicator> through_store(const Plan& plan, c10d::Store& store,
                                                     const std::string& key,
                                                     std::chrono::milliseconds timeout);
  static std::shared_ptr<Communicator> from_rank_table(const Plan& plan, const std::string& path);
  std::shared_ptr<Communicator> subgroup(const Plan& plan, std::vector<uint32_t> members,
                                         uint64_t id);

  Communicator(HcclComm handle, Stream stream) : handle_(handle), stream_(stream) {}

  Stream stream() const { return stream_; }
  HcclComm handle() const { return handle_; }
  std::string name();

  // Lets the peers' kernels access this memory. Waits until the peers have opened their windows.
  void open_window(const at::Tensor& memory, std::vector<uint32_t> peers);
  const at::Tensor& window() const { return window_; }

  // Queues a call whose last two parameters are the communicator and the stream.
  template <class Signature, class... Arguments>
  void submit(const cann::Function<Signature>& function, Arguments... arguments) {
    submit(function.name, [=](HcclComm handle, aclrtStream stream) {
      return function(arguments..., handle, stream);
    });
  }
  void submit(const char* name, std::function<HcclResult(HcclComm, aclrtStream)> call);

  // Call this before a reduction. HCCL has its own deterministic switch, and ignores the runtime's.
  void follow_deterministic_mode();

  // Returns HCCL's asynchronous error, or an empty string if there is none.
  std::string failure();
  // Does not wait for pending work. Returns HCCL's message about the work that was aborted.
  std::string destroy();

  std::atomic<uint64_t> operations = 0;
  // The number of receives and of sends so far for each peer. Guarded by the process group's mutex.
  std::map<std::pair<int, bool>, uint64_t> transfers;

 private:
  std::timed_mutex mutex_;  // held during calls, so that none uses a destroyed handle
  std::atomic<HcclComm> handle_;
  Stream stream_;
  at::Tensor window_;
  void* window_handle_ = nullptr;
};

}  // namespace npu::hccl
