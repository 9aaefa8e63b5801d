// The runtime's process-wide state, its fork handler and its shutdown.
#include "csrc/stream/lifecycle.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <iostream>

#include "csrc/cann/environment.h"
#include "csrc/cann/installation.h"
#include "csrc/core/affinity.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/stream/device.h"

namespace npu {
namespace {

enum class RuntimeState : uint8_t { kFresh, kRunning, kForked, kFinalized };
std::atomic<RuntimeState> runtime_state = RuntimeState::kFresh;

void on_fork_in_child() {
  if (runtime_state != RuntimeState::kRunning) return;
  runtime_state = RuntimeState::kForked;
  Device::abandon_all();
}

}  // namespace

void initialize() {
  TORCH_CHECK(runtime_state != RuntimeState::kForked,
              "Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, you "
              "must use the 'spawn' start method");
  TORCH_CHECK(runtime_state != RuntimeState::kFinalized,
              "The NPU cannot be used while the process exits");
  [[maybe_unused]] static const bool done = [] {
    check_device_index(0);
    launch_settings();
    environment::flag("TORCH_NPU_FALLBACK_CPU_DISABLE");
    environment::flag("TORCH_NPU_COMPACT_ERROR_OUTPUT");
    set_observer(
        Observer::kLog,
        std::ranges::any_of(std::array{log::kDispatch, log::kDispatchTime, log::kOpPlugin},
                            [](log::Topic topic) { return log::is_on(topic, log::kInfo); }));
    affinity_config();
    const std::string& name = chip().name;
    if (cann::is_emulated() && cann::runtime_is_automatic()) {
      std::cerr << "torch_npu: running on the built-in emulator as " << name
                << ", not on an Ascend card. TORCH_NPU_RUNTIME=emulator hides this line.\n";
    }
    pthread_atfork(nullptr, nullptr, on_fork_in_child);
    runtime_state = RuntimeState::kRunning;
    return true;
  }();
}

bool is_initialized() { return runtime_state == RuntimeState::kRunning; }

bool is_in_bad_fork() { return runtime_state == RuntimeState::kForked; }

bool is_alive() { return runtime_state.load(std::memory_order_relaxed) <= RuntimeState::kRunning; }

void finalize() noexcept {
  if (runtime_state != RuntimeState::kRunning) return;
  runtime_state = RuntimeState::kFinalized;
  if (Device::close_all()) cann::aclFinalize();
}

}  // namespace npu
