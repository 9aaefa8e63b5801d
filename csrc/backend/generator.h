// Random operators are stateless: a generator only hands them a seed and an offset.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>

#include "csrc/core/system.h"

namespace npu {

struct RandomState {
  int64_t seed;
  int64_t offset;
  // Note [Random numbers in graphs]
  // A graph would repeat a seed and an offset that were passed by value. So in a capture they come
  // from these two int64 on the device, which each replay fills, and `offset` is added to the
  // second.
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
