// Initializes ACL, and queries the device count, the chip and the launch settings.
#include "csrc/core/system.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "csrc/cann/environment.h"
#include "csrc/core/errors.h"
#include "csrc/core/visible_devices.h"

namespace npu {
namespace {

// Once CANN has read ASCEND_RT_VISIBLE_DEVICES, changing it has no effect.
std::atomic<bool> count_is_fixed = false;

void start_acl() {
  [[maybe_unused]] static const bool started = [] {
    cann::load_runtime();
    const std::string configuration = environment::text("TORCH_ACL_INIT_CONFIG_PATH");
    device_count();  // checks the list of visible devices before CANN reads it
    const aclError status = cann::aclInit(configuration.empty() ? nullptr : configuration.c_str());
    if (status == ACL_ERROR_REPEAT_INITIALIZE) take_cann_message();  // already initialized
    if (status != ACL_SUCCESS && status != ACL_ERROR_REPEAT_INITIALIZE) {
      throw_cann_error(status, configuration.empty()
                                   ? "aclInit"
                                   : "aclInit with TORCH_ACL_INIT_CONFIG_PATH=" + configuration);
    }
    return true;
  }();
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

int64_t total_memory(DeviceIndex index) {
  int64_t bytes = 0;
  if (cann::aclrtGetDeviceInfo &&
      cann::aclrtGetDeviceInfo(index, ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE, &bytes) == ACL_SUCCESS) {
    return bytes;
  }
  // Before CANN 9.0 this query needs a context, so a separate thread creates a temporary one.
  size_t free = 0;
  size_t total = 0;
  std::async(std::launch::async, [&] {
    call(cann::aclrtSetDevice, index);
    const aclError status = cann::aclrtGetMemInfo(ACL_HBM_MEM, &free, &total);
    call(cann::aclrtResetDevice, index);
    if (status != ACL_SUCCESS) throw_cann_error(status, "aclrtGetMemInfo");
  }).get();
  return static_cast<int64_t>(total);
}

bool is_saturation_forced() {
  if (environment::flag("INF_NAN_MODE_FORCE_DISABLE")) return true;
  TORCH_CHECK_VALUE(
      environment::choice("INF_NAN_MODE_ENABLE", {"0", "1"}) != 0,
      "INF_NAN_MODE_ENABLE=0 asks this chip to saturate, which hides overflows. Unset "
      "it, or insist with INF_NAN_MODE_FORCE_DISABLE=1.");
  return false;
}

int streams_per_pool() {
  const std::string value = environment::text("STREAMS_PER_DEVICE");
  if (value == "8") return 8;
  if (!value.empty() && value != "32")
    warn("STREAMS_PER_DEVICE=" + value + " is neither 8 nor 32, so the pool has 32 streams.");
  return 32;
}

}  // namespace

DeviceIndex device_count() {
  static const auto count = [] {
    cann::load_runtime();
    const auto visible = visible_devices();
    count_is_fixed = true;
    uint32_t found = 0;
    // CANN reports an error if no device is visible.
    if (!visible || !visible->physical_ids.empty()) call(cann::aclrtGetDeviceCount, &found);
    return static_cast<DeviceIndex>(std::min<uint32_t>(found, kMaxDevices));
  }();
  return count;
}

DeviceIndex device_count_or_zero() noexcept {
  try {
    if (count_is_fixed) return device_count();
    cann::load_runtime();
    const auto visible = visible_devices();
    if (!visible) return device_count();
    return static_cast<DeviceIndex>(std::min<size_t>(visible->physical_ids.size(), kMaxDevices));
  } catch (const std::exception& error) {
    static std::atomic_flag warned;
    const auto* known = dynamic_cast<const c10::Error*>(&error);
    if (!warned.test_and_set()) {
      warn(c10::str("No NPU is available. ",
                    known ? known->what_without_backtrace() : error.what()));
    }
    return 0;
  }
}

void check_device_index(int64_t index) {
  const DeviceIndex count = device_count();
  if (index >= 0 && index < count) return;
  const std::string visible = environment::text("ASCEND_RT_VISIBLE_DEVICES");
  TORCH_CHECK(false, "Invalid device index ", index, ": this process sees ", std::to_string(count),
              count == 1 ? " NPU" : " NPUs",
              visible.empty() ? "" : " (ASCEND_RT_VISIBLE_DEVICES=" + visible + ")",
              ". Use an index below torch.npu.device_count()",
              cann::is_emulated() ? ", or emulate more devices with NPU_EMU_DEVICES." : ".",
              error_code(Cause::kValue));
}

void set_current_device(DeviceIndex index) {
  if (index == current_device()) return;
  check_device_index(index);
  detail::current_device_index = index;
}

const Chip& chip() {
  static const Chip& instance = *new Chip([] {
    start_acl();
    const char* found = cann::aclrtGetSocName();
    TORCH_CHECK(found != nullptr, "Cannot get the chip's name from CANN: ", take_cann_message());
    const std::string name = found;
    const bool is_950 = name.starts_with("Ascend950");
    // "Ascend910B" with no digit after it is a first-generation chip.
    const bool is_a2 = name.starts_with("Ascend910B") && name != "Ascend910B";
    const bool has_both_modes = is_a2 || name.starts_with("Ascend910_93");
    return Chip{name, is_950 || has_both_modes, is_950,
                has_both_modes ? is_saturation_forced() : !is_950};
  }());
  return instance;
}

DeviceProperties device_properties(DeviceIndex index) {
  check_device_index(index);
  start_acl();
  const auto capability = [&](aclDeviceInfo which) {
    int64_t value = 0;
    call(cann::aclGetDeviceCapability, index, which, &value);
    return value;
  };
  aclrtUuid uuid{};
  const bool has_uuid =
      cann::aclrtDeviceGetUuid && cann::aclrtDeviceGetUuid(index, &uuid) == ACL_SUCCESS;
  if (!has_uuid) clear_cann_error();
  return {total_memory(index), capability(ACL_DEVICE_INFO_AI_CORE_NUM),
          capability(ACL_DEVICE_INFO_VECTOR_CORE_NUM), capability(ACL_DEVICE_INFO_L2_SIZE),
          std::string(uuid.bytes, has_uuid ? sizeof(uuid.bytes) : 0)};
}

const LaunchSettings& launch_settings() {
  static const LaunchSettings instance = [] {
    const bool blocking = environment::flag("ASCEND_LAUNCH_BLOCKING");
    // The emulator's streams need cores too, and a queue thread would compete with them.
    const int preferred = cann::is_emulated() && usable_cores() < 4 ? 0 : 1;
    const int level = environment::choice("TASK_QUEUE_ENABLE", {"0", "1", "2"}).value_or(preferred);
    const auto seconds =
        environment::number("ACL_DEVICE_SYNC_TIMEOUT", 1, INT32_MAX / 1000, "a number of seconds");
    return LaunchSettings{
        .queue_level = blocking ? 0 : level,
        .blocking = blocking,
        .queue_per_stream = environment::flag("PER_STREAM_QUEUE"),
        .streams_per_pool = streams_per_pool(),
        .stream_timeout_ms =
            environment::number("ACL_STREAM_TIMEOUT", -1, INT32_MAX, "a number of milliseconds")
                .value_or(-1),
        .device_timeout_ms = seconds ? *seconds * 1000 : -1,
        .spin_time = std::chrono::microseconds(cann::is_emulated() ? 100 : 20000)};
  }();
  return instance;
}

}  // namespace npu
