// The first-phase check of cubeMathType, which matmuls and convolutions share.
#pragma once

#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"

namespace emu {

// The 310P's cube unit has neither float32 nor HF32.
inline void check_cube_math_type(int64_t type, const View& operand) {
  refuse_unless(type >= ACL_CUBE_KEEP_DTYPE && type <= ACL_CUBE_USE_FP32_ADD, "cubeMathType is ",
                type);
  const Chip& chip = operator_settings().chip;
  if (chip.family != Family::k310P) return;
  const bool narrows = type == ACL_CUBE_ALLOW_FP32_DOWN_PRECISION || type == ACL_CUBE_USE_FP16;
  refuse_unless(type != ACL_CUBE_USE_HF32 && (narrows || operand.dtype != ACL_FLOAT), chip.name,
                " multiplies only in float16, which cubeMathType ", type, " rules out");
}

}  // namespace emu
