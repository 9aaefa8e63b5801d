// Stream capture for graphs.
//
// Note [Capture]
// CANN invalidates a capture at the first illegal call. So the adapter tracks which streams take
// part, and rejects such a call by name before CANN sees it, which keeps the capture valid. Those
// streams bypass the task queue, so every other error is also raised by the call that caused it.
#pragma once

#include <c10/core/Allocator.h>

#include <thread>

#include "csrc/stream/stream.h"

namespace npu {

[[noreturn]] void refuse_during_capture(std::string_view caller);
void check_not_recording_graph(Stream stream);

// Tracks one capture, and afterwards owns the resources that its graph needs.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // State that needs callbacks when the capture ends and before each replay. See CapturedDraws.
  struct Part {
    virtual ~Part() = default;
    virtual void capture_ended() noexcept = 0;
    virtual void before_replay(Stream stream) = 0;
  };

  Capture(Stream origin, c10::MempoolId_t pool, aclmdlRICaptureMode mode);

  // Throws if the mode of an active capture forbids synchronous copies on this thread.
  static void check_unsafe_call(std::string_view caller);

  Stream origin() const { return origin_; }
  c10::MempoolId_t pool() const { return pool_; }

  void begin();
  void join(Stream stream);
  // Throws unless this thread may end the capture. The capture stays active either way.
  void check_thread() const;
  // The capture is over even if this throws.
  aclmdlRI end();

  void keep(std::shared_ptr<void> resource);
  // Returns the part for the key, and calls `make` to create it the first time.
  Part& part(const void* key, c10::function_ref<std::unique_ptr<Part>()> make);
  void before_replay(Stream stream) const;

 private:
  Stream origin_;
  c10::MempoolId_t pool_;
  aclmdlRICaptureMode mode_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::vector<Stream> streams_;
  std::vector<std::shared_ptr<void>> resources_;
  std::vector<std::pair<const void*, std::unique_ptr<Part>>> parts_;
};

}  // namespace npu
