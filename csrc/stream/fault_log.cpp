// Collects faults from CANN, and raises each one in the right threads. See Note [Faults].
#include "csrc/stream/fault_log.h"

#include <algorithm>
#include <thread>

#include "csrc/core/errors.h"
#include "csrc/stream/fault_sites.h"
#include "csrc/stream/stream.h"

namespace npu {
namespace {

using namespace std::chrono_literals;

// Synchronizing an idle stream returns at once. The timeout is for work that another thread adds
// meanwhile.
constexpr int32_t kSyncTimeoutMs = 500;

// A fault that all its owners have raised is kept for a while, since a thread that was preempted
// during its launch may still claim it.
constexpr size_t kClosedFaultsKept = 64;

bool contains(const std::vector<ThreadRef>& threads, const ThreadRef& wanted) {
  return std::ranges::any_of(threads, [&](const ThreadRef& thread) {
    return !thread.owner_before(wanted) && !wanted.owner_before(thread);
  });
}

// Another library may have destroyed its stream, and a capturing stream cannot be queried.
bool can_be_queried(StreamState& stream) {
  return stream.id < Device::kFirstExternal && !Stream(stream).is_recording_graph();
}

// Python exceptions keep their frames alive, so only torch's errors may stay in the log.
bool is_torch_error(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const c10::Error&) {
    return true;
  } catch (...) {
    return false;
  }
}

// A Python exception can be restored only once, so later threads get only its text.
[[noreturn]] void throw_again(const std::exception_ptr& error) {
  if (is_torch_error(error)) std::rethrow_exception(error);
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& other) {
    TORCH_CHECK(false, other.what());
  }
}

}  // namespace

bool FaultLog::Fault::has_owner(const ThreadRef& thread) const { return contains(owners, thread); }

bool FaultLog::Fault::was_raised_in(const ThreadRef& thread) const {
  return contains(raised_in, thread);
}

bool FaultLog::Fault::is_settled() const {
  return is_closed() ||
         std::ranges::any_of(owners, [&](const auto& one) { return was_raised_in(one); });
}

bool FaultLog::Fault::is_closed() const {
  return !raised_in.empty() && std::ranges::all_of(owners, [&](const ThreadRef& owner) {
    return owner.expired() || was_raised_in(owner);
  });
}

void FaultLog::install_callback() { call(cann::aclrtSetExceptionInfoCallback, on_exception); }

// CANN calls this, on any thread.
void FaultLog::on_exception(aclrtExceptionInfo* info) {
  record_fault_site(info);
  Device* device =
      Device::if_open(static_cast<DeviceIndex>(cann::aclrtGetDeviceIdFromExceptionInfo(info)));
  if (device == nullptr) return;
  const auto& get_code = cann::aclrtGetErrorCodeFromExceptionInfo;
  const auto code = get_code ? static_cast<aclError>(get_code(info)) : ACL_SUCCESS;
  const auto id = static_cast<int32_t>(cann::aclrtGetStreamIdFromExceptionInfo(info));
  FaultLog& log = device->faults();
  std::atomic<aclError>* signaled_code = &log.unattributed_code_;
  device->for_each_stream([&](StreamState& stream) {
    if (stream.faults.cann_id == id && id >= 0) signaled_code = &stream.faults.signaled_code;
  });
  *signaled_code = code != ACL_SUCCESS ? code : ACL_ERROR_RT_INTERNAL_ERROR;
  if (signaled_code == &log.unattributed_code_) ++log.unattributed_;
  ++log.signals_;
}

// The caller holds collecting_.
bool FaultLog::collect(StreamState& stream, int32_t timeout_ms) {
  const aclError signaled = stream.faults.signaled_code.exchange(0);
  const auto& limited = cann::aclrtSynchronizeStreamWithTimeout;
  const aclError status =
      limited ? limited(stream.handle, timeout_ms) : cann::aclrtSynchronizeStream(stream.handle);
  if (status == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
    clear_cann_error();
    if (signaled != 0) stream.faults.signaled_code = signaled;
    return false;
  }
  if (status == ACL_SUCCESS) return true;
  add_cann_error(status, [&](const StreamState& one) { return &one == &stream; });
  if (signaled == 0 && stream.faults.signaled_code == 0 && unattributed_ > 0) {
    --unattributed_;
    ++attributed_;
  }
  return true;
}

bool FaultLog::collect_if_idle(StreamState& stream) {
  if (!Stream(stream).is_done_in_cann()) return false;
  const std::lock_guard lock(collecting_);
  return collect(stream, kSyncTimeoutMs);
}

bool FaultLog::collect_from_all_streams(int32_t timeout_ms) {
  const std::lock_guard lock(collecting_);
  const auto& limited = cann::aclrtSynchronizeDeviceWithTimeout;
  const aclError status = limited ? limited(timeout_ms) : cann::aclrtSynchronizeDevice();
  if (status == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
    clear_cann_error();
    return false;
  }
  if (status == ACL_SUCCESS) return true;
  add_cann_error(status, [this](const StreamState& stream) {
    return stream.faults.signaled_code != 0 || stream.id >= Device::kFirstExternal ||
           unattributed_ > 0;
  });
  return true;
}

void FaultLog::wake_halted_streams() {
  if (!cann::aclrtSynchronizeStreamWithTimeout) return;
  device_.bind();
  const std::lock_guard lock(collecting_);
  device_.for_each_stream([&](StreamState& stream) {
    if (can_be_queried(stream)) collect(stream, /*timeout_ms=*/1);
  });
}

