// What orders streams, told to torch.npu._sanitizer through torch's trace hooks. They run Python,
// so no lock of ours may be held.
#pragma once

#include <c10/core/impl/GPUTrace.h>

#include "csrc/runtime/system.h"

namespace npu::sanitizer {

inline bool is_on() { return c10::impl::GPUTrace::get_trace() != nullptr; }

template <class... Words>
void tell(void (c10::impl::PyInterpreterVTable::*hook)(c10::DeviceType, Words...) const,
          const auto*... addresses) {
  if (const auto* interpreter = c10::impl::GPUTrace::get_trace()) [[unlikely]] {
    ((**interpreter).*hook)(kNpu, reinterpret_cast<uintptr_t>(addresses)...);
  }
}

using Hooks = c10::impl::PyInterpreterVTable;

inline void synchronized(const void* stream) {
  tell(&Hooks::trace_gpu_stream_synchronization, stream);
}
inline void recorded(const void* event, const void* stream) {
  tell(&Hooks::trace_gpu_event_record, event, stream);
}
inline void awaited(const void* event, const void* stream) {
  tell(&Hooks::trace_gpu_event_wait, event, stream);
}
inline void reached(const void* event) { tell(&Hooks::trace_gpu_event_synchronization, event); }
inline void destroyed(const void* event) { tell(&Hooks::trace_gpu_event_deletion, event); }
inline void freed(const void* memory) { tell(&Hooks::trace_gpu_memory_deallocation, memory); }

}  // namespace npu::sanitizer
