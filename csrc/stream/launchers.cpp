// The list of threads with unfinished work on a stream.
#include "csrc/stream/launchers.h"

#include <c10/util/thread_name.h>

namespace npu {

const std::shared_ptr<const ThreadIdentity>& this_thread_identity() {
  thread_local const auto identity = std::make_shared<const ThreadIdentity>(
      ThreadIdentity{c10::getThreadName().starts_with("pt_autograd")});
  return identity;
}

void Launchers::record_this_thread(Epoch epoch) {
  last_recorded = {this, epoch};
  latest_ = epoch;
  const auto& self = this_thread_identity();
  if (self->runs_backward_passes) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    const auto thread = entry.thread.lock();
    return !thread || thread == self;
  });
  entries_.push_back({self, epoch});
}

void Launchers::end_wait(Epoch epoch) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.epoch < epoch; });
}

void Launchers::append_to(std::vector<ThreadRef>& threads) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) threads.push_back(entry.thread);
}

}  // namespace npu
