// The user's settings that affect how operators run.
#pragma once

#include <c10/macros/Export.h>

#include <atomic>
#include <cstdint>

namespace npu {

// How much float32 precision the cube unit, which runs matmuls and convolutions, may trade for
// speed.
struct CubeSetting {
  static constexpr int8_t kUnset = -1;

  int8_t math_type() const;

  std::atomic<bool> allow_hf32;
  std::atomic<int8_t> chosen_math_type = kUnset;  // overrides allow_hf32
};

C10_EXPORT extern CubeSetting matmul_setting;
C10_EXPORT extern CubeSetting convolution_setting;

// Within its scope, this thread's matmuls and convolutions keep their dtype's full precision, which
// factorizations and transforms need.
class ExactMatmulGuard {
 public:
  ExactMatmulGuard();
  ExactMatmulGuard(const ExactMatmulGuard&) = delete;
  ExactMatmulGuard& operator=(const ExactMatmulGuard&) = delete;
  ~ExactMatmulGuard();
};

// Selects ATen's composite operators wherever our replacements only save host time.
C10_EXPORT extern std::atomic<bool> uses_compatible_impl;

// Whether a format cast may produce a private format. The default depends on the chip.
C10_EXPORT bool allows_private_formats();
C10_EXPORT void allow_private_formats(bool allowed);

}  // namespace npu
