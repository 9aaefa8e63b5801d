// Most entries of one operand compute in that operand's dtype, and then cast to the output's.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Calls compute(result) with a tensor of this dtype, and casts that to `out`. Unlike ATen, CANN
// allows every cast.
template <class Compute>
void compute_then_cast(ScalarType dtype, Out out, const Compute& compute) {
  if (out.scalar_type() == dtype) [[likely]] {
    compute(out);
    return;
  }
  Tensor result = temporary_like(out, dtype);
  compute(result);
  out.copy_(result.is_complex() && !out.is_complex() ? at::real(result) : result);
}

}  // namespace emu
