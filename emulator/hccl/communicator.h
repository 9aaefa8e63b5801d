// The object behind an HcclComm handle.
#pragma once

#include "emulator/hccl/window.h"

namespace emu::hccl {

// Queued tasks keep their communicator alive.
struct Communicator {
  // Throws if the handle is invalid or its communicator was destroyed.
  static std::shared_ptr<Communicator> of(HcclComm handle);
  // Searches the running task's device, or outside a task the thread's device. Returns null if no
  // communicator there has the name.
  static std::shared_ptr<Communicator> named(std::string_view name);

  // On the A2 chips, the order in which a reduction adds the ranks' values varies unless the
  // program asks for determinism.
  bool reduces_in_rank_order() const;

  std::shared_ptr<Links> links;
  std::string name;
  std::chrono::seconds timeout;
  std::optional<bool> deterministic;  // Set if its HcclCommConfig has a value.
  int32_t device = 0;
  void* buffer = nullptr;     // Collectives do not use this buffer.
  uint64_t buffer_bytes = 0;  // The configured size, which is half of the allocation.
  std::shared_ptr<Window> window;

  std::mutex running_kernel;  // See Note [Kernels that communicate].

  std::mutex running;  // Held by a running collective. It guards the next two members.
  uint64_t collectives = 0;
  std::vector<char> scratch;

  std::map<uint64_t, int> subcommunicators;  // Counts the subcommunicators created with each id.
};

}  // namespace emu::hccl
