// Creates communicators from a store or a rank table, and submits their calls.
#include "csrc/distributed/communicator.h"

#include <ATen/Context.h>

#include <cstring>

#include "csrc/cann/environment.h"
#include "csrc/core/errors.h"

namespace npu::hccl {
namespace {

void check(HcclResult result, const char* function) {
  TORCH_CHECK_WITH(DistBackendError, result == HCCL_SUCCESS, function,
                   " failed: ", take_cann_message(), " (HCCL error ", result, ").",
                   error_code(Cause::kHccl, Module::kDistributed));
}

template <class... Parameters>
void call_hccl(const cann::Function<HcclResult(Parameters...)>& function,
               std::type_identity_t<Parameters>... arguments) {
  check(needed(function)(arguments...), function.name);
}

// HCCL requires a device's communicators to be created one at a time. `create` fills in the handle.
std::shared_ptr<Communicator> make(const Communicator::Plan& plan, const auto& create) {
  static std::array<std::mutex, kMaxDevices> creating;
  Device& device = Device::get(-1);
  const auto pool = plan.is_high_priority ? Device::Pool::kHighPriority : Device::Pool::kOrdinary;
  const Stream stream(device.stream(device.next_pool_stream(pool)));
  const std::lock_guard lock(creating.at(device.index()));
  device.bind();
  HcclComm handle = nullptr;
  create(&handle);
  return std::make_shared<Communicator>(handle, stream);
}

// Each rank has a key of its own, which it deletes, since a later group may get the same name.
HcclRootInfo share_root_info(const Communicator::Plan& plan, c10d::Store& store,
                             const std::string& key, std::chrono::milliseconds timeout) {
  HcclRootInfo root{};
  if (plan.rank == 0) {
    call_hccl(cann::HcclGetRootInfo, &root);
    const std::vector<uint8_t> bytes(std::begin(root.internal), std::end(root.internal));
    for (int rank = 1; rank < plan.size; ++rank) store.set(c10::str(key, "/", rank), bytes);
    return root;
  }
  const std::string own = c10::str(key, "/", plan.rank);
  try {
    store.wait({own}, timeout);
  } catch (const c10::Error& error) {
    TORCH_CHECK_WITH(DistBackendError, false, "Rank 0 of the communicator ",
                     plan.config.hcclCommName, " did not begin its first operation while rank ",
                     plan.rank, " waited for it: ", error.what_without_backtrace());
  }
  const std::vector<uint8_t> bytes = store.get(own);
  TORCH_CHECK(bytes.size() == sizeof(root), "The store's key ", own, " is not HCCL's root info.");
  std::memcpy(&root, bytes.data(), sizeof(root));
  store.deleteKey(own);
  return root;
}

}  // namespace

std::shared_ptr<Communicator> Communicator::through_store(const Plan& plan, c10d::Store& store,
                                                          const std::string& key,
                                                          std::chrono::milliseconds timeout) {
  return make(plan, [&](HcclComm* handle) {
    const HcclRootInfo root = share_root_info(plan, store, key, timeout);
    call_hccl(cann::HcclCommInitRootInfoConfig, plan.size, &root, plan.rank, &plan.config, handle);
  });
}

std::shared_ptr<Communicator> Communicator::from_rank_table(const Plan& plan,
                                                            const std::string& path) {
  return make(plan, [&](HcclComm* handle) {
    HcclCommConfig config = plan.config;
    call_hccl(cann::HcclCommInitClusterInfoConfig, path.c_str(), plan.rank, &config, handle);
  });
}

std::shared_ptr<Communicator> Communicator::subgroup(const Plan& plan,
                                                     std::vector<uint32_t> members, uint64_t id) {
  return make(plan, [&](HcclComm* handle) {
    HcclCommConfig config = plan.config;
    HcclComm parent = handle_;
    call_hccl(cann::HcclCreateSubCommConfig, &parent, members.size(), members.data(), id, plan.rank,
              &config, handle);
  });
}

std::string Communicator::name() {
  const std::lock_guard lock(mutex_);
  std::array<char, sizeof(HcclCommConfig::hcclCommName) + 1> text{};
  call_hccl(cann::HcclGetCommName, handle_, text.data());
  return text.data();
}

void Communicator::open_window(const at::Tensor& memory, std::vector<uint32_t> peers) {
  const std::lock_guard lock(mutex_);
  TORCH_CHECK(!window_.defined(), "The process group already has a window.");
  stream_.device().bind();
  call_hccl(cann::HcclCommRegister, handle_, memory.data_ptr(), memory.nbytes(), &window_handle_,
            0);
  window_ = memory;
  call_hccl(cann::HcclCommExchangeMem, handle_, window_handle_, peers.data(), peers.size());
}

void Communicator::submit(const char* name, std::function<HcclResult(HcclComm, aclrtStream)> call) {
  // The queue takes only trivially copyable tasks.
  auto* job = new std::function([self = shared_from_this(), name, call = std::move(call)] {
    const std::lock_guard lock(self->mutex_);
    TORCH_CHECK_WITH(DistBackendError, self->handle_ != nullptr, name,
                     " cannot run: its process group was aborted.");
    check(call(self->handle_, self->stream_.handle()), name);
  });
  {
    const LaunchScope launching(stream_);
    stream_.submit([job] { (*std::unique_ptr<std::function<void()>>(job))(); });
  }
  stream_.synchronize_if_blocking();
}

void Communicator::follow_deterministic_mode() {
  // The switch is for all the communicators of the calling thread's device.
  static std::array<std::atomic<bool>, kMaxDevices> is_on{};
  const bool wanted = at::globalContext().deterministicAlgorithms();
  if (wanted && strcasecmp(environment::text("HCCL_DETERMINISTIC").c_str(), "false") == 0)
    at::globalContext().alertNotDeterministic("A reduction under HCCL_DETERMINISTIC=false");
  if (is_on.at(stream_.device().index()).exchange(wanted) == wanted) return;
  submit(needed(cann::HcclSetConfig).name, [wanted](HcclComm /*handle*/, aclrtStream /*stream*/) {
    return cann::HcclSetConfig(HCCL_DETERMINISTIC, {wanted ? 1 : 0});
  });
}

std::string Communicator::failure() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || handle_ == nullptr) return "";
  stream_.device().bind();
  HcclResult result = HCCL_SUCCESS;
  if (cann::HcclGetCommAsyncError(handle_, &result) != HCCL_SUCCESS || result == HCCL_SUCCESS)
    return "";
  return c10::str(take_cann_message(), " (HCCL error ", result, ")");
}

std::string Communicator::destroy() {
  // A call that is stuck in HCCL keeps the communicator, which is then never destroyed.
  const std::unique_lock lock(mutex_, std::chrono::seconds(5));
  HcclComm handle = handle_.exchange(nullptr);
  if (!lock || handle == nullptr || !is_alive()) return "";
  stream_.device().bind();
  if (window_.defined()) cann::HcclCommDeregister(handle, window_handle_);
  cann::HcclCommDestroy(handle);
  const char* message = cann::aclGetRecentErrMsg();
  return message != nullptr ? message : "";
}

}  // namespace npu::hccl
