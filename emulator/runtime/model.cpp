// Builds, replays and dumps a captured graph.
#include "emulator/runtime/model.h"

#include "emulator/runtime/trace_json.h"

namespace emu {

size_t Model::add_lane() {
  lanes_.emplace_back();
  return lanes_.size() - 1;
}

void Model::append(size_t lane, std::shared_ptr<Task> task) {
  const auto* wait = dynamic_cast<const WaitTask*>(task.get());
  // A collective blocks all lanes, so every rank must run the collectives in the same order.
  const bool is_collective = std::string_view(task->name()).starts_with("Hccl");
  lanes_[lane].steps.push_back(
      {std::move(task), is_collective ? last_collective_ : Counts(), wait});
  if (is_collective) last_collective_ = progress(lane);
}

void Model::append_wait(size_t lane, const Counts& after) {
  Counts& seen = lanes_[lane].seen;
  seen.resize(lanes_.size());
  for (size_t i = 0; i < after.size(); ++i) seen[i] = std::max(seen[i], after[i]);
  lanes_[lane].steps.push_back({nullptr, after});
}

Model::Counts Model::progress(size_t lane) const {
  Counts counts = lanes_[lane].seen;
  counts.resize(lanes_.size());
  counts[lane] = length(lane);
  return counts;
}

bool Model::all_lanes_joined() const {
  const Counts counts = progress(0);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (counts[lane] < length(lane)) return false;
  }
  return true;
}

std::shared_ptr<Task> Model::task_at(size_t lane, size_t step) {
  const std::lock_guard lock(tasks_mutex_);
  return lanes_[lane].steps[step].task;
}

void Model::replace(size_t lane, size_t first_step,
                    const std::vector<std::shared_ptr<Task>>& tasks) {
  const std::lock_guard lock(tasks_mutex_);
  for (const auto& task : tasks) lanes_[lane].steps[first_step++].task = task;
}

bool Model::can_step(size_t lane, const Counts& done) const {
  if (done[lane] == length(lane)) return false;
  const Step& step = lanes_[lane].steps[done[lane]];
  for (size_t other = 0; other < step.after.size(); ++other) {
    if (done[other] < step.after[other]) return false;
  }
  return step.wait == nullptr || step.wait->is_ready();
}

void Model::run() {
  const std::lock_guard lock(running_);
  Stream& stream = *running_stream();
  Counts done(lanes_.size());
  size_t lane = 0;
  const auto find_lane = [&] {
    for (size_t tried = 0; tried < lanes_.size(); ++tried, lane = (lane + 1) % lanes_.size()) {
      if (can_step(lane, done)) return true;
    }
    return false;
  };

  std::exception_ptr first_fault;
  while (done[0] < length(0)) {
    if (auto* random = stream.jitter()) lane = (*random)() % lanes_.size();
    if (!find_lane()) WaitTask(find_lane).run();
    if (stream.cancelled()) return;
    const size_t step = done[lane]++;
    const auto task = task_at(lane, step);
    try {
      if (task && lanes_[lane].steps[step].wait == nullptr) task->run();
    } catch (const std::exception&) {
      if (stream.stop_on_failure) throw;
      if (!first_fault) first_fault = std::current_exception();
    }
  }
  if (first_fault) std::rethrow_exception(first_fault);
}

void Model::write_json(std::ostream& out) {
  Json events = Json::array();
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    for (size_t step = 0; step < length(lane); ++step) {
      const auto task = task_at(lane, step);
      const Json arguments{{"version", 1}, {"task", task ? task->describe() : ""}};
      events.push_back(Json{{"name", task ? task->name() : "EVENT_WAIT"},
                            {"ph", "X"},
                            {"pid", 0},
                            {"tid", lane},
                            {"ts", step},
                            {"dur", 1},
                            {"args", arguments}});
    }
  }
  out << serialize(events) << '\n';
}

}  // namespace emu
