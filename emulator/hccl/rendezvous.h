// How ranks find each other: each sends its address to a root server, and receives the addresses of
// all.
#pragma once

#include <vector>

#include "abi/hccl_types.h"
#include "emulator/hccl/network.h"

namespace emu::hccl {

// Returns the current time plus HCCL_CONNECT_TIMEOUT.
Deadline connect_deadline();

struct Root {
  // Starts a thread that serves one communicator.
  static Root start(const Address& address, const std::string& token);
  static Root from_info(const HcclRootInfo& info);
  HcclRootInfo info() const;

  Address address;
  std::string token;  // Keeps out the ranks of other jobs.
};

std::string new_token();

// Returns the addresses of all ranks. It fails if two ranks pass the same `device`.
std::vector<Address> rendezvous(const Root& root, uint32_t rank, uint32_t size, const Address& own,
                                const std::string& device, Deadline deadline);

// Two connections to each other rank, indexed by rank. See Note [Links].
struct Connections {
  std::vector<Socket> control;
  std::vector<Socket> data;
};

// Connects to the lower ranks, and accepts the higher ranks' connections.
Connections connect_all(const Socket& listener, uint32_t rank,
                        const std::vector<Address>& addresses, const std::string& token,
                        Deadline deadline);

// Returns text such as "rank 1" or "ranks 1, 3".
std::string name_ranks(const std::vector<std::string>& ranks);

}  // namespace emu::hccl