// Returns false while a stream that may hold one of the faults is still busy.
bool FaultLog::try_collect_signaled() {
  const int unattributed = unattributed_;
  const uint64_t attributed = attributed_;
  bool all_attributed = true;
  bool all_idle = true;
  device_.for_each_stream([&](StreamState& stream) {
    const bool is_signaled = stream.faults.signaled_code != 0;
    if (!is_signaled && (unattributed == 0 || !can_be_queried(stream))) return;
    if (!Stream(stream).is_recording_graph() && Stream(stream).is_done_in_cann() &&
        collect(stream, kSyncTimeoutMs))
      return;
    (is_signaled ? all_attributed : all_idle) = false;
  });
  // The remaining callbacks were reported together with these faults, or came from other libraries'
  // work.
  if (all_attributed && all_idle)
    unattributed_ -= std::max(unattributed - static_cast<int>(attributed_ - attributed), 0);
  return all_attributed && unattributed_ == 0;
}

void FaultLog::collect_signaled() {
  if (signals_collected_ == signals_) [[likely]] {
    return;
  }
  device_.bind();
  const std::lock_guard lock(collecting_);
  const uint64_t signals = signals_;
  // CANN reports the cause only once the stream is idle, which may never happen.
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (!try_collect_signaled()) {
    std::this_thread::sleep_for(1ms);
    if (std::chrono::steady_clock::now() < deadline) continue;
    const aclError unattributed = unattributed_.exchange(0) > 0 ? unattributed_code_.load() : 0;
    device_.for_each_stream([&](StreamState& stream) {
      aclError code = stream.faults.signaled_code.exchange(0);
      if (code == 0 && can_be_queried(stream) && !Stream(stream).is_done_in_cann())
        code = unattributed;
      if (code == 0) return;
      const std::string message = c10::str("An operator failed on the NPU (CANN error ", code,
                                           "). Its stream is still busy, and a "
                                           "wait for that stream will give the cause.",
                                           error_code(Cause::kAcl));
      add(std::make_exception_ptr(
              c10::AcceleratorError({"collect_signaled", __FILE__, __LINE__}, code, message)),
          message, [&](const StreamState& one) { return &one == &stream; });
    });
    break;
  }
  signals_collected_ = signals;
}

void FaultLog::add_cann_error(aclError status, StreamFilter on) {
  try {
    throw_cann_error(status, "The NPU's work");
  } catch (const c10::Error&) {
    add_current_exception(on);
  }
}

void FaultLog::add_current_exception(StreamFilter on) {
  try {
    throw;
  } catch (const c10::Error& error) {
    add(std::current_exception(), error.what_without_backtrace(), on);
  } catch (...) {
    add(std::current_exception(), "a function failed on the host", on);
  }
}

void FaultLog::postpone_current_exception() {
  add(
      std::current_exception(), "", [](const StreamState&) { return false; },
      this_thread_identity());
}

void FaultLog::add(const std::exception_ptr& error, const std::string& message, StreamFilter on,
                   const ThreadRef& owner) {
  const std::lock_guard lock(mutex_);
  Fault fault{++added_, error};
  if (!owner.expired()) fault.owners.push_back(owner);
  device_.for_each_stream([&](StreamState& stream) {
    if (!on(stream)) return;
    fault.streams.push_back(&stream);
    stream.faults.launchers.append_to(fault.owners);
    stream.faults.last_message = message;
    ++stream.faults.count;
  });
  is_empty_ = false;
  // Like CANN, keep only the first of several in a row, since it often causes the others.
  if (faults_.empty() || !faults_.back().raised_in.empty() ||
      faults_.back().streams != fault.streams)
    return faults_.push_back(std::move(fault));
  Fault& first = faults_.back();
  first.number = fault.number;
  for (const ThreadRef& thread : fault.owners) {
    if (!first.has_owner(thread)) first.owners.push_back(thread);
  }
}

void FaultLog::claim_since(uint64_t size) {
  const auto& self = this_thread_identity();
  if (self->runs_backward_passes) return;
  const std::lock_guard lock(mutex_);
  for (Fault& fault : faults_) {
    if (fault.number <= size || fault.has_owner(self)) continue;
    fault.owners.push_back(self);
    is_empty_ = false;
  }
}

void FaultLog::throw_if_any() {
  collect_signaled();
  if (is_empty_) [[likely]] {
    return;
  }
  std::list<Fault> closed;  // destroyed unlocked, since Python exceptions take the GIL
  std::unique_lock lock(mutex_);
  const auto& self = this_thread_identity();
  for (auto fault = faults_.begin(); fault != faults_.end(); ++fault) {
    if (fault->is_closed()) continue;
    // An error in a backward pass reaches the thread that started the pass.
    const bool acts_for_owner = self->runs_backward_passes && fault->owners.size() == 1;
    const ThreadRef thread = acts_for_owner ? fault->owners.front() : self;
    if (fault->was_raised_in(thread) || (!fault->has_owner(thread) && fault->is_settled()))
      continue;
    const std::exception_ptr error = fault->error;
    const bool is_first = fault->raised_in.empty();
    fault->raised_in.push_back(thread);
    if (fault->is_closed() && !is_torch_error(error)) closed.splice(closed.end(), faults_, fault);
    if (faults_.size() > kClosedFaultsKept) {
      const auto oldest = std::ranges::find_if(faults_, &Fault::is_closed);
      if (oldest != faults_.end()) closed.splice(closed.end(), faults_, oldest);
    }
    is_empty_ = std::ranges::all_of(faults_, &Fault::is_closed);
    lock.unlock();
    if (is_first) std::rethrow_exception(error);
    throw_again(error);
  }
}

std::string FaultLog::failure_of(StreamState& stream, uint64_t count) {
  collect_signaled();
  const std::lock_guard lock(mutex_);
  return stream.faults.count > count ? stream.faults.last_message : "";
}

void FaultLog::clear() {
  collect_signaled();
  std::list<Fault> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(faults_);
  is_empty_ = true;
}

}  // namespace npu
