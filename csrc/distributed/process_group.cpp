// Connects a process group, launches its operations, and shuts it down.
#include "csrc/distributed/process_group.h"

#include <c10/core/StreamGuard.h>
#include <torch/library.h>

#include <numeric>

#include "csrc/core/errors.h"
#include "csrc/distributed/accesses.h"
#include "csrc/distributed/buffers.h"
#include "csrc/distributed/work.h"
#include "csrc/distributed/workarounds.h"
#include "csrc/ops/collective/all_to_all_schema.h"
#include "csrc/stream/activity.h"
#include "csrc/stream/stopping.h"

namespace npu::hccl {
namespace {

// With a rank table, all other groups are split from the communicator of the default group.
std::mutex world_mutex;
std::weak_ptr<Communicator> world_communicator;

std::mutex names_mutex;
auto& groups_by_name = *new std::map<std::pair<std::string, DeviceIndex>, ProcessGroupHCCL*>;

at::Device common_device(const std::string& name, TensorList inputs, TensorList outputs) {
  TORCH_CHECK_VALUE(!inputs.empty() || !outputs.empty(), name, " needs a tensor.");
  const at::Device device = (inputs.empty() ? outputs : inputs)[0].device();
  for (const TensorList tensors : {inputs, outputs}) {
    for (In tensor : tensors) {
      TORCH_CHECK_VALUE(is_npu(tensor) && tensor.device() == device, name,
                        " needs all its tensors on one NPU, but has one on ", tensor.device(), ".");
      TORCH_CHECK_VALUE(tensor.layout() == at::kStrided, name, " needs dense tensors, not ",
                        tensor.layout(), " ones.");
    }
  }
  return device;
}

std::vector<Record::Operand> operands(TensorList tensors) {
  std::vector<Record::Operand> result;
  for (In tensor : tensors) result.push_back({tensor.sizes().vec(), tensor.scalar_type()});
  return result;
}

// An FNV-1a hash. Unlike std::hash, it is the same on every rank and in every build.
uint64_t stable_hash(std::string_view name) {
  uint64_t number = 0xcbf29ce484222325;
  for (const unsigned char letter : name) number = (number ^ letter) * 0x100000001b3;
  return number >> 1;
}

// `sent` and `received` give the number of rows for each rank.
Tensor all_to_all(In rows, const std::string& communicator, std::vector<int64_t> sent,
                  std::vector<int64_t> received) {
  ProcessGroupHCCL& group = ProcessGroupHCCL::named(communicator, rows.device());
  TORCH_CHECK(std::ssize(sent) == group.getSize(), "The world size is given as ", sent.size(),
              ", but the communicator '", communicator, "' has ", group.getSize(), " ranks.");
  at::DimVector sizes(rows.sizes());
  sizes.front() = std::reduce(received.begin(), received.end());
  Tensor input = rows;
  Tensor output = rows.new_empty(sizes);
  group.alltoall_base(output, input, received, sent, {})->wait();
  return output;
}

}  // namespace

ProcessGroupHCCL::ProcessGroupHCCL(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                   const Options& options)
    : Backend(rank, size),
      store_(std::move(store)),
      options_(c10::make_intrusive<Options>(options)),
      is_default_group_(options.global_ranks_in_group.empty()) {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size, "There is no rank ", rank, " among ", size, ".");
  auto& ranks = options_->global_ranks_in_group;
  if (is_default_group_) {
    ranks.resize(size);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  TORCH_CHECK_VALUE(std::ssize(ranks) == size, "global_ranks_in_group must list ", size, " ranks.");
  to_hccl(options.hccl_config);
  monitor_ = std::make_shared<Monitor>(Settings::read(), store_, rank, ranks);
  init();
}

// Unfinished work keeps its communicator alive, since waiting here could hang the process at exit.
ProcessGroupHCCL::~ProcessGroupHCCL() {
  {
    const std::lock_guard lock(names_mutex);
    std::erase_if(groups_by_name, [this](const auto& entry) { return entry.second == this; });
  }
  if (!is_alive()) return;
  warn_on_failure([this] {
    if (monitor_->error() != c10d::ErrorType::SUCCESS || !monitor_->poll())
      monitor_->close("The process group was destroyed.");
  });
}

c10::intrusive_ptr<c10d::Backend> ProcessGroupHCCL::split(
    const c10::intrusive_ptr<c10d::Store>& store, const std::vector<int>& ranks,
    const c10::intrusive_ptr<Backend::Options>& options) {
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) return nullptr;
  const auto* given = dynamic_cast<const Options*>(options.get());
  TORCH_CHECK_TYPE(given != nullptr,
                   "The options of an HCCL group must be ProcessGroupHCCL.Options.");
  Options chosen = *given;
  if (chosen.hccl_config == options_->hccl_config) chosen.hccl_config.erase("group_name");
  chosen.global_ranks_in_group.clear();
  for (const int rank : ranks) {
    check_rank(rank, "member");
    chosen.global_ranks_in_group.push_back(options_->global_ranks_in_group[rank]);
  }
  auto group =
      c10::make_intrusive<ProcessGroupHCCL>(store, own - ranks.begin(), ranks.size(), chosen);
  group->setBoundDeviceId(getBoundDeviceId());
  return group;
}

