#include "csrc/cann/aclnn/creation.h"

#include "emulator/kernels/kernel.h"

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
  out.copy_(dtype == out.scalar_type() ? self : self.to(dtype));
});

KERNEL(Range, [](const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  at::cpu::range_out(out, start, end, step);
});
KERNEL(LogSpace, [](const Scalar& start, const Scalar& end, int64_t steps, double base, Out out) {
  at::cpu::logspace_out(out, start, end, steps, base);
});

}  // namespace emu
