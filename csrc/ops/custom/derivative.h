#pragma once

#include "csrc/ops/custom/operator.h"

namespace npu {

// Runs the operator below autograd, and records the derivative if an argument needs a gradient.
torch::CppFunction autograd_kernel(const Derivative& derivative);

}  // namespace npu
