// Writes the fault files, and attributes each fault to the launch that caused it.
#include "csrc/stream/fault_files.h"

#include <unistd.h>

#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "csrc/core/errors.h"

namespace npu {
namespace {

using Clock = std::chrono::steady_clock;
using StreamKey = std::pair<uint32_t, uint32_t>;

// The wait must be bounded: the stream may be waiting for a rank or an event that in turn waits for
// this thread.
constexpr auto kMaxWait = std::chrono::milliseconds(500);
constexpr auto kYieldingTime = std::chrono::microseconds(300);

struct Log {
  std::atomic<bool> is_on = false;
  std::mutex mutex;
  std::string prefix;
  std::string marker;
  int count = 0;
  std::map<StreamKey, std::string> unattributed;  // the files that are still empty
  std::set<StreamKey> lagging;                    // not awaited again until they have caught up
};

Log& state = *new Log;

void write_file(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) unlink(state.marker.c_str());
}

// Unlike a wait, this does not consume a failure, so the program still sees it.
bool is_running(Stream stream) {
  const TaskQueue* queue = stream.state().queue.load(std::memory_order_relaxed);
  if (queue != nullptr && !queue->is_done(queue->last_ticket())) return true;
  aclrtStreamStatus status{};
  if (cann::aclrtStreamQuery(stream.handle(), &status) == ACL_SUCCESS)
    return status != ACL_STREAM_STATUS_COMPLETE;
  clear_cann_error();
  return false;
}

}  // namespace

void log_faults(std::string prefix, std::string marker) {
  const std::lock_guard lock(state.mutex);
  state.prefix = std::move(prefix);
  state.marker = std::move(marker);
  state.is_on = true;
}

void log_fault(uint32_t device, uint32_t stream_id, const std::string& cause) {
  if (!state.is_on) return;
  const std::lock_guard lock(state.mutex);
  write_file(c10::str(state.prefix, state.count, ".cause"), cause);
  const std::string path = c10::str(state.prefix, state.count++, ".fault");
  write_file(path, "");
  state.unattributed[{device, stream_id}] = path;
}

void await_logged_launch(Stream stream, const char* name, const std::string& site) {
  if (!state.is_on) return;
  stream.device().bind();
  int32_t stream_id = 0;
  call(cann::aclrtStreamGetId, stream.handle(), &stream_id);
  const StreamKey key(stream.device().index(), stream_id);

  std::unique_lock lock(state.mutex);
  const bool was_lagging = state.lagging.contains(key);
  const auto start = Clock::now();
  bool running = true;
  while (!state.unattributed.contains(key)) {
    lock.unlock();
    running = is_running(stream);
    const auto waited = Clock::now() - start;
    const bool keeps_waiting = running && !was_lagging && waited < kMaxWait;
    if (keeps_waiting && waited < kYieldingTime) {
      std::this_thread::yield();
    } else if (keeps_waiting) {
      std::this_thread::sleep_for(waited / 8);
    }
    lock.lock();
    if (!keeps_waiting) break;
  }
  // If earlier work was still running, the fault may belong to that work.
  if (const auto fault = state.unattributed.extract(key); fault && !was_lagging)
    write_file(fault.mapped(), c10::str(name, '\n', site));
  if (running) {
    state.lagging.insert(key);
  } else {
    state.lagging.erase(key);
  }
}

}  // namespace npu
