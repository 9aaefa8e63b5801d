// Sockets, and the choice of the address on which a rank listens.
#include "emulator/hccl/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <functional>
#include <thread>

#include "abi/hccl_types.h"
#include "abi/variable.h"
#include "emulator/runtime/error.h"

namespace emu::hccl {
namespace {

constexpr uint32_t kMaxMessageBytes = 1 << 20;

std::string host_of(const sockaddr* address) {
  std::array<char, INET_ADDRSTRLEN> host{};
  inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, host.data(),
            host.size());
  return host.data();
}

std::optional<sockaddr> resolve(const Address& address) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), text(address.port).c_str(), &wanted, &found) != 0)
    return {};
  const sockaddr result = *found->ai_addr;
  freeaddrinfo(found);
  return result;
}

sockaddr resolved(const Address& address) {
  if (const auto found = resolve(address)) return *found;
  fail(HCCL_E_TCP_CONNECT, "\"", address.host, "\" is no IPv4 address or known host");
}

bool is_loopback(const std::string& host) { return host.starts_with("127."); }

// Returns the address of a matching interface, preferring one that is not loopback.
std::string host_of_interface(const std::function<bool(std::string_view)>& is_wanted) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return "";
  std::string host;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const bool is_usable = one->ifa_addr != nullptr && one->ifa_addr->sa_family == AF_INET &&
                           (one->ifa_flags & IFF_UP) != 0;
    if (is_usable && is_wanted(one->ifa_name) && (host.empty() || is_loopback(host)))
      host = host_of(one->ifa_addr);
  }
  freeifaddrs(all);
  return host;
}

// `list` holds comma-separated prefixes. A leading ^ excludes them, and a leading = makes them
// whole names.
bool matches(std::string_view name, std::string list) {
  const bool excludes = list.starts_with('^');
  if (excludes) list.erase(0, 1);
  const bool is_exact = list.starts_with('=');
  std::istringstream items(list.substr(is_exact ? 1 : 0));
  for (std::string item; std::getline(items, item, ',');) {
    if (is_exact ? name == item : name.starts_with(item)) return !excludes;
  }
  return excludes;
}

// Connecting a datagram socket picks the route, and sends nothing.
std::string host_on_route_to(const std::string& other_host) {
  const auto target = resolve({other_host, 1});
  if (!target) return "";
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr own{};
  socklen_t length = sizeof(own);
  const bool found =
      connect(probe, &*target, sizeof(sockaddr)) == 0 && getsockname(probe, &own, &length) == 0;
  close(probe);
  return found ? host_of(&own) : "";
}

bool becomes_ready(int descriptor, int16_t event, Deadline deadline) {
  for (pollfd watched{descriptor, event, 0};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (poll(&watched, 1, std::clamp<int64_t>(left.count(), 0, 1000)) > 0) return true;
    if (Clock::now() >= deadline) return false;
  }
}

int new_descriptor() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) fail(HCCL_E_TCP_CONNECT, "cannot open a socket: ", std::strerror(errno));
  return descriptor;
}

}  // namespace

std::string variable(const char* name) {
  std::string value = npu::variable(name);
  std::erase(value, ' ');
  return value;
}

int64_t number_in_variable(const char* name, int64_t least, int64_t otherwise) {
  const std::string value = variable(name);
  if (value.empty()) return otherwise;
  int32_t number = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, number);
  if (error != std::errc() || stop != end || number < least)
    fail(HCCL_E_PARA, name, "=", value, " is not a whole number of at least ", least);
  return number;
}

std::string own_host(bool spans_hosts, const std::string& other_host) {
  if (std::string host = variable("HCCL_IF_IP"); !host.empty()) return host;
  if (const std::string list = variable("HCCL_SOCKET_IFNAME"); !list.empty()) {
    std::string host = host_of_interface([&](auto name) { return matches(name, list); });
    if (host.empty())
      fail(HCCL_E_PARA, "HCCL_SOCKET_IFNAME=", list, " matches no interface with an IPv4 address");
    return host;
  }
  if (!spans_hosts || other_host == "localhost" || is_loopback(other_host)) return kLoopback;
  // A host's own name often resolves to a loopback address, which other hosts cannot reach.
  std::string host = host_on_route_to(other_host);
  if (!host.empty() && !is_loopback(host)) return host;
  return host_of_interface([](auto name) { return !name.starts_with("docker"); });
}

