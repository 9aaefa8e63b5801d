// The launch layer's FLOP counter, under the vendor's names.
#include "csrc/launch/flops.h"

#include <torch_npu/csrc/flopcount/FlopCountContext.h>

#include "csrc/core/hooks.h"

FlopCountContext::FlopCountContext()
    : recordedCount(npu::flop_counter.recorded), traversedCount(npu::flop_counter.total) {}

void FlopCountContext::enable() { npu::set_observer(npu::Observer::kFlops, true); }
void FlopCountContext::disable() { npu::set_observer(npu::Observer::kFlops, false); }
bool FlopCountContext::isEnabled() const { return npu::is_observed_by(npu::Observer::kFlops); }
void FlopCountContext::pause() { npu::flop_counter.is_paused = true; }
void FlopCountContext::resume() { npu::flop_counter.is_paused = false; }
bool FlopCountContext::isPaused() const { return npu::flop_counter.is_paused; }
void FlopCountContext::add(int64_t flops) { npu::flop_counter.add(flops); }
