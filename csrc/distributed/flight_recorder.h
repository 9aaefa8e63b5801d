// The last TORCH_HCCL_TRACE_BUFFER_SIZE operations, in the format of torch's flight recorder.
#pragma once

#include <c10/core/ScalarType.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

namespace npu::hccl {

// What is known of an operation without its tensors.
struct Record {
  struct Operand {
    std::vector<int64_t> sizes;
    c10::ScalarType dtype;
  };

  // As in "all_reduce 12 (Float[4, 4]) of process group 0".
  std::string describe() const;

  std::string name;
  std::string group;
  std::string group_description;
  uint64_t collectives;  // of the group so far
  uint64_t transfers;
  bool is_transfer;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::chrono::milliseconds timeout;
  std::chrono::system_clock::time_point created = std::chrono::system_clock::now();
  std::atomic<bool> is_complete = false;
};

void record_group(const std::string& name, const std::string& description,
                  const std::vector<uint64_t>& job_ranks, int64_t own_job_rank);
void record(std::shared_ptr<const Record> operation);

// A pickle.
C10_EXPORT std::string dump_trace();
// Under TORCH_HCCL_DUMP_ON_TIMEOUT. Gives a sentence on where the file is, or why it is not.
std::string write_trace_if_asked();

}  // namespace npu::hccl
