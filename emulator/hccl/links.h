// A rank's connections to the others of one communicator.
//
// Note [Links]
// Gloo cannot say whom it waits for, and ends the process if two ranks disagree on a size. So each
// pair of ranks also has a socket for short messages, on which they agree on an operation before
// its bytes move. A thread reads those sockets and watches the time. The first failure is final,
// and every rank is told of it.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "abi/hccl_types.h"
#include "emulator/hccl/transport.h"

namespace emu::hccl {

// Each keeps its own order. Messages wait in an inbox, except those from kRequest on.
enum class Channel : char {
  kCollective,
  kSend,
  kReceive,
  kKernel,
  kAnswer,
  kRequest,
  kBoard,
  kFailure
};

// The same for the bytes.
inline constexpr int kCollectiveLane = 0;
inline constexpr int kPairLane = 1;
inline constexpr int kKernelLane = 2;

struct Mailbox {
  uint32_t peer;
  Channel channel;
};

struct Failure {
  HcclResult code;
  std::string message;
};

class Exchange;

class Links final : public Board {
 public:
  using Answerer = std::function<std::string(std::string_view request)>;

  static std::shared_ptr<Links> connect(uint32_t rank, std::vector<Socket> sockets,
                                        const std::string& host, Answerer answer,
                                        Deadline deadline);
  Links(uint32_t rank, std::vector<Socket> sockets, std::string host, Answerer answer);

  uint32_t rank() const { return rank_; }
  uint32_t size() const { return peers_.size(); }
  const std::string& host() const { return host_; }
  // With its rank in the whole job, if that differs.
  std::string name(uint32_t rank) const;

  void post(Mailbox to, const std::string& message);
  void pin(const std::string& key, const std::string& value) override;
  std::string read(const std::string& key, Deadline deadline) override;

  std::optional<Failure> failure();
  // Fails the operations that are underway, and gives that failure. The connections last until the
  // other ranks close theirs, since bytes that we sent may still be on their way.
  std::optional<Failure> close();

 private:
  friend class Exchange;

  struct Peer {
    Socket socket;
    std::array<std::deque<std::string>, static_cast<size_t>(Channel::kRequest)> inboxes;
    bool has_left = false;
    std::string job_rank;
  };

  void watch();
  void receive_from(uint32_t rank);
  // The caller holds mutex_.
  void send(Mailbox to, const std::string& message);
  void give_up(HcclResult code, const std::string& message);
  void give_up(const Exchange& exchange, HcclResult code, const std::string& how);
  void note(Failure failure);

  const uint32_t rank_;
  const std::string host_;
  const Answerer answer_;
  std::vector<Peer> peers_;
  std::unique_ptr<Wire> wire_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> board_;
  std::list<Exchange*> exchanges_;
  std::optional<Failure> failure_;
  bool is_closed_ = false;
};

// One operation's use of the links, on the thread of its stream. It throws a fault of that stream.
class Exchange {
 public:
  // A limit of 0 is none.
  Exchange(Links& links, std::string description, std::chrono::seconds limit);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  Links& links() const { return links_; }

  // Waits for a message in any of the boxes, and gives the first box that has one.
  std::pair<size_t, std::string> take(const std::vector<Mailbox>& boxes);
  void start(bool sends, uint32_t peer, int lane, std::span<char> bytes);
  // Waits for all that were started.
  void finish();
  void forget_transfers();

  [[noreturn]] void give_up(HcclResult code, const std::string& why);

 private:
  friend class Links;

  // The caller holds the links' mutex.
  void throw_if_failed() const;
  [[noreturn]] void lose(uint32_t peer);

  Links& links_;
  const std::string description_;
  const std::chrono::seconds limit_;
  const Deadline began_ = Clock::now();
  const void* const stream_;
  std::vector<uint32_t> awaited_;
  std::vector<std::pair<uint32_t, std::unique_ptr<Transfer>>> transfers_;
};

}  // namespace emu::hccl
