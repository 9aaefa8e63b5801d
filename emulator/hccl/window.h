// The device memory of a rank that the other ranks' kernels read and write, whatever its streams
// are doing. It is the communicator's buffer, unless the program has registered memory of its own.
#pragma once

#include "abi/acl_runtime_types.h"
#include "emulator/hccl/links.h"

namespace emu::hccl {

class Window {
 public:
  // In the calling thread's context.
  Window(void* buffer, uint64_t bytes);

  // Gives the handle.
  void* open(void* address, uint64_t bytes);
  void close(const void* handle);
  // Waits until the peers have opened theirs.
  void meet(const void* handle, Links& links, std::span<const uint32_t> peers);

  // On a stream's thread. Messages carry the bytes, so there must be few.
  void access(Exchange& exchange, uint32_t peer, uint64_t offset, std::span<char> bytes,
              bool writes);
  // The other side of that, on the thread that reads the sockets.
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
  std::map<uint32_t, int> meetings_;  // how many there were with each peer
};

}  // namespace emu::hccl
