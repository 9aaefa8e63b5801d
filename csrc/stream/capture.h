// Note [Capture]
// CANN spoils a capture at the first illegal call. So the adapter follows which streams take part,
// and refuses such a call by name before CANN sees it, which lets the capture go on. Those streams
// skip the task queue, so that every other error is also raised by the call that caused it.
#pragma once

#include <c10/core/Allocator.h>

#include <thread>

#include "csrc/stream/stream.h"

namespace npu {

[[noreturn]] void refuse_during_capture(std::string_view caller);
void check_not_feeding_graph(Stream stream);

// One capture, and afterwards the owner of what its graph needs.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  // What must be done around a graph's life. See CapturedDraws.
  struct Part {
    virtual ~Part() = default;
    virtual void capture_ended() noexcept = 0;
    virtual void before_replay(Stream stream) = 0;
  };

  Capture(Stream origin, c10::MempoolId_t pool, aclmdlRICaptureMode mode);

  // Throws if the mode of some capture bans this thread from copies that wait.
  static void check_unsafe_call(std::string_view caller);

  Stream origin() const { return origin_; }
  c10::MempoolId_t pool() const { return pool_; }

  void begin();
  void join(Stream stream);
  // Throws, and leaves the capture underway, unless this thread may end it.
  void check_thread() const;
  // The capture is over even if this throws.
  aclmdlRI end();

  void keep(std::shared_ptr<void> resource);
  // The part for the key, which `make` makes the first time.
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
