// Keeps each stream's recent launches by task id, to look up the one that failed.
#include "csrc/stream/fault_sites.h"

#include <deque>
#include <map>

#include "csrc/cann/exception_message.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/stream/fault_files.h"

namespace npu {
namespace {

// A card's task ids have 16 bits, and an operator may be many tasks.
using TaskId = uint16_t;
constexpr TaskId kMaxTasksPerOperator = 1024;
constexpr size_t kRemembered = 8192;  // more than a stream holds

using Place = std::pair<uint32_t, uint32_t>;  // a device, and CANN's id of a stream

struct LaunchRecord {
  TaskId last_task;
  const char* name;
  std::string site;
};

struct LaunchHistory {
  std::mutex mutex;
  std::map<Place, std::deque<LaunchRecord>> launches;
  std::optional<std::pair<Place, TaskId>> fault;
};

LaunchHistory& launch_history = *new LaunchHistory;
thread_local std::string launch_site;

// Describes the first fault since the last call. Returns an empty string if its site is unknown.
std::string take_fault_site() {
  const std::lock_guard lock(launch_history.mutex);
  const auto fault = std::exchange(launch_history.fault, std::nullopt);
  if (!fault) return "";
  const LaunchRecord* nearest = nullptr;
  TaskId least = kMaxTasksPerOperator;
  for (const LaunchRecord& launch : launch_history.launches[fault->first]) {
    const TaskId distance = launch.last_task - fault->second;
    if (distance <= least) std::tie(nearest, least) = std::pair(&launch, distance);
  }
  if (nearest == nullptr || nearest->site.empty()) return "";
  return c10::str(nearest->name, " was queued by ", nearest->site, ".");
}

}  // namespace

void record_fault_site(const aclrtExceptionInfo* info) {
  if (!is_observed_by(Observer::kFaultSites)) return;
  log_fault(cann::aclrtGetDeviceIdFromExceptionInfo(info),
            cann::aclrtGetStreamIdFromExceptionInfo(info), cann::exception_message(info));
  const std::lock_guard lock(launch_history.mutex);
  if (launch_history.fault) return;
  launch_history.fault = {{cann::aclrtGetDeviceIdFromExceptionInfo(info),
                           cann::aclrtGetStreamIdFromExceptionInfo(info)},
                          static_cast<TaskId>(cann::aclrtGetTaskIdFromExceptionInfo(info))};
}

void track_launches() {
  initialize();
  needed(cann::aclrtGetThreadLastTaskId);
  needed(cann::aclrtStreamGetId);
  hooks::fault_site = take_fault_site;
  set_observer(Observer::kFaultSites, true);
}

void set_launch_site(std::string site) { launch_site = std::move(site); }

void record_launch(Stream stream, const char* name) {
  if (stream.is_recording_graph()) return;
  // Only the thread that called CANN can query the task's id.
  stream.submit([stream, made = new LaunchRecord{0, name, launch_site}] {
    const std::unique_ptr<LaunchRecord> launch(made);
    uint32_t task = 0;
    int32_t stream_id = 0;
    call(cann::aclrtGetThreadLastTaskId, &task);
    call(cann::aclrtStreamGetId, stream.handle(), &stream_id);
    launch->last_task = task;
    const std::lock_guard lock(launch_history.mutex);
    auto& launches = launch_history.launches[{stream.device().index(), stream_id}];
    if (launches.size() == kRemembered) launches.pop_front();
    launches.push_back(std::move(*launch));
  });
  await_logged_launch(stream, name, launch_site);
}

}  // namespace npu
