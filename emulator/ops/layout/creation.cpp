// Kernels that copy, cast, fill and create tensors.
#include "abi/aclnn/layout.h"

#include "emulator/numerics/low_precision.h"

namespace emu {

KERNEL(InplaceCopy, [](Out self, In source) { self.copy_(source); });
KERNEL(InplaceFillScalar, [](Out self, const Scalar& value) { at::cpu::fill_(self, value); });
KERNEL(InplaceZero, [](Out self) { at::cpu::zero_(self); });

KERNEL(Arange, [](const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  at::cpu::arange_out(out, start, end, step);
});
KERNEL(Linspace, [](const Scalar& start, const Scalar& end, int64_t steps, Out out) {
  at::cpu::linspace_out(out, start, end, steps);
});
KERNEL(Eye, [](int64_t rows, int64_t columns, Out out) { at::cpu::eye_out(out, rows, columns); });

KERNEL(InplaceOne, [](Out self) { at::cpu::fill_(self, 1); });
KERNEL(InplaceFillTensor, [](Out self, In value) { self.copy_(value.view(IntArrayRef())); });
KERNEL(Cast, [](In self, ScalarType dtype, Out out) {
  if (dtype == kInt4) return encode(out, self);
  const Tensor values = c10::isBitsType(self.scalar_type()) ? decoded(self) : self;
  if (!c10::isBitsType(dtype)) {
    out.copy_(dtype == out.scalar_type() ? values : values.to(dtype));
    return;
  }
  const Tensor wide = decoded(values);
  encode(out, wide);
  if (dtype != kHiFloat8) return;
  // A cast does not saturate as quantization does. It gives infinity from 40960, halfway between
  // the largest value, 32768, and the next step.
  out.view(at::kByte).masked_fill_(wide >= 40960, 0x6f).masked_fill_(wide <= -40960, 0xef);
});

KERNEL(Range, [](const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  at::cpu::range_out(out, start, end, step);
});
KERNEL(LogSpace, [](const Scalar& start, const Scalar& end, int64_t steps, double base, Out out) {
  at::cpu::logspace_out(out, start, end, steps, base);
});

}  // namespace emu
