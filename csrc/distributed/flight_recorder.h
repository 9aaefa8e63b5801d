// The last TORCH_HCCL_TRACE_BUFFER_SIZE operations, in the format of torch's flight recorder.
#pragma once

#include <c10/core/ScalarType.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

namespace npu::hccl {

// An operation's metadata. It holds no tensors.
struct Record {
  struct Operand {
    std::vector<int64_t> sizes;
    c10::ScalarType dtype;
  };

  // Describes it for an error message, as in "all_reduce (Float[4, 4]), collective 12 of process
  // group 0,".
  std::string describe() const;

  std::string name;
  std::string group;
  std::string group_description;
  uint64_t collectives;  // the group's count so far
  uint64_t transfers;
  bool is_transfer;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::chrono::milliseconds timeout;
  std::chrono::system_clock::time_point created = std::chrono::system_clock::now();
  std::atomic<bool> is_complete = false;
};

void record_group(const std::string& name, const std::string& description,
                  const std::vector<uint64_t>& global_ranks, int64_t own_global_rank);
void record(std::shared_ptr<const Record> operation);

// Returns the records as a pickle.
C10_EXPORT std::string dump_trace();
// Writes the records to a file if TORCH_HCCL_DUMP_ON_TIMEOUT is set. Returns a sentence that gives
// the path, or says that writing failed.
std::string write_trace_if_enabled();

}  // namespace npu::hccl
