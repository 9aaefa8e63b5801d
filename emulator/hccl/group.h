// What HCCL's library offers the kernels that communicate. They find it with dlsym, so that the
// operator library does not link it.
//
// Note [Kernels that communicate]
// Such a kernel runs on the caller's stream, while the process group's collectives run on another,
// so two ranks may meet the two kinds in different orders. Each kind therefore has a channel of its
// own. They share the time limit, and a failure of either fails both.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "emulator/runtime/services.h"

namespace emu::hccl {

// One run of a kernel. Its functions wait, and throw a fault of the stream.
struct Session {
  using Room = std::function<char*(uint32_t peer, size_t bytes)>;

  virtual ~Session() = default;
  // Sends each rank its bytes, and asks `room` where to put those from each. All ranks must state
  // the same terms.
  virtual void swap(const std::string& terms, const std::vector<std::span<char>>& sent,
                    const Room& room) = 0;
  // A rank's window, which that rank takes no part in.
  virtual void read(uint32_t peer, uint64_t offset, std::span<char> bytes) = 0;
  virtual void write(uint32_t peer, uint64_t offset, std::span<char> bytes) = 0;
};

struct Group {
  virtual ~Group() = default;
  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  virtual uint64_t buffer_bytes() const = 0;
  // If `kernel` throws, the other ranks are told, so that none waits for this one.
  virtual void run(const char* name, const std::function<void(Session&)>& kernel) = 0;
};

}  // namespace emu::hccl

// The communicator of this name on the device of the running task, or else of the thread.
EMU_EXPORT void npuEmuFindGroup(const char* name, std::unique_ptr<emu::hccl::Group>* found);
