// The NPU_EMU_* settings, read from the environment once.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace emu {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;
inline constexpr int kMaxDevices = 16;

// With kernels off, integer tensors and copies up to this size are still computed.
inline constexpr uint64_t kComputedBytes = kMiB;

enum class Family : uint8_t { kA2, kA3, k950, k310P };
inline constexpr size_t kFamilies = 4;

struct Chip {
  const char* name;
  Family family;
  uint64_t memory;
  int cube_cores;
  int vector_cores;
  uint64_t l2_bytes;
};

// One item of NPU_EMU_FAULT.
struct InjectedFault {
  enum Kind : uint8_t { kAllocation, kKernel, kHang, kBitFlip, kLink };

  bool applies_to(uint64_t call) const {
    return call == first_call || (repeats && call > first_call);
  }

  Kind kind;
  uint64_t first_call;
  bool repeats;
};

struct Settings {
  Chip chip;
  uint64_t memory;
  int installed_devices;
  bool kernels;
  bool round_to_hf32;
  std::optional<uint64_t> jitter_seed;
  std::vector<InjectedFault> faults;
  std::string cann_version;
  double cann_release;  // The version's first two numbers, such as 8.5.
  int trace_file;       // A file descriptor, or -1.
  // Lets the other libraries call visible_devices(), which the runtime does not export.
  const std::vector<int>& (*visible_devices)();
};

// Throws Error if a setting is invalid. The next call then reads the environment again.
const Settings& settings();

// Returns the physical id of each visible device. The list does not change after the first call.
const std::vector<int>& visible_devices();

}  // namespace emu
