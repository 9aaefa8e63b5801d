// A rank's connections to the other ranks of one communicator.
//
// Note [Links]
// Each pair of ranks has two connections: the transport's, for data, and a control connection for
// short messages. Ranks agree on an operation over the control connection before its data moves,
// so that a mismatch or a hang can be reported with the rank that caused it. A thread reads the
// control connections and checks the timeouts. The first failure is final, and is sent to all
// ranks.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "abi/hccl_types.h"
#include "emulator/hccl/rendezvous.h"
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
  kStore,
  kFailure
};

struct Mailbox {
  uint32_t peer;
  Channel channel;
};

struct Failure {
  HcclResult code;
  std::string message;
};

class Exchange;

class Links {
 public:
  // Handles a message on Channel::kRequest, and returns the reply.
  using Answerer = std::function<std::string(std::string_view request)>;

  static std::shared_ptr<Links> connect(uint32_t rank, Connections connections,
                                        const std::string& host, Answerer answer,
                                        Deadline deadline);
  Links(uint32_t rank, Connections connections, std::string host, Answerer answer);

  uint32_t rank() const { return rank_; }
  uint32_t size() const { return peers_.size(); }
  const std::string& host() const { return host_; }
  // With its rank in the whole job, if that differs.
  std::string name(uint32_t rank) const;

  void post(Mailbox to, const std::string& message);

  // A key-value store that all ranks share. get() waits until some rank has set the key.
  void set(const std::string& key, const std::string& value);
  std::string get(const std::string& key, Deadline deadline);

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
  Transport transport_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> store_;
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
  // The buffer must stay valid until finish() returns or throws, or else until cancel_transfers().
  void start(Direction direction, uint32_t peer, Lane lane, std::span<char> buffer);
  // Waits for all transfers that were started.
  void finish();
  // If finish() has not completed all transfers, this ends the communicator's transport.
  void cancel_transfers();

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
  std::vector<std::shared_ptr<Transfer>> transfers_;
};

}  // namespace emu::hccl
