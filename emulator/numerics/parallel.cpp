// Runs a loop on torch's intra-op threads.
#include "emulator/numerics/parallel.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/ParallelGuard.h>
#include <c10/util/SmallVector.h>

#include <algorithm>

namespace emu {

// TensorIterator::for_each is at::parallel_for compiled into libtorch. Here it iterates over a
// tensor that holds the first index of each thread's chunk.
void parallel_for(int64_t count, int64_t grain, c10::function_ref<void(int64_t, int64_t)> run) {
  if (count <= 0) return;
  const int64_t most_chunks = at::divup(count, std::max<int64_t>(grain, 1));
  if (most_chunks == 1 || at::get_num_threads() == 1 || at::in_parallel_region()) {
    const c10::ParallelGuard guard(true);
    return run(0, count);
  }
  const int64_t length = at::divup(count, std::min<int64_t>(at::get_num_threads(), most_chunks));
  c10::SmallVector<int64_t, 64> starts;
  for (int64_t first = 0; first < count; first += length) starts.push_back(first);
  const at::Tensor chunks = at::from_blob(starts.data(), {std::ssize(starts)}, at::kLong);
  // The tensor has one dimension, so the outer size is always 1.
  const auto run_chunks = [&](char** data, const int64_t* strides, int64_t size,
                              int64_t /*outer*/) {
    for (int64_t i = 0; i < size; ++i) {
      const int64_t first = *reinterpret_cast<const int64_t*>(data[0] + i * strides[0]);
      run(first, std::min(count, first + length));
    }
  };
  at::TensorIteratorConfig().add_const_input(chunks).build().for_each(run_chunks, /*grain_size=*/1);
}

}  // namespace emu
