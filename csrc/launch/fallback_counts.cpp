// The counts of CPU fallbacks, and the warning and the error that go with them.
#include "csrc/launch/fallback_counts.h"

#include <mutex>

#include "csrc/cann/environment.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"

namespace npu {
namespace {

std::mutex counts_mutex;
auto& counts = *new std::map<std::string, int64_t>;

}  // namespace

CpuFallbackScope::CpuFallbackScope(std::string name, std::string reason)
    : name_(std::move(name)), reason_(std::move(reason)) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !environment::flag("TORCH_NPU_FALLBACK_CPU_DISABLE"), "The operator '", name_,
      "' cannot run on the NPU: ", reason_,
      ". Unset TORCH_NPU_FALLBACK_CPU_DISABLE to let it fall back to the CPU.",
      error_code(Cause::kNotSupported, Module::kOperators));
  log::write(log::kOpPlugin, log::kInfo, name_, " runs on the CPU: ", reason_);
  report_slow_path(SlowPath::kFallback, name_, reason_);
}

CpuFallbackScope::~CpuFallbackScope() {
  if (std::uncaught_exceptions() > exceptions_) return;
  warn_on_failure([&] {
    std::unique_lock lock(counts_mutex);
    if (++counts[name_] > 1) return;
    lock.unlock();
    warn(c10::str("The operator '", name_, "' will fall back to run on the CPU, which is slow: ",
                  reason_, ". TORCH_NPU_FALLBACK_CPU_DISABLE=1 makes this an error."));
  });
}

std::map<std::string, int64_t> fallback_counts() {
  const std::lock_guard lock(counts_mutex);
  return counts;
}

}  // namespace npu
