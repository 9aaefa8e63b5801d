// Creates, looks up and destroys communicators.
#include "emulator/hccl/communicator.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "emulator/hccl/api.h"
#include "emulator/hccl/rank_table.h"
#include "emulator/hccl/rendezvous.h"
#include "emulator/runtime/log.h"
#include "emulator/runtime/running_task.h"

extern "C" {
#define ACL_FUNCTION(library, need, result, name, ...) result name(__VA_ARGS__);
#include "abi/acl_functions.inc"
#undef ACL_FUNCTION
}

namespace emu::hccl {
namespace {

std::mutex registry_mutex;
auto& registry = *new std::map<HcclComm, std::shared_ptr<Communicator>>;

std::atomic<bool> determinism_requested = false;

// Older releases pass a shorter structure, whose first field gives its size.
HcclCommConfig read_config(const HcclCommConfig* given) {
  HcclCommConfig config;
  if (required(given, "config").magicWord != HCCL_COMM_CONFIG_MAGIC_WORD)
    fail(HCCL_E_PARA, "the config did not go through HcclCommConfigInit");
  std::memcpy(static_cast<void*>(&config), given, std::min(given->size, sizeof(config)));
  // Real HCCL trusts the version alone, and would read the missing fields from uninitialized
  // memory.
  if (config.version >= HCCL_COMM_CONFIG_VERSION && config.size < sizeof(config))
    write_log(LogLevel::kWarning, text("HcclCommConfig of ", config.size,
                                       " bytes lacks fields of its version ", config.version));
  return config;
}

int32_t current_device() {
  int32_t device = 0;
  if (::aclrtGetDevice(&device) != ACL_SUCCESS)
    fail(HCCL_E_RUNTIME, "the thread has no device: call aclrtSetDevice first");
  return device;
}

// Returns a string that identifies the physical device within the job. Several launchers on one
// machine count as several hosts. aclrtDeviceGetUuid is too new to call: see Note [Newer
// functions].
std::string identify_device(const std::string& host) {
  const int32_t device = current_device();
  return text(host, '/', variable("GROUP_RANK"), '/', npuEmuSettings()->visible_devices()[device]);
}

// `find_ranks` takes this rank's address and a deadline, and returns the addresses of all ranks.
HcclComm create(const HcclCommConfig& config, uint32_t rank, uint32_t size, const std::string& host,
                const std::string& token, const auto& find_ranks) {
  if (rank >= size) fail(HCCL_E_PARA, "there is no rank ", rank, " among ", size);
  auto made = std::make_shared<Communicator>();
  made->device = current_device();
  made->name.assign(config.hcclCommName,
                    strnlen(config.hcclCommName, sizeof(config.hcclCommName) - 1));
  if (made->name.empty()) made->name = text(std::hex, std::hash<std::string>()(token));
  if (config.hcclDeterministic != kHcclNotSet) made->deterministic = config.hcclDeterministic != 0;
  made->timeout = std::chrono::seconds(config.hcclExecTimeOut >= 0
                                           ? config.hcclExecTimeOut
                                           : number_in_variable("HCCL_EXEC_TIMEOUT", 0, 1836));
  const uint64_t megabytes =
      config.hcclBufferSize != kHcclNotSet
          ? config.hcclBufferSize
          : number_in_variable("HCCL_BUFFSIZE", 1, HCCL_COMM_DEFAULT_BUFFSIZE);
  if (megabytes == 0) fail(HCCL_E_PARA, "hcclBufferSize must be at least 1");
  if (::aclrtMalloc(&made->buffer, 2 * megabytes * kMiB, ACL_MEM_MALLOC_HUGE_FIRST) !=
      ACL_SUCCESS) {
    fail(HCCL_E_OOM, "the device has no room for the communicator's 2 x ", megabytes,
         " MiB. Free memory, or lower HCCL_BUFFSIZE");
  }
  auto free_buffer = c10::make_scope_exit([&] { ::aclrtFree(made->buffer); });
  made->buffer_bytes = megabytes * kMiB;
  made->window = std::make_shared<Window>(made->buffer, made->buffer_bytes);
  const auto answer = [window = made->window](std::string_view request) {
    return window->answer(request);
  };

  const Deadline deadline = connect_deadline();
  const Socket listener = Socket::listen({host});
  const std::vector<Address> addresses = find_ranks(listener.address(), deadline);
  const Deadline later = connect_deadline();
  made->links = Links::connect(rank, connect_all(listener, rank, addresses, token, later), host,
                               answer, later);
  free_buffer.release();
  const std::lock_guard lock(registry_mutex);
  registry[made.get()] = made;
  return made.get();
}

HcclComm create(const HcclCommConfig& config, uint32_t rank, uint32_t size, const std::string& host,
                const Root& root) {
  return create(config, rank, size, host, root.token, [&](const Address& own, Deadline deadline) {
    return rendezvous(root, rank, size, own, identify_device(host), deadline);
  });
}

}  // namespace

std::shared_ptr<Communicator> Communicator::of(HcclComm handle) {
  const std::lock_guard lock(registry_mutex);
  const auto found = registry.find(handle);
  if (found == registry.end())
    fail(HCCL_E_PTR, handle, " is no communicator, or one that was destroyed");
  return found->second;
}

bool Communicator::reduces_in_rank_order() const {
  if (npuEmuSettings()->chip.family != Family::kA2) return true;
  if (deterministic) return *deterministic;
  const std::string setting = variable("HCCL_DETERMINISTIC");
  return setting.empty() ? determinism_requested.load() : strcasecmp(setting.c_str(), "false") != 0;
}

std::shared_ptr<Communicator> Communicator::named(std::string_view name) {
  const bool in_task = npuEmuRunningStream() != nullptr;
  int32_t device = -1;
  if (!in_task) ::aclrtGetDevice(&device);
  const std::lock_guard lock(registry_mutex);
  for (const auto& [handle, communicator] : registry) {
    if (communicator->name != name) continue;
    if (in_task ? npuEmuTranslate(communicator->buffer, 1) != nullptr
                : communicator->device == device)
      return communicator;
  }
  return nullptr;
}

}  // namespace emu::hccl

