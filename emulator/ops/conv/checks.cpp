// The first-phase checks of convolutions and pooling that the .ini files cannot express.
#include "abi/aclnn/conv.h"

#include "abi/aclnn_errors.h"
#include "emulator/opapi/arguments.h"
#include "emulator/ops/cube_check.h"
#include "generated/conv.h"

namespace emu {
namespace {

// The entry does not check the documented limit on a 2-D convolution's padding itself. It reports
// whatever its kernel cannot do as a runtime error.
void check_convolution(const Arguments& a) {
  const View& input = *a.tensor("input");
  check_cube_math_type(a.integer("cubeMathType"), input);
  const Family family = operator_settings().chip.family;
  const bool is_plain_2d = input.rank == 4 && a.integer("transposed") == 0;
  if (!is_plain_2d || (family != Family::kA2 && family != Family::kA3)) return;
  for (const int64_t padding : a.integers("padding")) {
    if (padding > 255) fail(ACLNN_ERR_RUNTIME_ERROR, "no kernel takes a padding of ", padding);
  }
}

void check_dilation(const Arguments& a) {
  const Chip& chip = operator_settings().chip;
  for (const int64_t step : a.integers("dilation")) {
    refuse_unless(step == 1 || chip.family == Family::k950, "dilation is ", step, ", but ",
                  chip.name, " takes only 1");
  }
}

}  // namespace

CHECK_ARGUMENTS(Convolution, check_convolution);
CHECK_ARGUMENTS(MaxPool2dWithIndices, check_dilation);
CHECK_ARGUMENTS(MaxPool2dWithIndicesBackward, check_dilation);
CHECK_ARGUMENTS(MaxPool2dWithMask, check_dilation);
CHECK_ARGUMENTS(MaxPool2dWithMaskBackward, check_dilation);
CHECK_ARGUMENTS(MaxPool3dWithArgmax, check_dilation);
CHECK_ARGUMENTS(MaxPool3dWithArgmaxBackward, check_dilation);

}  // namespace emu
