#pragma once

#include "emulator/kernels/kernel.h"

namespace emu {

// ATen would round alpha, and at times the product, to a 16-bit dtype.
inline bool adds_in_float32(Out out, In self, In other, const Scalar& alpha, int sign) {
  if (!c10::isReducedFloatingType(out.scalar_type()) || alpha.isBoolean() || alpha.equal(1))
    return false;
  out.copy_(widened(self).add(widened(other), sign * alpha.toDouble()));
  return true;
}

inline void add_scaled(Out out, In self, In other, const Scalar& alpha) {
  if (!adds_in_float32(out, self, other, alpha, 1)) at::cpu::add_out(out, self, other, alpha);
}

inline void subtract_scaled(Out out, In self, In other, const Scalar& alpha) {
  if (!adds_in_float32(out, self, other, alpha, -1)) at::cpu::sub_out(out, self, other, alpha);
}

}  // namespace emu
