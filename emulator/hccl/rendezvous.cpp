// The rendezvous server and its clients, and the connections between ranks.
#include "emulator/hccl/rendezvous.h"

#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "emulator/runtime/error.h"

namespace emu::hccl {
namespace {

// The prefix of the root info and of each handshake. The number is the protocol's version.
constexpr std::string_view kProtocol = "npu-emu-hccl-2";
constexpr uint32_t kMaxRanks = 32768;

std::string handshake(const std::string& token, uint32_t rank) {
  return text(kProtocol, ' ', token, ' ', rank);
}

struct Client {
  Socket socket;
  uint32_t rank = 0;
  std::string rest;
};

// Accepts the next client, and drops any connection whose handshake lacks the token.
std::optional<Client> accept_client(const Socket& listener, const std::string& token,
                                    Deadline deadline) {
  while (auto socket = listener.accept(deadline)) {
    std::istringstream words(socket->receive(Clock::now() + std::chrono::seconds(10)).value_or(""));
    std::string protocol;
    std::string offered;
    Client client{std::move(*socket)};
    if (words >> protocol >> offered >> client.rank && protocol == kProtocol && offered == token) {
      std::getline(words, client.rest);
      return client;
    }
  }
  return {};
}

std::string missing_ranks_message(uint32_t first, uint32_t end, const auto& is_present) {
  std::vector<std::string> ranks;
  for (uint32_t rank = first; rank < end; ++rank) {
    if (!is_present(rank)) ranks.push_back(text(rank));
  }
  return name_ranks(ranks) + " did not join the communicator within HCCL_CONNECT_TIMEOUT";
}

// Waits for all ranks, and returns the reply to send them: "+" and their addresses, or "-" and an
// error message.
std::string gather(const Socket& listener, const std::string& token, Deadline deadline,
                   std::vector<Socket>& clients) {
  std::map<uint32_t, std::string> addresses;
  std::map<std::string, uint32_t> devices;
  std::string error;
  for (uint32_t size = 1; clients.size() < size;) {
    auto client = accept_client(listener, token, deadline);
    if (!client && !error.empty()) break;
    if (!client)
      return "-" +
             missing_ranks_message(0, size, [&](auto rank) { return addresses.contains(rank); });
    clients.push_back(std::move(client->socket));
    uint32_t its_size = 0;
    std::string device;
    Address address;
    std::istringstream(client->rest) >> its_size >> device >> address.host >> address.port;
    if (clients.size() == 1) size = std::min(its_size, kMaxRanks);
    if (its_size != size) {
      return text("-rank ", client->rank, " expects ", its_size, " ranks, and rank ",
                  addresses.empty() ? client->rank : addresses.begin()->first, " expects ", size);
    }
    if (!addresses.emplace(client->rank, text(address.host, ' ', address.port, ' ')).second)
      error = text("two processes joined as rank ", client->rank);
    if (const auto [other, is_new] = devices.emplace(device, client->rank); !is_new) {
      error = text("ranks ", std::min(other->second, client->rank), " and ",
                   std::max(other->second, client->rank),
                   " use the same device. Give each rank its own, as with "
                   "torch.npu.set_device(local_rank)");
    }
  }
  if (!error.empty()) return "-" + error;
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
    std::vector<Socket> clients;
    const std::string answer = gather(listener, token, deadline, clients);
    listener = Socket();
    for (const Socket& client : clients) client.send(answer);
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

std::vector<Address> rendezvous(const Root& root, uint32_t rank, uint32_t size, const Address& own,
                                const std::string& device, Deadline deadline) {
  Socket socket = Socket::connect(root.address, deadline);
  socket.send(
      text(handshake(root.token, rank), ' ', size, ' ', device, ' ', own.host, ' ', own.port));
  // Only the root knows which ranks are missing, so let it time out first.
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
    made.control[peer].send(handshake(token, rank));
    made.data[peer] = Socket::connect(addresses[peer], deadline);
    made.data[peer].send(text(handshake(token, rank), kDataSuffix));
  }
  const auto is_present = [&](uint32_t peer) {
    return made.control[peer].descriptor() >= 0 && made.data[peer].descriptor() >= 0;
  };
  for (size_t missing = 2 * (size - rank - 1); missing > 0;) {
    auto client = accept_client(listener, token, deadline);
    if (!client) fail(HCCL_E_TCP_CONNECT, missing_ranks_message(rank + 1, size, is_present));
    if (client->rank <= rank || client->rank >= size) continue;
    Socket& slot = (client->rest == kDataSuffix ? made.data : made.control)[client->rank];
    if (slot.descriptor() >= 0) continue;
    slot = std::move(client->socket);
    --missing;
  }
  return made;
}

}  // namespace emu::hccl
