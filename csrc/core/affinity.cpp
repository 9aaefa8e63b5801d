// Applies CPU_AFFINITY_CONF to the process's threads.
#include "csrc/core/affinity.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "csrc/cann/environment.h"
#include "csrc/core/errors.h"
#include "csrc/core/visible_devices.h"

namespace npu {
namespace {

struct Roles {
  DeviceIndex device;
  Cores main, queue, others;
};

std::atomic<const Roles*> roles = nullptr;  // never freed, since another thread may read them

bool bind(pid_t thread, const Cores& cores) {
  cpu_set_t set{};
  for (const int core : cores) CPU_SET(core, &set);
  return sched_setaffinity(thread, sizeof(set), &set) == 0;
}

// The process's affinity mask from before we bound any thread.
const Cores& allowed_cores() {
  static const Cores& cores = *[] {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof(set), &set);
    auto* found = new Cores;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &set)) found->push_back(core);
    }
    return found;
  }();
  return cores;
}

// Uses the physical id, since each process of a job may see its card as device 0.
Placement placement_of(DeviceIndex device) {
  const auto visible = visible_devices();
  if (!visible || device >= std::ssize(visible->physical_ids)) return {device, device_count()};
  return {visible->physical_ids[device], visible->installed};
}

Cores cores_of(DeviceIndex device) {
  const AffinityConfig& config = affinity_config();
  const Cores& allowed = allowed_cores();
  if (const auto chosen = config.chosen.find(device); chosen != config.chosen.end()) {
    const auto is_allowed = [&](int core) { return std::ranges::count(allowed, core) > 0; };
    if (config.force || std::ranges::all_of(chosen->second, is_allowed)) return chosen->second;
    warn(c10::str("CPU_AFFINITY_CONF gives npu:", +device, " cores that this process may not use, ",
                  "so nothing is bound. It may use ", c10::Join(",", allowed),
                  "; force:1 overrides this check."));
    return {};
  }
  if (config.near_card) {
    Cores near = share_near_card(allowed, placement_of(device), "/sys");
    if (!near.empty()) return near;
    warn(c10::str("CPU_AFFINITY_CONF: no allowed core is known to be near npu:", +device,
                  ", so it gets an equal share of all."));
  }
  return share_of_cores(allowed, placement_of(device), "/sys");
}

Roles roles_for(DeviceIndex device, const Cores& cores) {
  if (affinity_config().mode == AffinityConfig::kCoarse || cores.size() == 1)
    return {device, cores, cores, cores};
  return {
      device, {cores[0]}, {cores[1]}, {cores.begin() + (cores.size() > 2 ? 2 : 1), cores.end()}};
}

}  // namespace

const AffinityConfig& affinity_config() {
  static const auto& config =
      *new AffinityConfig(AffinityConfig::parse(environment::text("CPU_AFFINITY_CONF")));
  return config;
}

void bind_process_to_cores(DeviceIndex device) {
  const Roles* before = roles;
  if (affinity_config().mode == AffinityConfig::kOff ||
      (before != nullptr && before->device == device))
    return;
  const Cores cores = cores_of(device);
  if (cores.empty()) return;
  const Roles& now = *new Roles(roles_for(device, cores));
  roles = &now;
  // Data loaders fork, and their workers must not share the main thread's one core.
  if (before == nullptr) pthread_atfork(nullptr, nullptr, [] { bind(0, roles.load()->others); });

  std::error_code unreadable;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", unreadable)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    bind(std::stoi(task.path().filename()), name == "npu-queue" ? now.queue : now.others);
  }
  if (!bind(0, now.main)) {
    warn(c10::str("CPU_AFFINITY_CONF: cannot bind to cores ", c10::Join(",", now.main), "."));
  }
}

void bind_queue_thread_to_cores() {
  if (const Roles* now = roles) bind(0, now->queue);
}

void bind_thread_to_cores(const Cores& cores) {
  if (affinity_config().mode == AffinityConfig::kOff) return;
  allowed_cores();
  const Roles* now = roles;
  if (cores.empty() && now == nullptr) return;
  TORCH_CHECK_VALUE(bind(0, cores.empty() ? now->others : cores),
                    "The system lets this thread use none of the cores ", c10::Join(",", cores));
}

void bind_thread_to_main_cores() {
  if (affinity_config().mode == AffinityConfig::kOff) return;
  const Roles* now = roles;
  bind(0, now != nullptr ? now->main : allowed_cores());
}

}  // namespace npu
