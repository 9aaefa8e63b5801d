// What orders streams, told to torch.npu._sanitizer. That runs Python, so no lock of ours may be
// held.
//
// Torch's GPUTrace is not used: it cannot be turned off, and loses the exception that is on its way
// when a tensor is freed.
#pragma once

#include <atomic>

namespace npu::sanitizer {

// `what` is the name of a method of RaceChecker.
using Listener = void (*)(const char* what, const void* first, const void* second);
extern std::atomic<Listener> listener;

inline bool is_on() { return listener.load(std::memory_order_relaxed) != nullptr; }

inline void tell(const char* what, const void* first, const void* second = nullptr) {
  if (const Listener current = listener.load(std::memory_order_relaxed)) [[unlikely]] {
    current(what, first, second);
  }
}

inline void synchronized(const void* stream) { tell("synchronized", stream); }
inline void recorded(const void* event, const void* stream) { tell("recorded", event, stream); }
inline void awaited(const void* event, const void* stream) { tell("awaited", event, stream); }
inline void reached(const void* event) { tell("reached", event); }
inline void destroyed(const void* event) { tell("destroyed", event); }
inline void freed(const void* memory) { tell("freed", memory); }

}  // namespace npu::sanitizer
