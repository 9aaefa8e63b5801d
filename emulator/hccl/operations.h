// Collectives and point-to-point transfers, as tasks on a stream.
#pragma once

#include "emulator/hccl/communicator.h"

namespace emu::hccl {

// A contiguous range of elements in device memory.
struct Slice {
  const void* address = nullptr;
  uint64_t count = 0;
};

// The general form of a collective: each rank sends a slice to each rank, and stores or reduces the
// slices that it receives.
struct Collective {
  const char* function;
  std::string arguments;  // All ranks must agree on these.
  HcclDataType type;
  std::vector<Slice> sent;      // Indexed by destination rank.
  std::vector<Slice> received;  // Indexed by source rank. In a reduction, all are the same slice.
  std::optional<HcclReduceOp> reduction;
  // For an all-reduce: after the reduction, each rank sends its own entry to all others.
  std::vector<Slice> shared;
};

// Counts an operation, and aborts it if NPU_EMU_FAULT injects a link failure at that count.
void count_operation(Exchange& exchange);

void submit(const std::shared_ptr<Communicator>& communicator, Collective collective,
            aclrtStream stream);

void submit(const std::shared_ptr<Communicator>& communicator, const char* function,
            std::vector<HcclSendRecvItem> items, aclrtStream stream);

}  // namespace emu::hccl
