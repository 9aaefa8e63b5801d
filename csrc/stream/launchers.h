// Tracks the threads that have launched work on a stream since it was last synchronized. See
// Note [Faults].
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace npu {

// Identifies a thread. It is destroyed when the thread exits.
struct ThreadIdentity {
  bool runs_backward_passes;  // an autograd worker, which acts for the caller of backward()
};
using ThreadRef = std::weak_ptr<const ThreadIdentity>;

const std::shared_ptr<const ThreadIdentity>& this_thread_identity();

// Each wait for the stream begins a new epoch. A thread is recorded once in each epoch.
class Launchers {
 public:
  using Epoch = uint64_t;

  // Called after each launch.
  void record_this_thread() {
    const Epoch epoch = epoch_.load();
    if (last_recorded.launchers != this || last_recorded.epoch != epoch) [[unlikely]] {
      record_this_thread(epoch);
    }
  }

  Epoch begin_wait() { return ++epoch_; }
  bool has_launch_since(Epoch epoch) const { return latest_.load() >= epoch; }
  // Forgets the launches from before that wait, whose faults have been collected.
  void end_wait(Epoch epoch);

  void append_to(std::vector<ThreadRef>& threads);

 private:
  struct LastRecord {
    const Launchers* launchers;
    Epoch epoch;
  };
  struct Entry {
    ThreadRef thread;
    Epoch epoch;
  };

  static inline thread_local constinit LastRecord last_recorded{};

  void record_this_thread(Epoch epoch);

  std::atomic<Epoch> epoch_ = 0;
  std::atomic<Epoch> latest_ = 0;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace npu
