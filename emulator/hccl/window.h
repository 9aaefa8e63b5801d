// A window is device memory that other ranks' kernels can read and write, whatever its owner's
// streams are doing. It is the communicator's buffer, unless the program has registered other
// memory.
#pragma once

#include "abi/acl_runtime_types.h"
#include "emulator/hccl/links.h"

namespace emu::hccl {

class Window {
 public:
  // The window belongs to the calling thread's context.
  Window(void* buffer, uint64_t bytes);

  // Registers memory as the window, and returns its handle.
  void* open(void* address, uint64_t bytes);
  void close(const void* handle);
  // Waits until the peers have registered their windows too.
  void wait_for_peers(const void* handle, Links& links, std::span<const uint32_t> peers);

  // Called on a stream's thread. The data travels in control messages, so it must be small.
  void access(Exchange& exchange, uint32_t peer, uint64_t offset, std::span<char> bytes,
              bool writes);
  // Serves a peer's access(), on the thread that reads the control connections.
  std::string answer(std::string_view message);

 private:
  struct Range {
    char* address;
    uint64_t bytes;
  };

  char* locate(uint64_t offset, uint64_t bytes);
  // The caller holds mutex_.
  void check_handle(const void* handle) const;

  aclrtContext context_ = nullptr;
  const Range buffer_;

  std::mutex mutex_;
  std::optional<Range> registered_;
  std::map<uint32_t, int> exchange_counts_;  // Counts the calls of wait_for_peers() for each peer.
};

}  // namespace emu::hccl
