// The operator settings and their defaults for each chip.
#include "csrc/launch/settings.h"

#include <optional>

#include "abi/acl_types.h"
#include "csrc/core/system.h"

namespace npu {
namespace {

thread_local int exact_scopes = 0;
std::atomic<std::optional<bool>> private_formats{std::nullopt};

}  // namespace

CubeSetting matmul_setting{.allow_hf32 = false};
CubeSetting convolution_setting{.allow_hf32 = true};
std::atomic<bool> uses_compatible_impl = false;

int8_t CubeSetting::math_type() const {
  if (exact_scopes > 0) return ACL_CUBE_KEEP_DTYPE;
  if (const int8_t chosen = chosen_math_type; chosen != kUnset) return chosen;
  // The cube unit of the chips without bfloat16 has no float32 either.
  if (!chip().has_bfloat16) return ACL_CUBE_ALLOW_FP32_DOWN_PRECISION;
  return allow_hf32 ? ACL_CUBE_USE_HF32 : ACL_CUBE_KEEP_DTYPE;
}

ExactMatmulGuard::ExactMatmulGuard() { ++exact_scopes; }
ExactMatmulGuard::~ExactMatmulGuard() { --exact_scopes; }

bool allows_private_formats() {
  return private_formats.load().value_or(!chip().has_bfloat16 || chip().is_950);
}

void allow_private_formats(bool allowed) { private_formats = allowed; }

}  // namespace npu
