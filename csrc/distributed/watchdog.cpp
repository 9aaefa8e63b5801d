// The watchdog's thread, and the handling of a failed group. See Note [Failure].
#include "csrc/distributed/watchdog.h"

#include <pthread.h>

#include <future>
#include <iostream>
#include <thread>

#include "csrc/core/errors.h"

namespace npu::hccl {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 100ms;
constexpr auto kGracePeriod = 10s;

struct Watchdog {
  std::mutex mutex;
  std::vector<std::shared_ptr<Monitor>> polled;
  std::vector<std::pair<const Device*, std::weak_ptr<Monitor>>> users;
  bool is_running = false;
};

Watchdog& watchdog = *new Watchdog;

void watchdog_loop() {
  pthread_setname_np(pthread_self(), "npu-watchdog");
  for (;;) {
    std::this_thread::sleep_for(kPollInterval);
    std::unique_lock lock(watchdog.mutex);
    watchdog.is_running = !watchdog.polled.empty() && is_alive();
    if (!watchdog.is_running) return;
    auto monitors = std::exchange(watchdog.polled, {});
    lock.unlock();
    std::erase_if(monitors, [](const auto& monitor) { return !monitor->poll(); });
    lock.lock();
    watchdog.polled.insert(watchdog.polled.end(), monitors.begin(), monitors.end());
  }
}

std::string progress_key(size_t rank) { return c10::str("progress/", rank); }

}  // namespace

Monitor::Monitor(Settings settings, c10::intrusive_ptr<c10d::Store> store, int rank,
                 std::vector<uint64_t> global_ranks)
    : settings(std::move(settings)),
      store_(std::move(store)),
      rank_(rank),
      global_ranks_(std::move(global_ranks)) {}

void Monitor::adopt(std::shared_ptr<Communicator> communicator) {
  const std::scoped_lock lock(watchdog.mutex, mutex_);
  std::erase_if(watchdog.users, [](const auto& user) { return user.second.expired(); });
  watchdog.users.emplace_back(&communicator->stream().device(), weak_from_this());
  communicators_.push_back(std::move(communicator));
}

void Monitor::watch(const Operation& operation) {
  if (settings.desync_debug && !operation.record->is_transfer) {
    store_->set(progress_key(rank_),
                c10::str(operation.record->name, ", collective ", operation.record->collectives));
  }
  const std::scoped_lock lock(watchdog.mutex, mutex_);
  unfinished_.push_back(operation);
  if (std::exchange(is_polled_, true)) return;
  watchdog.polled.push_back(shared_from_this());
  if (!std::exchange(watchdog.is_running, true)) std::thread(watchdog_loop).detach();
}

bool Monitor::check(const Operation& operation, std::chrono::milliseconds limit) {
  Record& record = *operation.record;
  if (record.is_complete) return true;
  bool has_ended = false;
  std::string failure;
  try {
    has_ended = operation.end.is_complete();
    // A failed task also completes its event. HCCL itself reports only broken links and mismatched
    // calls.
    failure = operation.communicator->failure();
    const Stream stream = operation.communicator->stream();
    if (failure.empty() && has_ended)
      failure = stream.device().faults().failure_of(stream.state(), operation.earlier_faults);
    if (failure.empty() && has_ended && operation.tags) failure = operation.tags->mismatch();
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
  }
  if (!failure.empty()) {
    fail(c10d::ErrorType::COMM_ERROR, record, "failed: " + failure + ".");
  } else if (!has_ended && Clock::now() - operation.began > limit) {
    fail(c10d::ErrorType::TIMEOUT, record, c10::str("timed out after ", limit.count(), " ms."));
  }
  if (!has_ended || error() != c10d::ErrorType::SUCCESS) return false;
  record.is_complete = true;
  return true;
}

