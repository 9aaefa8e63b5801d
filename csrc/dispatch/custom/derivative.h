#pragma once

#include "csrc/dispatch/custom/operator.h"

namespace npu {

// Runs the operator below autograd, and records the derivative if an argument needs a gradient.
torch::CppFunction autograd_kernel(const Derivative& derivative);

}  // namespace npu
