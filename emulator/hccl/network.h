// TCP over IPv4. Every call that waits has a deadline.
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

// Returns an environment variable without its spaces, or an empty string if it is unset.
std::string variable(const char* name);
int64_t number_in_variable(const char* name, int64_t least, int64_t otherwise);

struct Address {
  std::string host;
  uint16_t port = 0;
};

inline constexpr const char* kLoopback = "127.0.0.1";

// Returns the address on which this rank listens. That is loopback, unless a setting names an
// address or the job spans hosts.
std::string own_host(bool spans_hosts, const std::string& other_host);
// The same, but takes both arguments from the launcher's environment variables.
std::string own_host();

// A listening socket, or a connection. send() and receive() carry length-prefixed messages.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // With port 0, the system picks a free port.
  static Socket listen(const Address& address);
  // Retries until someone listens or the deadline passes.
  static Socket connect(const Address& address, Deadline deadline);
  std::optional<Socket> accept(Deadline deadline) const;

  int descriptor() const { return descriptor_; }
  Address address() const;

  // Does not report a lost connection. The receiving side does that.
  void send(std::string_view message) const;
  void stop_sending() const;
  // Returns nothing if the deadline passes or the connection ends.
  std::optional<std::string> receive(Deadline deadline);
  bool has_ended() const { return has_ended_; }

 private:
  explicit Socket(int descriptor);

  int descriptor_ = -1;
  std::string received_;
  bool has_ended_ = false;
};

}  // namespace emu::hccl