void ProcessGroupHCCL::check_rank(int64_t rank, const char* role) const {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "The ", role, " must be one of the group's ", size_,
                    " ranks, not ", rank, ".");
}

at::Device ProcessGroupHCCL::default_device() const {
  return device_.value_or(getBoundDeviceId().value_or(at::Device(kNpu, current_device())));
}

std::shared_ptr<Monitor> ProcessGroupHCCL::monitor() {
  const std::lock_guard lock(monitor_mutex_);
  return monitor_;
}

std::shared_ptr<Communicator> ProcessGroupHCCL::connect(int peer) {
  const Settings& settings = monitor()->settings;
  const auto& global_ranks = options_->global_ranks_in_group;
  const std::string& group = getGroupUid().empty() ? options_->group_name : getGroupUid();
  record_group(group, getGroupDesc(), global_ranks, static_cast<int64_t>(global_ranks[rank_]));

  Config config = options_->hccl_config;
  config.try_emplace("group_name", "group_name_" + group);
  auto& name = std::get<std::string>(config["group_name"]);
  std::vector<uint32_t> members(global_ranks.begin(), global_ranks.end());
  int rank = rank_;
  if (peer != kWholeGroup) {
    const auto [first, second] = std::minmax(rank_, peer);
    name = c10::str(name.substr(0, 100), "_", first, "_", second);
    config["hccl_buffer_size"] = settings.pair_buffer_megabytes;
    members = {members[first], members[second]};
    rank = rank_ == first ? 0 : 1;
  }
  const Communicator::Plan plan{rank, static_cast<int>(members.size()), to_hccl(config),
                                options_->is_high_priority_stream};
  if (!settings.rank_table.empty()) {
    const std::lock_guard lock(world_mutex);
    if (is_default_group_ && peer == kWholeGroup) {
      auto made = Communicator::from_rank_table(plan, settings.rank_table);
      world_communicator = made;
      return made;
    }
    const auto world = world_communicator.lock();
    TORCH_CHECK(world && world->handle() != nullptr,
                "With RANK_TABLE_FILE, the default process group must be connected first. Give "
                "init_process_group a device_id, or call barrier() after it.");
    return world->subgroup(plan, members, stable_hash(name));
  }
  return Communicator::through_store(plan, *store_, "root/" + name, options_->timeout);
}

std::shared_ptr<Communicator> ProcessGroupHCCL::communicator(at::Device device, int peer) {
  monitor()->throw_if_failed();
  const auto own = device_ ? device_ : getBoundDeviceId();
  TORCH_CHECK_VALUE(own.value_or(device) == device, "This process group works on ", *own,
                    ", and cannot take a tensor on ", device, ".");
  if (const auto known = communicators_.find(peer); known != communicators_.end())
    return known->second;
  TORCH_CHECK(!Device::get(device.index()).is_capturing(),
              "A communicator cannot be made during a capture. Run the collective once before.");
  const DeviceScope scope(device.index());
  auto made = connect(peer);
  monitor()->adopt(made);
  device_ = device;
  if (peer == kWholeGroup) {
    const std::lock_guard lock(names_mutex);
    groups_by_name[{made->name(), device.index()}] = this;
  }
  return communicators_[peer] = made;
}

void ProcessGroupHCCL::eagerConnectSingleDevice(at::Device device) {
  const std::lock_guard lock(mutex_);
  communicator(device, kWholeGroup);
}

