// Moves bytes between ranks, with torch's Gloo.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "emulator/hccl/network.h"

namespace emu::hccl {

// Values that every rank can read, through which Gloo's ranks find each other.
struct Board {
  virtual ~Board() = default;
  virtual void pin(const std::string& key, const std::string& value) = 0;
  virtual std::string read(const std::string& key, Deadline deadline) = 0;
};

struct Transfer {
  virtual ~Transfer() = default;
  // False if it was cancelled. Throws if the connection is lost.
  virtual bool wait() = 0;
  // From any thread.
  virtual void cancel() = 0;
};

struct Wire {
  static std::unique_ptr<Wire> connect(Board& board, uint32_t rank, uint32_t size,
                                       const std::string& host, Deadline deadline);
  virtual ~Wire() = default;
  // The two sides must agree on the size, or Gloo ends the process. Each lane keeps its order.
  virtual std::unique_ptr<Transfer> start(bool sends, uint32_t peer, int lane,
                                          std::span<char> bytes) = 0;
};

}  // namespace emu::hccl
