#pragma once

#include "emulator/hccl/links.h"

namespace emu::hccl {

// What an HcclComm stands for. Its tasks keep it alive.
struct Communicator {
  // Throws for a handle that is not of a living communicator.
  static std::shared_ptr<Communicator> of(HcclComm handle);

  std::shared_ptr<Links> links;
  std::string name;
  std::chrono::seconds limit;
  int32_t device = 0;
  void* buffer = nullptr;  // only takes up device memory, as on a card

  std::mutex running;  // for collectives, which use these two
  uint64_t collectives = 0;
  std::vector<char> scratch;

  std::map<uint64_t, int> subcommunicators;  // how many were made with each id
};

}  // namespace emu::hccl
