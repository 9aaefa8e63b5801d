// Begins and ends captures, and tracks the streams that join them.
#include "csrc/stream/capture.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "csrc/core/errors.h"

namespace npu {
namespace {

std::mutex active_captures_mutex;
auto& active_captures = *new std::vector<const Capture*>;
std::atomic<bool> has_active_capture = false;

}  // namespace

void refuse_during_capture(std::string_view caller) {
  TORCH_CHECK(false, caller,
              " is not allowed while an NPUGraph is captured or updated: work is then "
              "only recorded, and runs at replay(). Move the call out of the capture.");
}

void check_not_recording_graph(Stream stream) {
  TORCH_CHECK(!stream.is_recording_graph(), "The stream is already capturing or updating a graph.");
}

Capture::Capture(Stream origin, c10::MempoolId_t pool, aclmdlRICaptureMode mode)
    : origin_(origin), pool_(std::move(pool)), mode_(mode) {}

void Capture::check_unsafe_call(std::string_view caller) {
  if (!has_active_capture.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(active_captures_mutex);
  for (const Capture* capture : active_captures) {
    const bool banned = capture->mode_ == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL ||
                        (capture->mode_ == ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL &&
                         capture->thread_ == std::this_thread::get_id());
    TORCH_CHECK(!banned, caller, " is not allowed while another stream captures an NPUGraph. Move ",
                "it out of the capture, or capture with capture_error_mode=\"relaxed\".");
  }
}

void Capture::begin() {
  TORCH_CHECK(origin_.id() != 0, "An NPUGraph cannot be captured on the default stream. Use ",
              "`with torch.npu.graph(...)`, or select another stream first.");
  check_not_recording_graph(origin_);
  origin_.flush();
  call(needed(cann::aclmdlRICaptureBegin), origin_.handle(), mode_);
  log::write(log::kAclGraph, log::kInfo, "capturing stream ", origin_.id());
  origin_.device().capture_began();
  streams_.push_back(origin_);
  origin_.state().queue = nullptr;
  origin_.state().capture = this;
  const std::lock_guard lock(active_captures_mutex);
  active_captures.push_back(this);
  has_active_capture = true;
}

void Capture::join(Stream stream) {
  if (stream.capture() == this) return;
  TORCH_CHECK(origin_.capture() == this,
              "A stream cannot wait for an event that was last recorded ",
              "in a capture that has ended. Record it again, or use an ExternalEvent.");
  if (&stream.device() != &origin_.device()) refuse_during_capture("Work on a second device");
  check_not_recording_graph(stream);
  stream.flush();
  const std::lock_guard lock(mutex_);
  streams_.push_back(stream);
  stream.state().queue = nullptr;
  stream.state().capture = this;
}

void Capture::check_thread() const {
  TORCH_CHECK(mode_ == ACL_MODEL_RI_CAPTURE_MODE_RELAXED || thread_ == std::this_thread::get_id(),
              "A capture must end on the thread that began it, unless its mode is \"relaxed\".");
}

aclmdlRI Capture::end() {
  const auto leave = c10::make_scope_exit([this] {
    for (const Stream stream : std::exchange(streams_, {})) {
      stream.state().capture = nullptr;
      stream.state().queue = stream.state().own_queue;
    }
    for (const auto& [key, part] : parts_) part->capture_ended();
    {
      const std::lock_guard lock(active_captures_mutex);
      std::erase(active_captures, this);
      has_active_capture = !active_captures.empty();
    }
    origin_.device().capture_ended();
  });
  origin_.flush();
  aclmdlRI model = nullptr;
  const aclError status = cann::aclmdlRICaptureEnd(origin_.handle(), &model);
  if (status == ACL_ERROR_RT_STREAM_UNJOINED) {
    clear_cann_error();
    TORCH_CHECK(
        false, "The capture failed: a stream joined it by waiting for the capturing stream, ",
        "which never waited for it in turn. Call capturing_stream.wait_stream(other) after ",
        "the other stream's last work.");
  }
  if (status != ACL_SUCCESS) throw_cann_error(status, "The capture");
  log::write(log::kAclGraph, log::kInfo, "captured graph ", model);
  // The captured work was only recorded, so nothing that follows can race with it.
  notify_sanitizer(SanitizerEvent::kStreamSynchronized, origin_.handle());
  return model;
}

void Capture::keep(std::shared_ptr<void> resource) {
  const std::lock_guard lock(mutex_);
  resources_.push_back(std::move(resource));
}

Capture::Part& Capture::part(const void* key, c10::function_ref<std::unique_ptr<Part>()> make) {
  const std::lock_guard lock(mutex_);
  for (const auto& [known, part] : parts_) {
    if (known == key) return *part;
  }
  return *parts_.emplace_back(key, make()).second;
}

void Capture::before_replay(Stream stream) const {
  for (const auto& [key, part] : parts_) part->before_replay(stream);
}

}  // namespace npu
