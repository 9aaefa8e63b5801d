// Control messages, timeouts and failure reports between ranks. See Note [Links].
#include "emulator/hccl/links.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <set>
#include <thread>

#include "emulator/runtime/running_task.h"
#include "emulator/runtime/stream.h"

namespace emu::hccl {

std::shared_ptr<Links> Links::connect(uint32_t rank, Connections connections,
                                      const std::string& host, RequestHandler answer,
                                      Deadline deadline) {
  auto links = std::make_shared<Links>(rank, std::move(connections), host, std::move(answer));
  std::thread([links] { links->watch(); }).detach();
  // This is also a barrier: no data is sent before every rank has accepted all its connections.
  try {
    links->set(text("job rank/", rank), variable("RANK"));
    for (uint32_t peer = 0; peer < links->size(); ++peer)
      links->peers_[peer].job_rank = links->get(text("job rank/", peer), deadline);
  } catch (const std::exception& error) {
    links->close();
    fail(HCCL_E_TCP_CONNECT, error.what());
  }
  return links;
}

Links::Links(uint32_t rank, Connections connections, std::string host, RequestHandler answer)
    : rank_(rank),
      host_(std::move(host)),
      answer_(std::move(answer)),
      peers_(connections.control.size()),
      transport_(std::move(connections.data)) {
  for (size_t peer = 0; peer < peers_.size(); ++peer)
    peers_[peer].socket = std::move(connections.control[peer]);
  peers_[rank].has_left = true;
  // Reading a handshake may have buffered the next message too, which poll() would not report.
  for (uint32_t peer = 0; peer < size(); ++peer) {
    if (peer != rank) receive_from(peer);
  }
}

std::string Links::name(uint32_t rank) const {
  const std::string& in_job = peers_[rank].job_rank;
  return in_job.empty() || in_job == text(rank) ? text(rank)
                                                : text(rank, " (rank ", in_job, " of the job)");
}

void Links::send(Mailbox to, const std::string& message) {
  if (to.peer != rank_) peers_[to.peer].socket.send(static_cast<char>(to.channel) + message);
}

void Links::post(Mailbox to, const std::string& message) {
  const std::lock_guard lock(mutex_);
  send(to, message);
}

void Links::set(const std::string& key, const std::string& value) {
  const std::lock_guard lock(mutex_);
  store_[key] = value;
  const std::string message = key + '\0' + value;
  for (uint32_t peer = 0; peer < size(); ++peer) send({peer, Channel::kStore}, message);
}

std::string Links::get(const std::string& key, Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return store_.contains(key) || failure_; });
  if (store_.contains(key)) return store_[key];
  if (failure_) fail(failure_->code, failure_->message);
  fail(HCCL_E_TIMEOUT, "a rank did not join within HCCL_CONNECT_TIMEOUT (", key, ")");
}

std::optional<Failure> Links::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

std::optional<Failure> Links::close() {
  const std::lock_guard lock(mutex_);
  if (!exchanges_.empty()) abort(*exchanges_.front(), HCCL_E_REMOTE, "was aborted");
  is_closed_ = true;
  for (const Peer& peer : peers_) peer.socket.stop_sending();
  return failure_;
}

void Links::record_failure(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  transport_.cancel();
  changed_.notify_all();
}

void Links::abort(HcclResult code, const std::string& message) {
  if (failure_) return;
  for (uint32_t peer = 0; peer < size(); ++peer) send({peer, Channel::kFailure}, message);
  record_failure({code, message});
}

void Links::abort(const Exchange& exchange, HcclResult code, const std::string& how) {
  std::vector<std::string> names;
  for (const uint32_t peer : std::set(exchange.awaited_.begin(), exchange.awaited_.end()))
    names.push_back(name(peer));
  abort(code, text(exchange.description_, " ", how, " on rank ", name(rank_),
                   names.empty() ? "" : ", which was waiting for " + name_ranks(names)));
}

void Links::receive_from(uint32_t rank) {
  Peer& peer = peers_[rank];
  while (auto message = peer.socket.receive(/*deadline=*/{})) {
    if (message->empty()) continue;
    const auto channel = static_cast<Channel>(message->front());
    message->erase(0, 1);
    if (channel == Channel::kFailure) {
      record_failure({HCCL_E_REMOTE, *message});
    } else if (channel == Channel::kRequest) {
      if (!is_closed_) send({rank, Channel::kAnswer}, answer_(*message));
    } else if (channel == Channel::kStore) {
      const size_t end_of_key = message->find('\0');
      store_[message->substr(0, end_of_key)] = message->substr(end_of_key + 1);
    } else if (static_cast<size_t>(channel) < peer.inboxes.size()) {
      peer.inboxes[static_cast<size_t>(channel)].push_back(std::move(*message));
    }
  }
  peer.has_left = peer.socket.has_ended();
}

