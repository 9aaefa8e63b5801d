// A matmul whose operands may be quantized in any of the ways that grouped matmuls accept.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Only x and weight must be defined.
struct Factors {
  Tensor x, weight;
  Tensor bias;     // one in int32 is added before the scales apply, any other after them
  Tensor x_scale;  // [rows or 1, blocks of K], or MX scales
  Tensor scale;    // [N], [1], [blocks of K, N or blocks of N], or MX scales
  Tensor offset;   // of an int4 weight, already scaled
  Tensor antiquant_scale, antiquant_offset;
  int64_t block = 0;  // the side of a scale's blocks, where the shapes do not tell
};

// In float32, or in int32 for integers that have no scale.
Tensor product_of(const Factors& factors);

}  // namespace emu
