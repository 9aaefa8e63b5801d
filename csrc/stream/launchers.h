// Which threads have work on a stream that no wait has yet seen to its end. See Note [Faults].
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace npu {

// Stands for a thread, and expires when the thread ends.
struct ThreadIdentity {
  bool runs_backward_passes;  // one of autograd's, which works for whoever called backward()
};
using ThreadRef = std::weak_ptr<const ThreadIdentity>;

const std::shared_ptr<const ThreadIdentity>& this_thread_identity();

// Each wait for the stream begins a new epoch. A thread is noted once in each epoch.
class Launchers {
 public:
  using Epoch = uint64_t;

  // After a launch.
  void note_this_thread() {
    const Epoch epoch = epoch_.load();
    if (last_noted.launchers != this || last_noted.epoch != epoch) [[unlikely]] {
      note_this_thread(epoch);
    }
  }

  Epoch begin_wait() { return ++epoch_; }
  bool has_launch_since(Epoch epoch) const { return latest_.load() >= epoch; }
  // Forgets the launches from before that wait, whose faults have been collected.
  void end_wait(Epoch epoch);

  void append_to(std::vector<ThreadRef>& threads);

 private:
  struct Noted {
    const Launchers* launchers;
    Epoch epoch;
  };
  struct Entry {
    ThreadRef thread;
    Epoch epoch;
  };

  static inline thread_local constinit Noted last_noted{};

  void note_this_thread(Epoch epoch);

  std::atomic<Epoch> epoch_ = 0;
  std::atomic<Epoch> latest_ = 0;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace npu
