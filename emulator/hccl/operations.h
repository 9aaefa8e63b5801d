// Collectives and point-to-point transfers, as tasks on a stream.
#pragma once

#include "emulator/hccl/communicator.h"

namespace emu::hccl {

// Elements in device memory.
struct Piece {
  const void* address = nullptr;
  uint64_t count = 0;
};

// Every collective is this: each rank sends a piece to each rank, and stores or reduces what it
// gets.
struct Collective {
  const char* function;
  std::string arguments;  // those on which all ranks must agree
  HcclDataType type;
  std::vector<Piece> sent;      // to each rank
  std::vector<Piece> received;  // from each rank. Those of a reduction are all the same.
  std::optional<HcclReduceOp> reduction;
  // After the reduction, each rank sends its own one of these to the others.
  std::vector<Piece> shared;
};

// Gives up if this is the operation at which NPU_EMU_FAULT cuts the link.
void count_operation(Exchange& exchange);

void submit(const std::shared_ptr<Communicator>& communicator, Collective collective,
            aclrtStream stream);

void submit(const std::shared_ptr<Communicator>& communicator, const char* function,
            std::vector<HcclSendRecvItem> items, aclrtStream stream);

}  // namespace emu::hccl
