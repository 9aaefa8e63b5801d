// The seed and offset arguments of a random operator.
#pragma once

#include "csrc/backend/generator.h"
#include "csrc/launch/tensors.h"
#include "csrc/stream/stream.h"

namespace npu {

// Advances the generator, and calls run(entry, seed arguments...). During a capture it passes
// `graph_entry`, which reads its seed from the device. See Note [Random numbers in graphs].
template <class Entry, class GraphEntry, class Run>
void with_seed(Entry& entry, GraphEntry& graph_entry, const std::optional<at::Generator>& generator,
               DeviceIndex device, const Run& run) {
  const RandomState state = next_random_state(generator, device);
  if (state.seed_on_device == nullptr) return run(entry, state.seed, state.offset);
  const auto word_at = [&](void* address) {
    const c10::Device place(kNpu, device);
    return at::for_blob(address, {1})
        .options(at::dtype(at::kLong).device(place))
        .target_device(place)
        .make_tensor();
  };
  run(graph_entry, word_at(state.seed_on_device), word_at(state.offset_on_device), state.offset);
}

inline bool is_capturing(DeviceIndex device) {
  return Stream::current(device).capture() != nullptr;
}

}  // namespace npu