HcclComm ProcessGroupHCCL::handle(bool connects) {
  const std::lock_guard lock(mutex_);
  if (!connects && !communicators_.contains(kWholeGroup)) return nullptr;
  return communicator(default_device(), kWholeGroup)->handle();
}

std::string ProcessGroupHCCL::communicator_name(bool connects) {
  const std::lock_guard lock(mutex_);
  if (!connects && !communicators_.contains(kWholeGroup)) return "";
  return communicator(default_device(), kWholeGroup)->name();
}

ProcessGroupHCCL& ProcessGroupHCCL::named(const std::string& name, at::Device device) {
  const std::lock_guard lock(names_mutex);
  const auto found = groups_by_name.find({name, device.index()});
  TORCH_CHECK(found != groups_by_name.end(), "There is no communicator named '", name, "' on ",
              device, ". A process group's get_hccl_comm_name() gives its name.");
  return *found->second;
}

void ProcessGroupHCCL::open_window(int64_t bytes, const std::vector<uint32_t>& peers) {
  TORCH_CHECK_VALUE(bytes > 0, "A window needs at least one byte.");
  for (const uint32_t peer : peers) check_rank(peer, "peer");
  const std::lock_guard lock(mutex_);
  const at::Device device = default_device();
  const Tensor memory = empty({bytes}, at::kChar, device.index()).zero_();
  Stream::current(device.index()).synchronize("Opening a window");
  communicator(device, kWholeGroup)->open_window(memory, peers);
}

at::Tensor ProcessGroupHCCL::window() {
  const std::lock_guard lock(mutex_);
  const auto found = communicators_.find(kWholeGroup);
  TORCH_CHECK(found != communicators_.end() && found->second->window().defined(),
              "The process group has no window. Call _window_register_and_exchange() first.");
  return found->second->window();
}

std::shared_ptr<TagCheck> ProcessGroupHCCL::publish_tags(const Call& call, Communicator& used) {
  std::shared_ptr<TagCheck> check;
  if (call.transfers == nullptr) return check;
  const bool is_captured = Stream::current(used.stream().device().index()).is_recording_graph();
  for (const auto& [sends, tensor, peer, tag] : *call.transfers) {
    TORCH_CHECK_VALUE(tag == 0 || !is_captured, "A send or recv in a graph cannot have a tag.");
    if (is_captured || tensor.numel() == 0) continue;
    const uint64_t number = ++used.transfers[{peer, sends}];
    if (tag == 0) continue;
    if (!check) check = std::make_shared<TagCheck>(store_);
    check->publish(c10::str(call.peer == kWholeGroup ? "group/" : "pair/", sends ? rank_ : peer,
                            "/", sends ? peer : rank_, "/", number),
                   sends, peer, tag);
  }
  return check;
}

auto ProcessGroupHCCL::run(const Call& call, c10::function_ref<void(const Ranks&)> body) -> Result {
  const at::Device device = common_device(call.name, call.inputs, call.outputs);
  if (call.transfers == nullptr)
    report_workarounds({call.type, call.name, call.inputs, call.outputs, size_, call.reduction});
  const std::lock_guard lock(mutex_);
  const auto used = communicator(device, call.peer);
  used->stream().wait_for_capacity();
  if (call.reduction != nullptr) used->follow_deterministic_mode();
  const bool is_transfer = c10d::isP2POp(call.type) || call.type == c10d::OpType::COALESCED;
  ++(is_transfer ? transfers_ : collectives_);
  auto record = std::make_shared<Record>(
      call.name, getGroupUid(), getGroupDesc(), collectives_, transfers_, is_transfer,
      operands(call.inputs), operands(call.outputs),
      call.timeout == c10d::kUnsetTimeout ? options_->timeout : call.timeout);
  const std::string title = "hccl:" + call.name;
  auto work = c10::make_intrusive<Work>(
      call.type, title.c_str(), rank_, monitor(),
      Operation{std::move(record), used, ++used->operations, Event(Event::Kind::kUntraced),
                used->stream().state().faults.count, publish_tags(call, *used)},
      call.inputs, call.outputs);

  used->stream().wait_for(Stream::current(device.index()));
  if (const auto hook = hooks::collective_accesses.load(std::memory_order_relaxed))
    hook(title, used->stream(), call.inputs, call.writes_outputs ? call.outputs : TensorList());
  const c10::StreamGuard on_its_stream(used->stream());
  // Hide the staging copies from autograd, autocast and Python dispatch modes.
  const c10::impl::ExcludeDispatchKeyGuard plain(c10::autograd_dispatch_keyset |
                                                 c10::autocast_dispatch_keyset | c10::python_ks);
  Activity activity(Activity::kCollective, title, used->stream());
  if (activity) {
    activity.add("Process Group Name", getGroupUid());
    activity.add("Group size", std::to_string(size_));
    activity.add("Seq", std::to_string(is_transfer ? transfers_ : collectives_));
  }
  body(call.peer == kWholeGroup ? Ranks{*used, rank_, size_}
                                : Ranks{*used, rank_ < call.peer ? 0 : 1, 2});
  activity.end();
  work->mark_end();
  return work;
}

