// The counts behind torch_npu.utils.FlopsCounter.
#pragma once

#include <torch_npu/csrc/core/npu/NPUMacros.h>

#include <atomic>
#include <cstdint>

// A view of the process's one counter, to which torch_npu's own operators also add.
class TORCH_NPU_API FlopCountContext {
 public:
  static FlopCountContext& GetInstance() {
    static FlopCountContext instance;
    return instance;
  }

  void enable();
  void disable();
  bool isEnabled() const;
  void pause();
  void resume();
  bool isPaused() const;
  void reset() { recordedCount = traversedCount = 0; }
  // Does nothing unless counting is enabled.
  void add(int64_t flops);

  std::atomic<int64_t>& recordedCount;  // leaves out what ran during a pause
  std::atomic<int64_t>& traversedCount;

 private:
  FlopCountContext();
};
