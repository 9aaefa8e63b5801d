#pragma once

#include "emulator/hccl/window.h"

namespace emu::hccl {

// What an HcclComm stands for. Its tasks keep it alive.
struct Communicator {
  // Throws for a handle that is not of a living communicator.
  static std::shared_ptr<Communicator> of(HcclComm handle);
  // On the device of the running task, or else of the thread. Null if there is none.
  static std::shared_ptr<Communicator> named(std::string_view name);

  // On the A2 chips, the order in which a reduction adds the ranks' values varies unless the
  // program asks for determinism.
  bool reduces_in_rank_order() const;

  std::shared_ptr<Links> links;
  std::string name;
  std::chrono::seconds limit;
  std::optional<bool> deterministic;  // from its own configuration
  int32_t device = 0;
  void* buffer = nullptr;     // collectives do not use it
  uint64_t buffer_bytes = 0;  // as the setting has it: half of the allocation
  std::shared_ptr<Window> window;

  std::mutex running_kernel;  // see Note [Kernels that communicate]

  std::mutex running;  // for collectives, which use these two
  uint64_t collectives = 0;
  std::vector<char> scratch;

  std::map<uint64_t, int> subcommunicators;  // how many were made with each id
};

}  // namespace emu::hccl
