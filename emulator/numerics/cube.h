// The arithmetic of the cube unit, which runs matmuls and convolutions and accumulates floats in
// float32.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Returns the operand in float32, rounded as the cube unit does under this cubeMathType.
Tensor cube_operand(In tensor, int8_t math_type);

// Whether the operand is float32 and the cube unit reads it without rounding.
bool is_read_exactly(In tensor, int8_t math_type);

// Multiplies operands of any dtype up to float32. If both are int8 or int4, the result is exact and
// in int32. Otherwise it is in float32.
Tensor cube_matmul(In left, In right);

// Converts an operand from FRACTAL_NZ to the plain layout. See Note [Fractal storage].
Tensor from_fractal(In tensor);

}  // namespace emu
