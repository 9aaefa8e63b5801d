// The failures of a device's asynchronous work, and the threads that must hear of them.
//
// Note [Faults]
// After a kernel has failed, CANN's stream carries on. The error goes once to whoever first waits
// for that very stream; an event, or a stream that waited for it, shows nothing. CANN's other mode,
// stop-on-failure, leaves the whole context unusable. But before a failed stream resumes, CANN
// calls the process's exception callback. So every wait of the host ends by looking at this log.
//
// A fault is raised once in each thread that had unfinished work on its stream. Until one of those
// has heard of it, it is also raised once in any other thread that waits for the device, since that
// thread may be about to read the result.
#pragma once

#include <c10/util/FunctionRef.h>

#include <exception>
#include <list>
#include <string>

#include "abi/acl_runtime_types.h"
#include "csrc/stream/launchers.h"

namespace npu {

class Device;
struct StreamState;

// A stream's part of the log.
struct StreamFaults {
  Launchers launchers;
  int32_t cann_id = -1;              // unknown before CANN 8.3
  std::atomic<aclError> notice = 0;  // from the callback, until the fault is collected
  std::atomic<uint64_t> count = 0;   // of the faults that were collected
  std::string last_message;          // under the log's mutex
};

class FaultLog {
 public:
  using StreamFilter = c10::function_ref<bool(const StreamState&)>;

  explicit FaultLog(Device& device) : device_(device) {}

  // Installs CANN's exception callback.
  static void listen();

  // These need the device's context. They return false if the work has not ended.
  bool collect_if_idle(StreamState& stream);
  bool collect_from_all_streams(int32_t patience_ms);
  // A failed stream stays halted until CANN has seen the failure, which for some kinds it does only
  // within a synchronizing call. This makes one, at the price of a timeout in CANN's log.
  void wake_halted_streams();
  // Collects the faults that the callback has told of.
  void collect_noticed();

  // For a failure on the host, in work that was given to one of those streams.
  void add_current_exception(StreamFilter on);
  // For a failure that this thread cannot throw now.
  void postpone_current_exception();

  // A launch may fail before its thread is noted. It reads this first, and afterwards claims what
  // has been added since.
  uint64_t size() const { return added_.load(); }
  void claim_since(uint64_t size);

  // Throws the oldest fault that this thread must hear of.
  void throw_if_any();
  // The stream's latest fault if it has had more than that many, or nothing.
  std::string failure_of(StreamState& stream, uint64_t count);
  void clear();

 private:
  struct Fault {
    bool has_owner(const ThreadRef& thread) const;
    bool was_told(const ThreadRef& thread) const;
    bool is_settled() const;
    bool is_closed() const;

    uint64_t number;
    std::exception_ptr error;
    std::vector<const StreamState*> streams;
    std::vector<ThreadRef> owners;
    std::vector<ThreadRef> told;
  };

  static void take_notice(aclrtExceptionInfo* info);
  bool collect(StreamState& stream, int32_t patience_ms);
  bool try_collect_noticed();
  void add_cann_error(aclError status, StreamFilter on);
  void add(const std::exception_ptr& error, const std::string& message, StreamFilter on,
           const ThreadRef& owner = {});

  Device& device_;
  // Held from asking CANN until its answer is in the log, or a second thread would miss the fault.
  std::mutex collecting_;
  std::atomic<uint64_t> notices_ = 0;
  std::atomic<uint64_t> notices_collected_ = 0;
  // Notices that name none of our streams, such as one within a graph or HCCL, and the last's code.
  std::atomic<int> unplaced_ = 0;
  std::atomic<aclError> unplaced_code_ = 0;
  uint64_t placed_ = 0;  // how many of those a stream's report has explained

  std::mutex mutex_;
  std::list<Fault> faults_;
  std::atomic<uint64_t> added_ = 0;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace npu
