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

// Messages are ordered within each channel. Those of the channels before kRequest wait in an inbox,
// and the others are handled on arrival.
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
  using RequestHandler = std::function<std::string(std::string_view request)>;

  static std::shared_ptr<Links> connect(uint32_t rank, Connections connections,
                                        const std::string& host, RequestHandler answer,
                                        Deadline deadline);
  Links(uint32_t rank, Connections connections, std::string host, RequestHandler answer);

  uint32_t rank() const { return rank_; }
  uint32_t size() const { return peers_.size(); }
  const std::string& host() const { return host_; }
  // Names a rank for an error message, adding its global rank if that differs.
  std::string name(uint32_t rank) const;

  void post(Mailbox to, const std::string& message);

  // A key-value store that all ranks share. get() waits until some rank has set the key.
  void set(const std::string& key, const std::string& value);
  std::string get(const std::string& key, Deadline deadline);

  std::optional<Failure> failure();
  // Aborts the operations in progress, and returns the communicator's failure, if any. The
  // connections stay open until the other ranks close theirs, because sent data may still be in
  // flight.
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
  // The caller of these holds mutex_.
  void send(Mailbox to, const std::string& message);
  void abort(HcclResult code, const std::string& message);
  void abort(const Exchange& exchange, HcclResult code, const std::string& how);
  void record_failure(Failure failure);

  const uint32_t rank_;
  const std::string host_;
  const RequestHandler answer_;
  std::vector<Peer> peers_;
  Transport transport_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> store_;
  std::list<Exchange*> exchanges_;
  std::optional<Failure> failure_;
  bool is_closed_ = false;
};

// One operation's use of the links, on its stream's thread. A failure is thrown as a fault of that
// stream.
class Exchange {
 public:
  // A timeout of 0 means no timeout.
  Exchange(Links& links, std::string description, std::chrono::seconds timeout);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  Links& links() const { return links_; }

  // Waits for a message in any of the mailboxes. Returns the index of the first mailbox that has
  // one, and the message.
  std::pair<size_t, std::string> receive(const std::vector<Mailbox>& boxes);
  // The buffer must stay valid until finish() returns or throws, or else until cancel_transfers().
  void start(Direction direction, uint32_t peer, Lane lane, std::span<char> buffer);
  // Waits for all transfers that were started.
  void finish();
  // If finish() has not completed all transfers, this ends the communicator's transport.
  void cancel_transfers();

  [[noreturn]] void abort(HcclResult code, const std::string& why);

 private:
  friend class Links;

  // The caller holds the links' mutex.
  void throw_if_failed() const;
  [[noreturn]] void abort_for_lost_peer(uint32_t peer);

  Links& links_;
  const std::string description_;
  const std::chrono::seconds timeout_;
  const Deadline began_ = Clock::now();
  const void* const stream_;
  std::vector<uint32_t> awaited_;
  std::vector<std::shared_ptr<Transfer>> transfers_;
};

}  // namespace emu::hccl
