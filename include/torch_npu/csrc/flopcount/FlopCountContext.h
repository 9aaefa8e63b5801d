// The counts behind torch_npu.utils.FlopsCounter.
#pragma once

#include <torch_npu/csrc/core/npu/NPUMacros.h>

#include <atomic>
#include <cstdint>

class TORCH_NPU_API FlopCountContext {
 public:
  static FlopCountContext& GetInstance();

  void enable();
  void disable();
  bool isEnabled() const;
  void pause() { paused_ = true; }
  void resume() { paused_ = false; }
  bool isPaused() const { return paused_; }
  void reset() { recordedCount = traversedCount = 0; }

  void add(int64_t flops) {
    if (!isEnabled()) return;
    traversedCount += flops;
    if (!paused_) recordedCount += flops;
  }

  std::atomic<int64_t> recordedCount = 0;  // but for pauses
  std::atomic<int64_t> traversedCount = 0;

 private:
  std::atomic<bool> paused_ = false;
};
