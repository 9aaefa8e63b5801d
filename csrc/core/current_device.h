// Each thread's current device.
//
// Note [Current device]
// A thread's current device is only an index, and changing it does not switch CANN's context. Code
// that is about to call CANN binds the context of the device that it needs, which costs nothing if
// that context is already bound.
#pragma once

#include <c10/core/Device.h>

namespace npu {

using c10::DeviceIndex;

namespace detail {
// Change it with set_current_device or DeviceScope, which check the index.
[[gnu::visibility("default")]] inline thread_local constinit DeviceIndex current_device_index = 0;
}  // namespace detail

inline DeviceIndex current_device() { return detail::current_device_index; }

}  // namespace npu
