// The cube unit, which multiplies matrices and convolves, always accumulates in float32.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// An operand as the cube unit reads it under this cubeMathType, in float32.
Tensor cube_operand(In tensor, int8_t math_type);

// Whether the cube unit reads this float32 operand as it is.
bool is_read_exactly(In tensor, int8_t math_type);

// matmul of operands of any dtype up to float32. Products of int8 and int4 are exact, and int32;
// the others are float32.
Tensor cube_product(In left, In right);

// The plain form of an operand in FRACTAL_NZ. See Note [Fractal storage].
Tensor from_fractal(In tensor);

}  // namespace emu
