// Autograd has no call that waits for its threads, so each is sent an empty backward pass.
#include "csrc/backend/autograd_threads.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>

#include <chrono>
#include <future>
#include <thread>

#include "csrc/core/errors.h"
#include "csrc/stream/device.h"
#include "csrc/stream/launchers.h"

namespace npu {
namespace {

// As long as autograd itself waits for its threads. A daemon thread's pass may never end.
constexpr std::chrono::seconds kLongestWait{10};

void run_empty_backward_pass(DeviceIndex index) {
  const at::DisableRecordFunctionGuard unobserved;
  const at::Tensor leaf = at::empty({0}, c10::Device(kNpu, index)).requires_grad_();
  leaf.alias().backward(leaf.detach());
}

}  // namespace

void note_autograd_thread(DeviceIndex index) {
  if (!this_thread_identity()->runs_backward_passes) return;
  if (Device* device = Device::if_open(index)) {
    device->ran_backward_pass.store(true, std::memory_order_relaxed);
  }
}

void drain_autograd_threads() {
  for (DeviceIndex index = 0; index < kMaxDevices; ++index) {
    const Device* device = Device::if_open(index);
    if (device == nullptr || !device->ran_backward_pass) continue;
    // A new thread has no modes or Python objects for the pass to inherit. Its first node also has
    // the lowest sequence number, which autograd runs last.
    std::packaged_task<void()> pass(
        [index] { warn_on_failure([index] { run_empty_backward_pass(index); }); });
    const std::future<void> finished = pass.get_future();
    std::thread caller(std::move(pass));
    if (finished.wait_for(kLongestWait) == std::future_status::timeout) {
      caller.detach();
      return;
    }
    caller.join();
  }
}

}  // namespace npu
