// Aborts a device's tasks, and tracks which devices are stopped.
#include "csrc/stream/stopping.h"

#include "csrc/core/errors.h"

namespace npu {
namespace {

std::array<std::atomic<bool>, kMaxDevices> stopped;

}  // namespace

void mark_stopped(const Device& device) {
  needed(cann::aclrtDeviceTaskAbort);
  stopped[device.index()] = true;
  log::write(log::kRecovery, log::kInfo, "stopped npu:", +device.index());
}

void throw_if_stopped(const Device& device) {
  TORCH_CHECK(!stopped[device.index()].load(std::memory_order_relaxed),
              "FORCE STOP: the work of npu:", +device.index(),
              " was aborted by stop_device(). Call restart_device() to use it again.");
}

void abort_tasks(Device& device) {
  device.bind();
  call(needed(cann::aclrtDeviceTaskAbort), device.index(), /*timeout=*/0);
}

void restart(Device& device) {
  if (!stopped[device.index()]) return;
  abort_tasks(device);  // those that were launched meanwhile
  stopped[device.index()] = false;
  clear_faults(device);
  log::write(log::kRecovery, log::kInfo, "restarted npu:", +device.index());
}

void clear_faults(Device& device) {
  throw_if_stopped(device);
  device.drain("Recovering the NPU");
  device.faults().clear();
}

}  // namespace npu
