// The failures of a device's asynchronous work, and the threads in which they must be raised.
//
// Note [Faults]
// After a kernel has failed, CANN's stream keeps running. The error is returned once, to the first
// caller that synchronizes that very stream. An event, or a stream that waited for it, reports
// nothing. CANN's other mode, stop-on-failure, leaves the whole context unusable. But before a
// failed stream resumes, CANN calls the process's exception callback. So every wait on the host
// ends by checking this log.
//
// A fault is raised once in each thread that had unfinished work on its stream. Those threads are
// its owners. Until it has been raised in an owner, it is also raised once in any other thread that
// waits for the device, since that thread may be about to read the output.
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
  int32_t cann_id = -1;                     // unknown before CANN 8.3
  std::atomic<aclError> signaled_code = 0;  // from the callback, until collected
  std::atomic<uint64_t> count = 0;          // the number of faults collected so far
  std::string last_message;                 // guarded by the log's mutex
};

class FaultLog {
 public:
  using StreamFilter = c10::function_ref<bool(const StreamState&)>;

  explicit FaultLog(Device& device) : device_(device) {}

  // Installs CANN's exception callback.
  static void install_callback();

  // These move faults from CANN to the log. They need the device's context to be bound, and return
  // false if the work has not finished.
  bool collect_if_idle(StreamState& stream);
  bool collect_from_all_streams(int32_t timeout_ms);
  // A failed stream stays halted until CANN has seen the failure, which for some kinds happens only
  // inside a synchronizing call. This makes such a call, at the cost of a timeout in CANN's log.
  void wake_halted_streams();
  // Collects the faults that the exception callback has signaled.
  void collect_signaled();

  // Adds a host-side failure of work that was submitted to one of the selected streams.
  void add_current_exception(StreamFilter on);
  // Keeps an exception that this thread cannot throw now, for a later wait to throw.
  void postpone_current_exception();

  // A kernel may fail before its thread is recorded as a launcher. So a launch reads size() first,
  // and afterwards claims the faults that were added since.
  uint64_t size() const { return added_.load(); }
  void claim_since(uint64_t size);

  // Throws the oldest fault that must still be raised in this thread.
  void throw_if_any();
  // Returns the message of the stream's latest fault if it has had more than `count`, else "".
  std::string failure_of(StreamState& stream, uint64_t count);
  void clear();

 private:
  struct Fault {
    bool has_owner(const ThreadRef& thread) const;
    bool was_raised_in(const ThreadRef& thread) const;
    bool is_settled() const;
    bool is_closed() const;

    uint64_t number;
    std::exception_ptr error;
    std::vector<const StreamState*> streams;
    std::vector<ThreadRef> owners;
    std::vector<ThreadRef> raised_in;
  };

  static void on_exception(aclrtExceptionInfo* info);
  bool collect(StreamState& stream, int32_t timeout_ms);
  bool try_collect_signaled();
  void add_cann_error(aclError status, StreamFilter on);
  void add(const std::exception_ptr& error, const std::string& message, StreamFilter on,
           const ThreadRef& owner = {});

  Device& device_;
  // Held from the query of CANN until the result is in the log. Otherwise a second thread could
  // miss the fault.
  std::mutex collecting_;
  std::atomic<uint64_t> signals_ = 0;
  std::atomic<uint64_t> signals_collected_ = 0;
  // The number of callbacks that named none of our streams, as for a fault inside a graph or HCCL,
  // and the error code of the last one.
  std::atomic<int> unattributed_ = 0;
  std::atomic<aclError> unattributed_code_ = 0;
  uint64_t attributed_ = 0;  // how many of those a stream has since reported

  std::mutex mutex_;
  std::list<Fault> faults_;
  std::atomic<uint64_t> added_ = 0;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace npu
