// The interface that libhccl offers to kernels that communicate. They find it with dlsym, so that
// libopapi need not link libhccl.
//
// Note [Kernels that communicate]
// Such a kernel runs on the caller's stream, while the process group's collectives run on another,
// so two ranks may reach the two kinds of operation in different orders. Each kind therefore has
// its own channel. They share the timeout, and a failure of either fails both.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "emulator/runtime/services.h"

namespace emu::hccl {

// The communication of one kernel launch. Its functions block, and throw if communication fails.
struct Session {
  using ReceiveBuffer = std::function<char*(uint32_t peer, size_t bytes)>;

  virtual ~Session() = default;
  // Sends sent[rank] to each rank, and calls `receive_buffer` for a place to put the data from
  // each. All ranks must pass the same `signature`, which describes the operation.
  virtual void all_to_all(const std::string& signature, const std::vector<std::span<char>>& sent,
                          const ReceiveBuffer& receive_buffer) = 0;
  // One-sided access to a rank's window. That rank's streams take no part in it.
  virtual void read(uint32_t peer, uint64_t offset, std::span<char> bytes) = 0;
  virtual void write(uint32_t peer, uint64_t offset, std::span<char> bytes) = 0;
};

struct Group {
  virtual ~Group() = default;
  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  virtual uint64_t buffer_bytes() const = 0;
  // If `kernel` throws, the other ranks are notified, so that none of them waits for this one.
  virtual void run(const char* name, const std::function<void(Session&)>& kernel) = 0;
};

}  // namespace emu::hccl

// Finds the communicator with this name on the running task's device, or outside a task on the
// thread's device.
EMU_EXPORT void npuEmuFindGroup(const char* name, std::unique_ptr<emu::hccl::Group>* found);
