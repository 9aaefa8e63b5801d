// Non-blocking sends and receives on the data connections. See Note [Transport].
#include "emulator/hccl/transport.h"

#include <endian.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "abi/hccl_types.h"
#include "emulator/runtime/error.h"

namespace emu::hccl {

Transport::Transport(std::vector<Socket> sockets)
    : peers_(sockets.size()), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (wakeup_ < 0) fail(HCCL_E_TCP_CONNECT, "cannot create an eventfd: ", std::strerror(errno));
  for (size_t rank = 0; rank < sockets.size(); ++rank)
    peers_[rank].socket = std::move(sockets[rank]);
  if (peers_.size() > 1) thread_ = std::thread([this] { run(); });
}

Transport::~Transport() {
  cancel();
  if (thread_.joinable()) thread_.join();
  close(wakeup_);
}

std::shared_ptr<Transfer> Transport::start(Direction direction, uint32_t rank, Lane lane,
                                           std::span<char> buffer) {
  auto transfer = std::make_shared<Transfer>(Transfer{rank, lane, buffer});
  std::unique_lock lock(mutex_);
  Peer& peer = peers_[rank];
  transfer->status = peer.error;
  if (transfer->status != Transfer::Status::kPending) return transfer;
  // A small transfer often completes right here, which saves waking the thread.
  if (direction == Direction::kSend) {
    peer.sends.push_back(transfer);
    send_some(peer);
  } else {
    peer.receives[static_cast<size_t>(lane)].push_back(transfer);
    receive_some(peer);
  }
  const bool needs_thread = transfer->status == Transfer::Status::kPending || can_receive(peer);
  lock.unlock();
  if (needs_thread) eventfd_write(wakeup_, 1);
  return transfer;
}

Transfer::Status Transport::wait(const Transfer& transfer) {
  std::unique_lock lock(mutex_);
  completed_.wait(lock, [&] { return transfer.status != Transfer::Status::kPending; });
  return transfer.status;
}

void Transport::cancel() {
  const std::lock_guard lock(mutex_);
  is_cancelled_ = true;
  for (Peer& peer : peers_) fail_all(peer, Transfer::Status::kCancelled);
  eventfd_write(wakeup_, 1);
}

void Transport::run() {
  pthread_setname_np(pthread_self(), "npu-emu-data");
  std::vector<pollfd> polled(peers_.size() + 1);
  polled.back() = {wakeup_, POLLIN, 0};
  for (std::unique_lock lock(mutex_); !is_cancelled_;) {
    for (size_t rank = 0; rank < peers_.size(); ++rank) {
      const Peer& peer = peers_[rank];
      const int events = (peer.sends.empty() ? 0 : POLLOUT) | (can_receive(peer) ? POLLIN : 0);
      // poll() reports a closed connection even if no event is requested, so skip idle ones.
      polled[rank] = {events != 0 ? peer.socket.descriptor() : -1, static_cast<int16_t>(events), 0};
    }
    lock.unlock();
    poll(polled.data(), polled.size(), /*timeout=*/-1);
    if (eventfd_t count = 0; polled.back().revents != 0) eventfd_read(wakeup_, &count);
    lock.lock();
    for (size_t rank = 0; rank < peers_.size(); ++rank) {
      if (polled[rank].revents == 0) continue;
      send_some(peers_[rank]);
      receive_some(peers_[rank]);
    }
  }
}

// Whether a pending receive has a use for the next bytes on the connection.
bool Transport::can_receive(const Peer& peer) {
  if (peer.incoming_bytes < sizeof(Header))
    return std::ranges::any_of(peer.receives, [](const Queue& queue) { return !queue.empty(); });
  const uint64_t lane = be64toh(peer.incoming.lane);
  return lane < kLanes && !peer.receives[lane].empty();
}

void Transport::send_some(Peer& peer) {
  if (peer.sends.empty()) return;
  Transfer& transfer = *peer.sends.front();
  Header header{htobe64(static_cast<uint64_t>(transfer.lane)), htobe64(transfer.buffer.size())};
  const size_t header_sent = std::min(transfer.moved_bytes, sizeof(header));
  const auto rest = transfer.buffer.subspan(transfer.moved_bytes - header_sent);
  std::array parts{
      iovec{reinterpret_cast<char*>(&header) + header_sent, sizeof(header) - header_sent},
      iovec{rest.data(), rest.size()}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const size_t sent = bytes_moved(peer, sendmsg(peer.socket.descriptor(), &message, MSG_NOSIGNAL));
  if (sent == 0) return;
  transfer.moved_bytes += sent;
  if (transfer.moved_bytes == sizeof(header) + transfer.buffer.size())
    complete_first(peer.sends, Transfer::Status::kDone);
}

void Transport::receive_some(Peer& peer) {
  const auto receive_into = [&](std::span<char> buffer) {
    return bytes_moved(peer, recv(peer.socket.descriptor(), buffer.data(), buffer.size(), 0));
  };
  if (peer.incoming_bytes < sizeof(Header) && can_receive(peer)) {
    const std::span header(reinterpret_cast<char*>(&peer.incoming), sizeof(Header));
    peer.incoming_bytes += receive_into(header.subspan(peer.incoming_bytes));
  }
  if (peer.incoming_bytes < sizeof(Header)) return;
  const uint64_t lane = be64toh(peer.incoming.lane);
  if (lane >= kLanes) return fail_all(peer, Transfer::Status::kDisconnected);
  Queue& queue = peer.receives[lane];
  if (queue.empty()) return;
  Transfer& transfer = *queue.front();
  if (be64toh(peer.incoming.bytes) != transfer.buffer.size())
    return fail_all(peer, Transfer::Status::kSizeMismatch);
  const size_t received = receive_into(transfer.buffer.subspan(transfer.moved_bytes));
  if (received == 0) return;
  transfer.moved_bytes += received;
  if (transfer.moved_bytes < transfer.buffer.size()) return;
  peer.incoming_bytes = 0;
  complete_first(queue, Transfer::Status::kDone);
}

// Interprets the result of sendmsg() or recv(). If the connection has ended, this fails the peer's
// transfers, which may free them, and returns 0.
size_t Transport::bytes_moved(Peer& peer, ssize_t result) {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR))
    fail_all(peer, Transfer::Status::kDisconnected);
  return 0;
}

void Transport::complete_first(Queue& queue, Transfer::Status status) {
  queue.front()->status = status;
  queue.pop_front();
  completed_.notify_all();
}

void Transport::fail_all(Peer& peer, Transfer::Status status) {
  peer.error = status;
  while (!peer.sends.empty()) complete_first(peer.sends, status);
  for (Queue& queue : peer.receives) {
    while (!queue.empty()) complete_first(queue, status);
  }
}

}  // namespace emu::hccl