std::string own_host() {
  const std::string master = variable("MASTER_ADDR");
  const int64_t local_ranks = number_in_variable("LOCAL_WORLD_SIZE", 1, 0);
  const bool spans_hosts =
      local_ranks > 0 ? number_in_variable("WORLD_SIZE", 1, 0) > local_ranks : !master.empty();
  return own_host(spans_hosts, master);
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const int on = 1;
  setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(received_, other.received_);
  std::swap(has_ended_, other.has_ended_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::listen(const Address& address) {
  const sockaddr own = resolved(address);
  Socket socket(new_descriptor());
  if (bind(socket.descriptor_, &own, sizeof(own)) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    fail(HCCL_E_TCP_CONNECT, "cannot listen on ", address.host, ":", address.port, ": ",
         std::strerror(errno));
  }
  return socket;
}

Socket Socket::connect(const Address& address, Deadline deadline) {
  for (const sockaddr target = resolved(address);;) {
    Socket socket(new_descriptor());
    int error = ::connect(socket.descriptor_, &target, sizeof(target)) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      error = ETIMEDOUT;
      socklen_t length = sizeof(error);
      if (becomes_ready(socket.descriptor_, POLLOUT, deadline))
        getsockopt(socket.descriptor_, SOL_SOCKET, SO_ERROR, &error, &length);
    }
    if (error == 0) return socket;
    if (Clock::now() >= deadline) {
      fail(HCCL_E_TCP_CONNECT, "cannot reach ", address.host, ":", address.port,
           " within HCCL_CONNECT_TIMEOUT: ", std::strerror(error),
           is_loopback(address.host) ? ". Across hosts, set HCCL_IF_IP or HCCL_SOCKET_IFNAME" : "");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

std::optional<Socket> Socket::accept(Deadline deadline) const {
  while (becomes_ready(descriptor_, POLLIN, deadline)) {
    const int accepted = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted >= 0) return Socket(accepted);
    if (Clock::now() >= deadline) break;
  }
  return {};
}

Address Socket::address() const {
  sockaddr own{};
  socklen_t length = sizeof(own);
  getsockname(descriptor_, &own, &length);
  return {host_of(&own), ntohs(reinterpret_cast<const sockaddr_in*>(&own)->sin_port)};
}

void Socket::send(std::string_view message) const {
  const uint32_t length = htonl(message.size());
  const std::string framed =
      std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(message);
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EAGAIN ||
               !becomes_ready(descriptor_, POLLOUT, Clock::now() + std::chrono::seconds(10))) {
      return stop_sending();
    }
  }
}

void Socket::stop_sending() const { shutdown(descriptor_, SHUT_WR); }

std::optional<std::string> Socket::receive(Deadline deadline) {
  while (!has_ended_) {
    if (uint32_t length = 0; received_.size() >= sizeof(length)) {
      std::memcpy(&length, received_.data(), sizeof(length));
      length = ntohl(length);
      has_ended_ = length > kMaxMessageBytes;
      if (received_.size() >= sizeof(length) + length) {
        std::string message = received_.substr(sizeof(length), length);
        received_.erase(0, sizeof(length) + length);
        return message;
      }
    }
    std::array<char, 4096> chunk;
    const ssize_t got = recv(descriptor_, chunk.data(), chunk.size(), 0);
    if (got > 0) {
      received_.append(chunk.data(), got);
    } else if (got == 0 || errno != EAGAIN) {
      has_ended_ = true;
    } else if (Clock::now() >= deadline || !becomes_ready(descriptor_, POLLIN, deadline)) {
      break;
    }
  }
  return {};
}

}  // namespace emu::hccl
