// Support for hand-written kernels that work on one row at a time, in float32, while it is in the
// cache.
#pragma once

#include "emulator/numerics/parallel.h"
#include "emulator/opapi/kernel.h"

namespace emu {

// These convert between float32 and `dtype`, which is float16 or bfloat16.
void widen_halves(ScalarType dtype, const void* source, float* target, int64_t count);
void narrow_to_halves(ScalarType dtype, const float* source, void* target, int64_t count);

// Reads the rows of a floating-point tensor as float32. The tensor is copied first if its rows are
// not contiguous.
class RowReader {
 public:
  explicit RowReader(In tensor);

  // `buffer` has room for a row, and is used unless the tensor is float32.
  const float* read(int64_t row, float* buffer) const;

 private:
  Tensor tensor_;
};

// Stores float32 rows in an output. If that is not contiguous, they go to a temporary until
// finish() copies them.
class RowWriter {
 public:
  explicit RowWriter(In result);

  // Returns where to compute the row before passing it to write(): the output itself if that is
  // float32, and otherwise `buffer`.
  float* destination(int64_t row, float* buffer) const;
  void write(int64_t row, const float* values) const;
  void finish() const;

 private:
  Tensor result_, dense_;
};

// Runs work(row, buffers) in parallel. Each thread has `kBuffers` scratch rows of its own.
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
