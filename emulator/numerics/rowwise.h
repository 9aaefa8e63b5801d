// Hand-written kernels that work on one row at a time, in float32, while it is in the cache.
#pragma once

#include "emulator/numerics/parallel.h"
#include "emulator/opapi/kernel.h"

namespace emu {

// `dtype` is float16 or bfloat16.
void widen_halves(ScalarType dtype, const void* source, float* target, int64_t count);
void narrow_to_halves(ScalarType dtype, const float* source, void* target, int64_t count);

// The rows of a tensor of floats. It is gathered first unless each row is dense.
class RowReader {
 public:
  explicit RowReader(In tensor);

  // `buffer` has room for a row, and is used unless the tensor is float32.
  const float* read(int64_t row, float* buffer) const;

 private:
  Tensor tensor_;
};

// Stores rows in a result. If that is not contiguous, finish() moves them there.
class RowWriter {
 public:
  explicit RowWriter(In result);

  // Where to compute the row before write() gets it.
  float* place(int64_t row, float* buffer) const;
  void write(int64_t row, const float* values) const;
  void finish() const;

 private:
  Tensor result_, dense_;
};

// Runs work(row, buffers) on all threads, each with `kBuffers` rows of its own.
template <size_t kBuffers, class Work>
void for_each_row(int64_t rows, int64_t width, const Work& work) {
  parallel_for(rows, std::max<int64_t>(1, 16384 / (width + 1)), [&](int64_t first, int64_t last) {
    std::vector<float> memory(kBuffers * width);
    std::array<float*, kBuffers> buffers{};
    for (size_t i = 0; i < kBuffers; ++i) buffers[i] = memory.data() + i * width;
    for (int64_t row = first; row < last; ++row) work(row, buffers);
  });
}

}  // namespace emu
