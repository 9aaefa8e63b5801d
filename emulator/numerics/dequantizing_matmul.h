// A matmul whose operands may be quantized in any of the ways that grouped matmuls accept.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Only x and weight must be defined.
struct MatmulOperands {
  Tensor x, weight;
  Tensor bias;     // added before scaling if it is int32, and otherwise after
  Tensor x_scale;  // [rows or 1, blocks of K], or MX scales
  Tensor scale;    // [N], [1], [blocks of K, N or blocks of N], or MX scales
  Tensor offset;   // of an int4 weight, already scaled
  Tensor antiquant_scale, antiquant_offset;
  int64_t block = 0;  // the side of a scale's blocks, where the shapes leave it open
};

// The result is in float32, or in int32 for integer operands that have no scale.
Tensor dequantizing_matmul(const MatmulOperands& operands);

}  // namespace emu
