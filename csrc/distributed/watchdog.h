// The watchdog, which detects the failures and timeouts of a process group's operations.
//
// Note [Failure]
// One thread polls every unfinished operation. The first one that fails or times out fails its
// group permanently: the cause is printed, the communicators are destroyed so that no stream stays
// blocked, and every later use of the group throws. If the program has not destroyed or rebuilt the
// group after a grace period, it is assumed to hang, and the process exits so that its launcher can
// restart it.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <deque>

#include "csrc/distributed/communicator.h"
#include "csrc/distributed/flight_recorder.h"
#include "csrc/distributed/settings.h"
#include "csrc/distributed/tags.h"
#include "csrc/stream/event.h"

namespace npu::hccl {

using Clock = std::chrono::steady_clock;

struct Operation {
  std::shared_ptr<Record> record;
  std::shared_ptr<Communicator> communicator;
  uint64_t position;  // among the communicator's operations
  // This event is hidden from the sanitizer, because the watchdog's polls do not order the
  // program's work. Work reports the waits that do.
  Event end;
  uint64_t earlier_faults;  // the stream's fault count before the launch
  std::shared_ptr<TagCheck> tags;
  Clock::time_point began = Clock::now();
};

// The state that a process group shares with its Work objects and the watchdog. It holds no
// tensors.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  Monitor(Settings settings, c10::intrusive_ptr<c10d::Store> store, int rank,
          std::vector<uint64_t> global_ranks);

  void adopt(std::shared_ptr<Communicator> communicator);
  void watch(const Operation& operation);

  // Returns whether the operation has succeeded. Fails the group if the operation has failed or
  // timed out.
  bool check(const Operation& operation, std::chrono::milliseconds limit);
  // Checks all unfinished operations. Returns false when nothing is left to poll.
  bool poll();
  // Waits until every operation has finished or the group has failed.
  void wait_for_all(std::string_view caller);
  // Destroys the communicators at once. Later uses of the group throw the reason.
  void close(const std::string& reason);

  c10d::ErrorType error();
  void throw_if_failed();

  const Settings settings;

 private:
  void fail(c10d::ErrorType kind, const Record& record, const std::string& how);
  std::string destroy_communicators();
  std::string compare_ranks() const;

  const c10::intrusive_ptr<c10d::Store> store_;
  const int rank_;
  const std::vector<uint64_t> global_ranks_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Communicator>> communicators_;
  std::deque<Operation> unfinished_;
  c10d::ErrorType error_ = c10d::ErrorType::SUCCESS;
  std::string failure_;
  std::optional<Clock::time_point> exit_at_;
  bool is_polled_ = false;
};

// Releases the GIL while it polls, and can be interrupted by Ctrl-C.
void poll_until(std::string_view caller, Device& device, c10::function_ref<bool()> is_done);

// Closes every group that uses the device.
void abort_groups_on(const Device& device, const std::string& reason);

}  // namespace npu::hccl
