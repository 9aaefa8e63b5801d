// Torch's events hold ours, which has kinds and methods that theirs lacks.
#pragma once

#include <c10/core/Event.h>

#include "csrc/stream/event.h"

namespace npu {

void give_content(c10::Event& empty, const Event& content, DeviceIndex device);
Event& content_of(const c10::Event& event);

}  // namespace npu
