// Access to the npu::Event inside a c10::Event, for the kinds and methods that c10::Event lacks.
#pragma once

#include <c10/core/Event.h>

#include "csrc/stream/event.h"

namespace npu {

void attach_event(c10::Event& empty, const Event& content, DeviceIndex device);
Event& unwrap_event(const c10::Event& event);

}  // namespace npu
