// What users can choose about how operators run.
#pragma once

#include <c10/macros/Export.h>

#include <atomic>
#include <cstdint>

namespace npu {

// What precision the cube unit, which multiplies matrices and convolves, may give up on float32.
struct CubeSetting {
  static constexpr int8_t kUnset = -1;

  int8_t math_type() const;

  std::atomic<bool> allow_hf32;
  std::atomic<int8_t> chosen_math_type = kUnset;  // overrules allow_hf32
};

C10_EXPORT extern CubeSetting matmul_setting;
C10_EXPORT extern CubeSetting convolution_setting;

// While one lives, this thread's products keep their dtype, as factorizations and transforms need.
class ExactProducts {
 public:
  ExactProducts();
  ExactProducts(const ExactProducts&) = delete;
  ExactProducts& operator=(const ExactProducts&) = delete;
  ~ExactProducts();
};

// Keeps ATen's composite where ours only saves time on the host.
C10_EXPORT extern std::atomic<bool> uses_compatible_impl;

// Whether a cast may give a private format. The default depends on the chip.
C10_EXPORT bool allows_private_formats();
C10_EXPORT void allow_private_formats(bool allowed);

}  // namespace npu
