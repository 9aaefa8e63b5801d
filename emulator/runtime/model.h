// A captured graph, which CANN calls a model.
#pragma once

#include <memory>
#include <mutex>
#include <ostream>
#include <vector>

#include "emulator/runtime/stream.h"

namespace emu {

// Takes ownership of the task.
inline std::shared_ptr<Task> shared(Task* task) {
  return {task, [](Task* owned) { owned->release(); }};
}

// Holds a graph's tasks, in one lane for each stream that took part in the capture.
class Model {
 public:
  // Describes a point in the graph by the number of steps before it in each lane.
  using Counts = std::vector<size_t>;

  explicit Model(Device& device) : device_(device) {}

  Device& device() const { return device_; }

  // These build the graph during the capture.
  size_t add_lane();
  void append(size_t lane, std::shared_ptr<Task> task);
  void append_wait(size_t lane, const Counts& after);
  Counts progress(size_t lane) const;
  size_t length(size_t lane) const { return lanes_[lane].steps.size(); }
  bool all_lanes_joined() const;

  std::shared_ptr<Task> task_at(size_t lane, size_t step);
  void replace(size_t lane, size_t first_step, const std::vector<std::shared_ptr<Task>>& tasks);

  // Called on the thread of the stream that executes the graph. The lanes take turns. Under
  // NPU_EMU_JITTER their order is random, which exposes a missing wait between them.
  void run();

  // Writes the graph in the format of chrome://tracing, with one unit of time for each step.
  void write_json(std::ostream& out);

  std::atomic<int> pending_runs = 0;

 private:
  struct Step {
    std::shared_ptr<Task> task;  // Null for a wait on other lanes.
    Counts after;
    const WaitTask* wait = nullptr;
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
  std::mutex tasks_mutex_;  // An update may replace tasks while the graph is running.
};

}  // namespace emu
