#include "emulator/hccl/rendezvous.h"

#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "emulator/runtime/error.h"

namespace emu::hccl {
namespace {

// Opens the root info and each greeting. The number is the protocol's version.
constexpr std::string_view kProtocol = "npu-emu-hccl-2";
constexpr uint32_t kMostRanks = 32768;

std::string greeting(const std::string& token, uint32_t rank) {
  return text(kProtocol, ' ', token, ' ', rank);
}

struct Guest {
  Socket socket;
  uint32_t rank = 0;
  std::string rest;
};

// Drops connections that do not greet with the token.
std::optional<Guest> admit(const Socket& listener, const std::string& token, Deadline deadline) {
  while (auto socket = listener.accept(deadline)) {
    std::istringstream words(socket->receive(Clock::now() + std::chrono::seconds(10)).value_or(""));
    std::string protocol;
    std::string offered;
    Guest guest{std::move(*socket)};
    if (words >> protocol >> offered >> guest.rank && protocol == kProtocol && offered == token) {
      std::getline(words, guest.rest);
      return guest;
    }
  }
  return {};
}

std::string absent(uint32_t first, uint32_t end, const auto& is_present) {
  std::vector<std::string> ranks;
  for (uint32_t rank = first; rank < end; ++rank) {
    if (!is_present(rank)) ranks.push_back(text(rank));
  }
  return name_ranks(ranks) + " did not join the communicator within HCCL_CONNECT_TIMEOUT";
}

// Gives the answer to all guests: a list of addresses after +, or a complaint after -.
std::string gather(const Socket& listener, const std::string& token, Deadline deadline,
                   std::vector<Socket>& guests) {
  std::map<uint32_t, std::string> addresses;
  std::map<std::string, uint32_t> devices;
  std::string complaint;
  for (uint32_t size = 1; guests.size() < size;) {
    auto guest = admit(listener, token, deadline);
    if (!guest && !complaint.empty()) break;
    if (!guest) return "-" + absent(0, size, [&](auto rank) { return addresses.contains(rank); });
    guests.push_back(std::move(guest->socket));
    uint32_t its_size = 0;
    std::string device;
    Address address;
    std::istringstream(guest->rest) >> its_size >> device >> address.host >> address.port;
    if (guests.size() == 1) size = std::min(its_size, kMostRanks);
    if (its_size != size) {
      return text("-rank ", guest->rank, " expects ", its_size, " ranks, and rank ",
                  addresses.empty() ? guest->rank : addresses.begin()->first, " expects ", size);
    }
    if (!addresses.emplace(guest->rank, text(address.host, ' ', address.port, ' ')).second)
      complaint = text("two processes joined as rank ", guest->rank);
    if (const auto [other, is_new] = devices.emplace(device, guest->rank); !is_new) {
      complaint = text("ranks ", std::min(other->second, guest->rank), " and ",
                       std::max(other->second, guest->rank),
                       " use the same device. Give each rank its own, as with "
                       "torch.npu.set_device(local_rank)");
    }
  }
  if (!complaint.empty()) return "-" + complaint;
  std::string answer = "+";
  for (const auto& [rank, address] : addresses) answer += address;
  return answer;
}

}  // namespace

Deadline connect_deadline() {
  return Clock::now() + std::chrono::seconds(number_in_variable("HCCL_CONNECT_TIMEOUT", 1, 120));
}

std::string new_token() {
  std::random_device random;
  return text(std::hex, random(), random(), random(), random());
}

std::string name_ranks(const std::vector<std::string>& ranks) {
  std::string names;
  for (const std::string& rank : ranks) names += (names.empty() ? "" : ", ") + rank;
  return (ranks.size() == 1 ? "rank " : "ranks ") + names;
}

Root Root::start(const Address& address, const std::string& token) {
  Socket listener = Socket::listen(address);
  Root root{listener.address(), token};
  std::thread([listener = std::move(listener), token, deadline = connect_deadline()]() mutable {
    std::vector<Socket> guests;
    const std::string answer = gather(listener, token, deadline, guests);
    listener = Socket();
    for (const Socket& guest : guests) guest.send(answer);
  }).detach();
  return root;
}

Root Root::from_info(const HcclRootInfo& info) {
  std::istringstream words(
      std::string(info.internal, strnlen(info.internal, sizeof(info.internal))));
  std::string protocol;
  Root root;
  words >> protocol >> root.token >> root.address.host >> root.address.port;
  if (!words || protocol != kProtocol)
    fail(HCCL_E_PARA, "the root info does not come from this emulator's HcclGetRootInfo");
  return root;
}

HcclRootInfo Root::info() const {
  HcclRootInfo info{};
  text(kProtocol, ' ', token, ' ', address.host, ' ', address.port)
      .copy(info.internal, sizeof(info.internal) - 1);
  return info;
}

std::vector<Address> meet(const Root& root, uint32_t rank, uint32_t size, const Address& own,
                          const std::string& device, Deadline deadline) {
  Socket socket = Socket::connect(root.address, deadline);
  socket.send(
      text(greeting(root.token, rank), ' ', size, ' ', device, ' ', own.host, ' ', own.port));
  // The root knows who is missing, so its limit must end first.
  const auto answer = socket.receive(deadline + std::chrono::seconds(20));
  if (!answer || answer->empty()) {
    fail(HCCL_E_TCP_CONNECT, "the root at ", root.address.host, ":", root.address.port,
         " has exited, or serves another job");
  }
  if (answer->front() != '+') fail(HCCL_E_TCP_CONNECT, answer->substr(1));
  std::vector<Address> addresses(size);
  std::istringstream words(answer->substr(1));
  for (Address& address : addresses) words >> address.host >> address.port;
  return addresses;
}

Connections connect_all(const Socket& listener, uint32_t rank,
                        const std::vector<Address>& addresses, const std::string& token,
                        Deadline deadline) {
  constexpr std::string_view kDataSuffix = " data";  // Ends a data connection's greeting.
  const size_t size = addresses.size();
  Connections made{std::vector<Socket>(size), std::vector<Socket>(size)};
  for (uint32_t peer = 0; peer < rank; ++peer) {
    made.control[peer] = Socket::connect(addresses[peer], deadline);
    made.control[peer].send(greeting(token, rank));
    made.data[peer] = Socket::connect(addresses[peer], deadline);
    made.data[peer].send(text(greeting(token, rank), kDataSuffix));
  }
  const auto is_present = [&](uint32_t peer) {
    return made.control[peer].descriptor() >= 0 && made.data[peer].descriptor() >= 0;
  };
  for (size_t missing = 2 * (size - rank - 1); missing > 0;) {
    auto guest = admit(listener, token, deadline);
    if (!guest) fail(HCCL_E_TCP_CONNECT, absent(rank + 1, size, is_present));
    if (guest->rank <= rank || guest->rank >= size) continue;
    Socket& slot = (guest->rest == kDataSuffix ? made.data : made.control)[guest->rank];
    if (slot.descriptor() >= 0) continue;
    slot = std::move(guest->socket);
    --missing;
  }
  return made;
}

}  // namespace emu::hccl