void Links::watch() {
  pthread_setname_np(pthread_self(), "npu-emu-hccl");
  std::vector<pollfd> watched;
  watched.reserve(size());
  for (const Peer& peer : peers_) watched.push_back({peer.socket.descriptor(), POLLIN, 0});
  for (;; changed_.notify_all()) {
    poll(watched.data(), watched.size(), /*timeout=*/100);
    const std::lock_guard lock(mutex_);
    for (uint32_t peer = 0; peer < size(); ++peer) {
      if (watched[peer].revents != 0) receive_from(peer);
      if (peers_[peer].has_left) watched[peer].fd = -1;
    }
    for (const Exchange* exchange : exchanges_) {
      const auto timeout = exchange->timeout_;
      if (npuEmuIsCancelled(exchange->stream_)) abort(*exchange, HCCL_E_REMOTE, "was aborted");
      if (timeout.count() > 0 && Clock::now() - exchange->began_ > timeout) {
        abort(*exchange, HCCL_E_TIMEOUT,
              text("timed out after ", timeout.count(), " s (HCCL_EXEC_TIMEOUT)"));
      }
    }
    if (is_closed_ && (failure_ || std::ranges::all_of(peers_, &Peer::has_left))) return;
  }
}

Exchange::Exchange(Links& links, std::string description, std::chrono::seconds timeout)
    : links_(links),
      description_(std::move(description)),
      timeout_(timeout),
      stream_(npuEmuRunningStream()) {
  const std::lock_guard lock(links_.mutex_);
  if (links_.is_closed_)
    links_.record_failure(
        {HCCL_E_PTR, description_ + " cannot run: its communicator was destroyed"});
  throw_if_failed();
  links_.exchanges_.push_back(this);
}

Exchange::~Exchange() {
  cancel_transfers();
  const std::lock_guard lock(links_.mutex_);
  links_.exchanges_.remove(this);
}

void Exchange::throw_if_failed() const {
  const auto& failure = links_.failure_;
  if (!failure) return;
  throw TimeoutError(
      failure->code == HCCL_E_TIMEOUT ? ACL_ERROR_RT_WAIT_TIMEOUT : ACL_ERROR_RT_INTERNAL_ERROR,
      failure->message);
}

void Exchange::abort(HcclResult code, const std::string& why) {
  const std::lock_guard lock(links_.mutex_);
  links_.abort(code, text(description_, " failed on rank ", links_.name(links_.rank_), ": ", why));
  throw_if_failed();
  std::terminate();
}

void Exchange::abort_for_lost_peer(uint32_t peer) {
  {
    // If the peer left because of a failure, its own report is more informative, so wait for that.
    std::unique_lock lock(links_.mutex_);
    links_.changed_.wait_for(lock, std::chrono::seconds(1),
                             [&] { return links_.failure_ || links_.peers_[peer].has_left; });
  }
  abort(HCCL_E_REMOTE, text("rank ", links_.name(peer), " has exited or left the communicator"));
}

std::pair<size_t, std::string> Exchange::receive(const std::vector<Mailbox>& boxes) {
  std::unique_lock lock(links_.mutex_);
  awaited_.clear();
  for (const Mailbox& box : boxes) awaited_.push_back(box.peer);
  for (;; links_.changed_.wait(lock)) {
    throw_if_failed();
    for (size_t i = 0; i < boxes.size(); ++i) {
      auto& inbox = links_.peers_[boxes[i].peer].inboxes[static_cast<size_t>(boxes[i].channel)];
      if (inbox.empty()) continue;
      std::string message = std::move(inbox.front());
      inbox.pop_front();
      return {i, std::move(message)};
    }
    const auto gone =
        std::ranges::find_if(awaited_, [&](auto peer) { return links_.peers_[peer].has_left; });
    if (gone == awaited_.end()) continue;
    lock.unlock();
    abort_for_lost_peer(*gone);
  }
}

void Exchange::start(Direction direction, uint32_t peer, Lane lane, std::span<char> buffer) {
  if (!buffer.empty()) transfers_.push_back(links_.transport_.start(direction, peer, lane, buffer));
}

void Exchange::finish() {
  for (const auto& transfer : transfers_) {
    std::unique_lock lock(links_.mutex_);
    awaited_ = {transfer->peer};
    lock.unlock();
    const Transfer::Status status = links_.transport_.wait(*transfer);
    if (status == Transfer::Status::kDisconnected) abort_for_lost_peer(transfer->peer);
    if (status == Transfer::Status::kCancelled) abort(HCCL_E_REMOTE, "it was cancelled");
    if (status == Transfer::Status::kSizeMismatch) {
      abort(HCCL_E_PARA,
            text("rank ", links_.name(transfer->peer), " sent data of an unexpected size"));
    }
  }
  transfers_.clear();
  const std::lock_guard lock(links_.mutex_);
  awaited_.clear();
}

void Exchange::cancel_transfers() {
  if (!transfers_.empty()) links_.transport_.cancel();
  transfers_.clear();
}

}  // namespace emu::hccl
