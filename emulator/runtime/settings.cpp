// Parses and validates the emulator's environment variables.
#include "emulator/runtime/settings.h"

#include <fcntl.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "abi/acl_runtime_types.h"
#include "abi/variable.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/release.h"

namespace emu {
namespace {

using npu::trimmed;
using npu::variable;

constexpr Chip kChips[] = {
#define CHIP(name, family, ...) {name, Family::family, __VA_ARGS__},
#include "emulator/runtime/chips.inc"
#undef CHIP
};

std::string lower(std::string value) {
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value;
}

[[noreturn]] void reject(const char* name, const std::string& expected) {
  fail(ACL_ERROR_INVALID_PARAM, name, "=", variable(name), " is not valid. Set it to ", expected,
       ", or unset it.");
}

std::optional<uint64_t> whole_number(const std::string& digits) {
  uint64_t value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

Chip read_chip() {
  std::string wanted = lower(variable("NPU_EMU_CHIP"));
  if (wanted.empty()) wanted = "ascend910b3";
  if (wanted == "ascend950dt") wanted = "ascend950dt_9581";
  std::string names;
  for (const Chip& chip : kChips) {
    if (lower(chip.name) == wanted) return chip;
    if (chip.family != Family::k950) names += text(chip.name, ", ");
  }
  reject("NPU_EMU_CHIP", "one of " + names + "Ascend950DT");
}

uint64_t read_memory(const Chip& chip) {
  const std::string value = lower(variable("NPU_EMU_MEMORY"));
  if (value.empty()) return chip.memory;
  double bytes = 0;
  const char* last = value.data() + value.size();
  const char* end = std::from_chars(value.data(), last, bytes, std::chars_format::fixed).ptr;
  const std::string unit = trimmed(std::string(end, last));
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (matches && bytes >= kMiB && bytes <= 1024 * kGiB) return static_cast<uint64_t>(bytes);
    bytes *= 1024;
  }
  reject("NPU_EMU_MEMORY", "a size between 1M and 1T, such as 512M or 2G");
}

int read_device_count() {
  for (const char* name : {"NPU_EMU_DEVICES", "LOCAL_WORLD_SIZE"}) {
    if (variable(name).empty()) continue;
    const auto count = whole_number(variable(name));
    if (!count || *count < 1 || *count > kMaxDevices) {
      reject(name, text("a number of devices from 1 to ", kMaxDevices));
    }
    return static_cast<int>(*count);
  }
  return 1;
}

// CANN reads comma-separated numbers, and stops at any other character or at a device that does not
// exist. It rejects the whole list if the part that it read is empty, repeats a device or is out of
// order.
std::vector<int> read_visible_devices(int installed) {
  std::vector<int> visible;
  const char* given = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  if (given == nullptr) {
    visible.resize(installed);
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  const auto reject_list = [&](const char* why) {
    fail(ACL_ERROR_RT_NO_DEVICE, "EE2002: ASCEND_RT_VISIBLE_DEVICES=", given, " ", why);
  };
  std::istringstream list(std::string(given, std::strspn(given, "0123456789,")));
  for (std::string item; std::ssize(visible) < installed && std::getline(list, item, ',');) {
    const auto id = whole_number(item);
    if (!id || *id >= static_cast<uint64_t>(installed)) break;
    if (!visible.empty() && static_cast<int>(*id) <= visible.back())
      reject_list("must be in ascending order, with no device twice");
    visible.push_back(static_cast<int>(*id));
  }
  if (visible.empty()) reject_list("does not start with a device of this machine");
  return visible;
}

bool read_switch(const char* name, bool otherwise) {
  const std::string value = lower(variable(name));
  if (value.empty()) return otherwise;
  if (value == "on" || value == "1" || value == "true") return true;
  if (value == "off" || value == "0" || value == "false") return false;
  reject(name, "on or off");
}

std::optional<uint64_t> read_jitter_seed() {
  if (variable("NPU_EMU_JITTER").empty()) return std::nullopt;
  const auto seed = whole_number(variable("NPU_EMU_JITTER"));
  if (!seed) reject("NPU_EMU_JITTER", "a whole number, the seed of the delays");
  return seed;
}

std::vector<InjectedFault> read_faults() {
  constexpr std::array<std::string_view, 5> kKinds{"alloc", "kernel", "hang", "bitflip", "link"};
  std::vector<InjectedFault> faults;
  std::istringstream list(lower(variable("NPU_EMU_FAULT")));
  for (std::string item; std::getline(list, item, ',');) {
    const size_t colon = item.find(':');
    const auto* kind = std::ranges::find(kKinds, trimmed(item.substr(0, colon)));
    std::string count = colon != std::string::npos ? trimmed(item.substr(colon + 1)) : "";
    const bool repeats = count.ends_with('+');
    if (repeats) count.pop_back();
    const uint64_t call = whole_number(count).value_or(0);
    if (kind == kKinds.end() || call == 0) {
      reject("NPU_EMU_FAULT",
             "a list such as kernel:20,alloc:3+ (alloc, kernel, hang, bitflip or link, then the "
             "number of the call from 1, then + for all later calls too)");
    }
    faults.push_back({static_cast<InjectedFault::Kind>(kind - kKinds.begin()), call, repeats});
  }
  return faults;
}

double read_cann_release() {
  const std::optional<Release> release = reported_release();
  if (!release) reject("NPU_EMU_CANN", "a version of CANN, such as 8.3.RC1 or 9.0.0");
  return (10 * release->first + release->second) / 10.0;
}

// Appending loses nothing, and lets the processes of a job share the file.
int open_trace_file() {
  const std::string path = variable("NPU_EMU_TRACE");
  if (path.empty()) return -1;
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0)
    reject("NPU_EMU_TRACE", text("a file that can be written (", std::strerror(errno), ")"));
  return file;
}

Settings read_settings() {
  const Chip chip = read_chip();
  return {.chip = chip,
          .memory = read_memory(chip),
          .installed_devices = read_device_count(),
          .kernels = read_switch("NPU_EMU_KERNELS", true),
          .round_to_hf32 = read_switch("NPU_EMU_HF32", false),
          .jitter_seed = read_jitter_seed(),
          .faults = read_faults(),
          .cann_version = reported_version(),
          .cann_release = read_cann_release(),
          .trace_file = open_trace_file(),
          .visible_devices = visible_devices};
}

}  // namespace

const Settings& settings() {
  static const Settings& instance = *new Settings(read_settings());
  return instance;
}

const std::vector<int>& visible_devices() {
  static const auto& ids = *new std::vector(read_visible_devices(settings().installed_devices));
  return ids;
}

}  // namespace emu