auto ProcessGroupHCCL::transfer(Transfer transfer) -> Result {
  check_rank(transfer.peer, "peer");
  const auto type = transfer.sends ? c10d::OpType::SEND : c10d::OpType::RECV;
  report_workarounds({type, transfer.sends ? "send" : "recv", transfer.tensor, {}, size_});
  if (batch_) {
    batch_->push_back(std::move(transfer));
    return nullptr;
  }
  TORCH_CHECK_VALUE(transfer.peer != rank_,
                    "A rank can be its own peer only in batch_isend_irecv.");
  Call call{type,
            transfer.sends ? c10::str("send ", rank_, "->", transfer.peer)
                           : c10::str("recv ", rank_, "<-", transfer.peer),
            {transfer.tensor},
            {transfer.tensor}};
  const std::vector<Transfer> transfers{transfer};
  call.transfers = &transfers;
  call.writes_outputs = !transfer.sends;
  if (monitor()->settings.pair_buffer_megabytes > 0) {
    call.peer = transfer.peer;
    transfer.peer = rank_ < transfer.peer ? 1 : 0;
  }
  return run(call, [&](const Ranks& ranks) { ranks.transfer(transfer); });
}

void ProcessGroupHCCL::startCoalescing() { batch_ = std::make_unique<std::vector<Transfer>>(); }

// Collectives were launched as they came, on the same stream, so this work covers them too.
auto ProcessGroupHCCL::endCoalescing() -> Result {
  const auto batch = std::move(batch_);
  TORCH_CHECK(batch, "The process group is not coalescing.");
  Call call{c10d::OpType::COALESCED, "coalesced"};
  call.transfers = batch.get();
  for (const Transfer& transfer : *batch)
    (transfer.sends ? call.inputs : call.outputs).push_back(transfer.tensor);
  if (batch->empty()) call.inputs = {empty({0}, at::kByte, default_device().index())};
  return run(call, [&](const Ranks& ranks) { ranks.transfer_together(*batch); });
}

c10d::ErrorType ProcessGroupHCCL::getError() { return monitor()->error(); }

void ProcessGroupHCCL::waitForPendingWorks() {
  monitor()->wait_for_all("Waiting for a process group");
  monitor()->throw_if_failed();
}

void ProcessGroupHCCL::shutdown() {
  monitor()->wait_for_all("destroy_process_group()");
  monitor()->close("The process group was destroyed.");
}

void ProcessGroupHCCL::abort() { monitor()->close("The process group was aborted."); }

void ProcessGroupHCCL::reset() {
  log::write(log::kRecovery, log::kInfo, "resetting process group ", getGroupUid());
  abort();
  const std::scoped_lock lock(mutex_, monitor_mutex_);
  // The streams still hold the faults of the aborted operations.
  for (const auto& [peer, communicator] : std::exchange(communicators_, {}))
    clear_faults(communicator->stream().device());
  collectives_ = transfers_ = 0;
  monitor_ =
      std::make_shared<Monitor>(Settings::read(), store_, rank_, options_->global_ranks_in_group);
}

void stop_device(DeviceIndex index) {
  Device& device = Device::get(index);
  mark_stopped(device);
  abort_groups_on(device,
                  "The process group was aborted by stop_device(). Call restart_device() "
                  "and reinit_process_group().");
  abort_tasks(device);
}

void restart_device(DeviceIndex index) { restart(Device::get(index)); }

// For decomposed operators, which know a group only by the name of its communicator.
TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(kAllToAll.text(), torch::dispatch(c10::DispatchKey::PrivateUse1, &all_to_all));
}

}  // namespace npu::hccl
