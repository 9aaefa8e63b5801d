#include "csrc/runtime/sanitizer.h"

std::atomic<npu::sanitizer::Listener> npu::sanitizer::listener = nullptr;
