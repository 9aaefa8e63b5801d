#include "csrc/core/sanitizer.h"

std::atomic<npu::sanitizer::Listener> npu::sanitizer::listener = nullptr;
