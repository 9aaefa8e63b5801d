// Moves the data of HCCL's operations between ranks, over one TCP connection to each peer.
//
// Note [Transport]
// A transfer is a header followed by the data, which is read straight into the receiver's buffer.
// All lanes share the connection, so a transfer that arrives before its receive has been started
// holds up the ones behind it. That cannot deadlock, because ranks agree on an operation over the
// control connections first (see Note [Links]), and a rank that has agreed starts its receives
// without waiting for any other lane.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "emulator/hccl/network.h"

namespace emu::hccl {

// Within a lane, the sends to a peer match that peer's receives in order. Lanes are independent.
enum class Lane : uint8_t { kCollective, kPointToPoint, kKernel };
inline constexpr size_t kLanes = 3;

enum class Direction : uint8_t { kSend, kReceive };

// One send or receive. The transport may access its buffer for as long as it is pending.
struct Transfer {
  enum class Status : uint8_t { kPending, kDone, kCancelled, kDisconnected, kSizeMismatch };

  uint32_t peer;
  Lane lane;
  std::span<char> buffer;
  size_t moved_bytes = 0;            // A send counts its header too.
  Status status = Status::kPending;  // Read this through Transport::wait.
};

// Any thread may call these functions. A background thread keeps pending transfers moving.
class Transport {
 public:
  // `sockets` is indexed by rank, and this rank's own entry is not connected.
  explicit Transport(std::vector<Socket> sockets);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  // The buffer must not be empty.
  std::shared_ptr<Transfer> start(Direction direction, uint32_t rank, Lane lane,
                                  std::span<char> buffer);
  // Has no timeout of its own: the caller's timeout calls cancel().
  Transfer::Status wait(const Transfer& transfer);
  // Cancels all pending and future transfers. No buffer is accessed after this returns.
  void cancel();

 private:
  using Queue = std::deque<std::shared_ptr<Transfer>>;

  // Both fields are big-endian on the network.
  struct Header {
    uint64_t lane;
    uint64_t bytes;
  };

  struct Peer {
    Socket socket;
    Queue sends;
    std::array<Queue, kLanes> receives;
    Header incoming{};
    size_t incoming_bytes = 0;  // How much of that header has arrived.
    // If this is not kPending, the connection is unusable and new transfers end with this status.
    Transfer::Status error = Transfer::Status::kPending;
  };

  void run();

  // The caller of these holds mutex_. None of them blocks.
  static bool can_receive(const Peer& peer);
  void send_some(Peer& peer);
  void receive_some(Peer& peer);
  size_t bytes_moved(Peer& peer, ssize_t result);
  void complete_first(Queue& queue, Transfer::Status status);
  void fail_all(Peer& peer, Transfer::Status status);

  std::mutex mutex_;
  std::condition_variable completed_;
  std::vector<Peer> peers_;
  bool is_cancelled_ = false;
  const int wakeup_;  // An eventfd that interrupts the thread's poll().
  std::thread thread_;
};

}  // namespace emu::hccl
