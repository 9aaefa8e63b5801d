// Random number generators. The operators are stateless: a generator only gives them a seed and an
// offset.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>

#include "csrc/core/system.h"

namespace npu {

struct RandomState {
  int64_t seed;
  int64_t offset;
  // Note [Random numbers in graphs]
  // A replay would repeat a seed and an offset that were passed by value. So during a capture they
  // are read from these two int64 values on the device, which are filled before each replay, and
  // `offset` is added to the second.
  void* seed_on_device = nullptr;
  void* offset_on_device = nullptr;
};

// A negative index means the current device. Neither function loads the runtime.
const at::Generator& default_generator(DeviceIndex device);
void seed_all_generators(uint64_t seed);

at::Generator new_generator(DeviceIndex device);

// Advances the given generator, or else the device's default one.
RandomState next_random_state(const std::optional<at::Generator>& generator, DeviceIndex device);

}  // namespace npu