bool Monitor::poll() {
  std::unique_lock lock(mutex_);
  const auto operations = unfinished_;
  lock.unlock();
  for (const Operation& operation : operations) check(operation, operation.record->timeout);
  lock.lock();
  std::erase_if(unfinished_, [&](const Operation& operation) {
    return operation.record->is_complete || !failure_.empty();
  });
  if (exit_at_ && Clock::now() > *exit_at_) {
    std::cerr << c10::str("torch_npu: rank ", global_ranks_[rank_],
                          " ends, since its process group has failed. "
                          "TORCH_HCCL_ASYNC_ERROR_HANDLING=2 would keep it running.\n");
    std::_Exit(1);
  }
  is_polled_ = !unfinished_.empty() || exit_at_;
  return is_polled_;
}

void Monitor::wait_for_all(std::string_view caller) {
  std::unique_lock lock(mutex_);
  const auto operations = unfinished_;
  const auto communicators = communicators_;
  lock.unlock();
  for (const Operation& operation : operations) {
    poll_until(caller, operation.communicator->stream().device(), [&] {
      return check(operation, operation.record->timeout) || error() != c10d::ErrorType::SUCCESS;
    });
  }
  for (const auto& communicator : communicators)
    notify_sanitizer(SanitizerEvent::kStreamSynchronized, communicator->stream().handle());
}

// The lock is held throughout, so that any thread that sees the failure gets its whole message.
void Monitor::fail(c10d::ErrorType kind, const Record& record, const std::string& how) {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) return;
  error_ = kind;
  failure_ = c10::str("On rank ", global_ranks_[rank_], ", ", record.describe(), " ", how);
  const std::string trace = write_trace_if_enabled();
  if (settings.desync_debug) failure_ += compare_ranks();
  const std::string abort_message = settings.aborts_on_failure ? destroy_communicators() : "";
  if (kind == c10d::ErrorType::TIMEOUT && !abort_message.empty())
    failure_ += " " + abort_message + ".";
  failure_ += trace;
  std::cerr << "torch_npu: " + failure_ + "\n";
  if (settings.exits_on_failure) exit_at_ = Clock::now() + kGracePeriod;
}

// The store may be on a host that is gone, and its calls cannot be interrupted.
std::string Monitor::compare_ranks() const {
  std::packaged_task ask([store = store_, ranks = global_ranks_] {
    std::map<std::string, std::string> ranks_at;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const std::string key = progress_key(rank);
      std::string& names = ranks_at[store->check({key}) ? store->get_to_str(key) : "nothing"];
      names += c10::str(names.empty() ? "" : ", ", ranks[rank]);
    }
    std::string report;
    for (const auto& [last, names] : ranks_at)
      report += c10::str(" Rank ", names, " last began ", last, ".");
    return report;
  });
  auto answer = ask.get_future();
  std::thread(std::move(ask)).detach();
  try {
    if (answer.wait_for(3s) == std::future_status::ready) return answer.get();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the same as no answer
  }
  return " The store does not answer, so the other ranks' progress is unknown.";
}

std::string Monitor::destroy_communicators() {
  std::string abort_message;
  for (const auto& communicator : std::exchange(communicators_, {})) {
    const std::string message = communicator->destroy();
    if (!message.empty()) abort_message += (abort_message.empty() ? "" : ". ") + message;
  }
  return abort_message;
}

void Monitor::close(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  exit_at_.reset();
  if (failure_.empty()) {
    failure_ = reason;
    error_ = c10d::ErrorType::COMM_ERROR;
  }
  destroy_communicators();
}

c10d::ErrorType Monitor::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Monitor::throw_if_failed() {
  const std::lock_guard lock(mutex_);
  TORCH_CHECK_WITH(DistBackendError, failure_.empty(), failure_,
                   error_code(Cause::kHccl, Module::kDistributed));
}

void poll_until(std::string_view caller, Device& device, c10::function_ref<bool()> is_done) {
  Wait(caller, Wait::kNoLimit, device).until(is_done);
}

void abort_groups_on(const Device& device, const std::string& reason) {
  std::unique_lock lock(watchdog.mutex);
  const auto users = watchdog.users;
  lock.unlock();
  for (const auto& [used, user] : users) {
    if (const auto monitor = user.lock(); monitor && used == &device) monitor->close(reason);
  }
}

}  // namespace npu::hccl
