// The emulator's account of a task that failed.
#pragma once

#include <string>

#include "csrc/cann/loader.h"

namespace npu::cann {

// Takes the argument of CANN's exception callback. Returns "" on a card.
std::string exception_message(const aclrtExceptionInfo* info);

}  // namespace npu::cann
