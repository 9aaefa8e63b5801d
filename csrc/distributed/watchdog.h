// What becomes of a process group's operations.
//
// Note [Failure]
// One thread looks at every unfinished operation. The first that fails or times out fails its group
// for good: the cause is printed, the communicators are destroyed so that no stream stays blocked,
// and every later use of the group throws. If the program has not destroyed or rebuilt the group
// a little later, it is taken to be stuck, and the process is ended for its launcher to restart.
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
  Event end;
  uint64_t earlier_faults;  // of the communicator's stream
  std::shared_ptr<TagCheck> tags;
  Clock::time_point began = Clock::now();
};

// The part of a process group that its works and the watchdog share. It holds no tensor.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  Monitor(Settings settings, c10::intrusive_ptr<c10d::Store> store, int rank,
          std::vector<uint64_t> job_ranks);

  void adopt(std::shared_ptr<Communicator> communicator);
  void watch(const Operation& operation);

  // Whether it has ended well. Fails the group if it has failed, or has taken longer than the
  // limit.
  bool check(const Operation& operation, std::chrono::milliseconds limit);
  // For the watchdog. False when nothing is left to watch.
  bool patrol();
  // Until every operation has ended or the group has failed.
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
  const std::vector<uint64_t> job_ranks_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Communicator>> communicators_;
  std::deque<Operation> unfinished_;
  c10d::ErrorType error_ = c10d::ErrorType::SUCCESS;
  std::string failure_;
  std::optional<Clock::time_point> exit_at_;
  bool is_patrolled_ = false;
};

// Lets other Python threads run and Ctrl-C interrupt.
void poll_until(std::string_view caller, Device& device, c10::function_ref<bool()> is_done);

// Closes every group that uses the device.
void abort_groups_on(const Device& device, const std::string& reason);

}  // namespace npu::hccl