namespace emu::api {

using namespace hccl;

void HcclGetRootInfo(HcclRootInfo* rootInfo) {
  auto& out = required(rootInfo, "rootInfo");
  hccl::current_device();
  out = Root::start({own_host()}, new_token()).info();
}

void HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                const HcclCommConfig* config, HcclComm* comm) {
  auto& out = required(comm, "comm");
  const Root root = Root::from_info(required(rootInfo, "rootInfo"));
  out = create(read_config(config), rank, nRanks, own_host(), root);
}

void HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                          HcclComm* comm) {
  const HcclCommConfig defaults;
  HcclCommInitRootInfoConfig(nRanks, rootInfo, rank, &defaults, comm);
}

void HcclCommInitClusterInfoConfig(const char* clusterInfo, uint32_t rank, HcclCommConfig* config,
                                   HcclComm* comm) {
  auto& out = required(comm, "comm");
  const RankTable table = RankTable::read(&required(clusterInfo, "clusterInfo"));
  const Root root{table.root, "rank-table"};
  if (rank == 0) Root::start(root.address, root.token);
  out = create(read_config(config), rank, table.size, own_host(table.spans_hosts, table.root.host),
               root);
}

void HcclCreateSubCommConfig(HcclComm* comm, uint32_t rankNum, uint32_t* rankIds,
                             uint64_t subCommId, uint32_t subCommRankId, HcclCommConfig* config,
                             HcclComm* subComm) {
  auto& out = required(subComm, "subComm");
  const auto parent = Communicator::of(required(comm, "comm"));
  Links& links = *parent->links;
  const std::span members(&required(rankIds, "rankIds"), rankNum);
  if (subCommRankId >= rankNum || members[subCommRankId] != links.rank() ||
      std::ranges::max(members) >= links.size()) {
    fail(HCCL_E_PARA, "rankIds must be ranks of comm, with the caller's at subCommRankId");
  }
  std::unique_lock lock(registry_mutex);
  const std::string token = text(subCommId, '-', parent->subcommunicators[subCommId]++);
  lock.unlock();
  const auto find_ranks = [&](const Address& own, Deadline deadline) {
    const auto key = [&](uint32_t rank) { return text("group ", token, ", rank ", rank); };
    links.set(key(links.rank()), text(own.host, ' ', own.port));
    std::vector<Address> addresses(rankNum);
    for (size_t i = 0; i < rankNum; ++i) {
      std::istringstream(links.get(key(members[i]), deadline)) >> addresses[i].host >>
          addresses[i].port;
    }
    return addresses;
  };
  out = create(read_config(config), subCommRankId, rankNum, links.host(), token, find_ranks);
}

// If the communicator has failed, or this aborts an operation, the reason becomes the thread's last
// error message.
void HcclCommDestroy(HcclComm comm) {
  if (comm == nullptr) return;
  const auto communicator = Communicator::of(comm);
  {
    const std::lock_guard lock(registry_mutex);
    if (registry.erase(comm) == 0) return;
  }
  const auto failure = communicator->links->close();
  ::aclrtFree(communicator->buffer);
  npuEmuSetLastError(ACL_SUCCESS, failure ? failure->message.c_str() : "");
}

uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_RESERVED; }

void HcclGetCommName(HcclComm comm, char* commName) {
  const std::string name = Communicator::of(comm)->name;
  std::memcpy(&required(commName, "commName"), name.c_str(), name.size() + 1);
}

// HCCL reports broken links and mismatches between ranks. A bad address or a timeout on this rank's
// own device is reported only as a fault of the stream.
void HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError) {
  const auto failure = Communicator::of(comm)->links->failure();
  required(asyncError, "asyncError") = HCCL_SUCCESS;
  if (!failure || failure->code == HCCL_E_PTR || failure->code == HCCL_E_TIMEOUT) return;
  *asyncError = failure->code;
  npuEmuSetLastError(ACL_SUCCESS, failure->message.c_str());
}

// The environment variable HCCL_DETERMINISTIC takes precedence over this call.
void HcclSetConfig(HcclConfig config, HcclConfigValue configValue) {
  if (config != HCCL_DETERMINISTIC || configValue.value < 0 || configValue.value > 2)
    fail(HCCL_E_PARA, "the only setting is HCCL_DETERMINISTIC, with 0, 1 or 2");
  if (configValue.value == 2 && npuEmuSettings()->chip.family != Family::kA2)
    fail(HCCL_E_NOT_SUPPORT, "only the A2 chips have the strict level of HCCL_DETERMINISTIC");
  determinism_requested = configValue.value != 0;
}

}  // namespace emu::api
