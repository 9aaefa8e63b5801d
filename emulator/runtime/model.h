#pragma once

#include <memory>
#include <mutex>
#include <ostream>
#include <vector>

#include "emulator/runtime/stream.h"

namespace emu {

// Takes the task over.
inline std::shared_ptr<Task> shared(Task* task) {
  return {task, [](Task* owned) { owned->release(); }};
}

// The tasks of a graph: a lane for each stream that took part in its capture.
class Model {
 public:
  // How many steps of each lane come before some point.
  using Counts = std::vector<size_t>;

  explicit Model(Device& device) : device_(device) {}

  Device& device() const { return device_; }

  // For the capture.
  size_t add_lane();
  void append(size_t lane, std::shared_ptr<Task> task);
  void append_wait(size_t lane, const Counts& after);
  Counts progress(size_t lane) const;
  size_t length(size_t lane) const { return lanes_[lane].steps.size(); }
  bool all_lanes_lead_to_first() const;

  std::shared_ptr<Task> task_at(size_t lane, size_t step);
  void replace(size_t lane, size_t first_step, const std::vector<std::shared_ptr<Task>>& tasks);

  // On the thread of the stream that executes the graph. The lanes take turns: at random under
  // NPU_EMU_JITTER, so that a missing wait between them shows.
  void run();

  // In the format of chrome://tracing, with a step for a unit of time.
  void write_json(std::ostream& out);

  std::atomic<int> pending_runs = 0;

 private:
  struct Step {
    std::shared_ptr<Task> task;  // null for a wait on other lanes
    Counts after;
    const Gate* gate = nullptr;
  };
  struct Lane {
    std::vector<Step> steps;
    Counts seen;
  };

  bool can_step(size_t lane, const Counts& done) const;

  Device& device_;
  Counts last_collective_;
  std::vector<Lane> lanes_;
  std::mutex running_;
  std::mutex tasks_mutex_;  // an update may replace tasks while the graph waits for it
};

}  // namespace emu
