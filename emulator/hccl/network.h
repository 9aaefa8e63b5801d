// TCP over IPv4, with a deadline on whatever waits.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace emu::hccl {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// Empty if the environment does not have it.
std::string variable(const char* name);
int64_t number_in_variable(const char* name, int64_t least, int64_t otherwise);

struct Address {
  std::string host;
  uint16_t port = 0;
};

inline constexpr const char* kLoopback = "127.0.0.1";

// Where this rank listens: on loopback, unless a setting names an address or the job spans hosts.
std::string own_host(bool spans_hosts, const std::string& other_host);
// The same, by what the launcher's variables say about the job.
std::string own_host();

// A listener, or a connection that carries whole messages.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // Port 0 is any that is free.
  static Socket listen(const Address& address);
  // Tries again while nobody listens.
  static Socket connect(const Address& address, Deadline deadline);
  std::optional<Socket> accept(Deadline deadline) const;

  int descriptor() const { return descriptor_; }
  Address address() const;

  // A lost connection is for the receiving side to report.
  void send(std::string_view message) const;
  void stop_sending() const;
  // Nothing if the deadline passes or the connection ends.
  std::optional<std::string> receive(Deadline deadline);
  bool has_ended() const { return has_ended_; }

 private:
  explicit Socket(int descriptor);

  int descriptor_ = -1;
  std::string received_;
  bool has_ended_ = false;
};

}  // namespace emu::hccl
