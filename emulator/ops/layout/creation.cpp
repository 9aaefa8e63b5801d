// Kernels that copy, cast, fill and create tensors.
#include "abi/aclnn/layout.h"

#include <cmath>

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/movable.h"

namespace emu {
namespace {

bool is_950() { return operator_settings().chip.family == Family::k950; }

// A cast does not saturate as quantization does. For HiFloat8 it gives infinity from 40960, halfway
// between the largest value, 32768, and the next step.
void encode_without_saturating(Out out, In values) {
  if (out.scalar_type() != kHiFloat8) return encode(out, values);
  encode(out, values.expand(out.sizes()));
  out.view(at::kByte).masked_fill_(values >= 40960, 0x6f).masked_fill_(values <= -40960, 0xef);
}

// Converts between two different dtypes, as the Cast kernels do.
void convert(Out out, In source) {
  const ScalarType from = source.scalar_type();
  const ScalarType to = out.scalar_type();
  if (to == kInt4) return encode(out, source);
  if (c10::isBitsType(to)) return encode_without_saturating(out, decoded(source));
  if (c10::isBitsType(from)) {
    out.copy_(decoded(source));
  } else if (from == at::kInt && to == at::kChar && !is_950()) {
    // The kernel is exact only for values that float16 holds.
    out.copy_(source.clamp(-65504, 65504).to(at::kHalf).to(at::kInt));
  } else if (c10::isFloatingType(from) && c10::isIntegralType(to, /*includeBool=*/false)) {
    const Tensor numbers = at::nan_to_num(source, 0, INFINITY, -INFINITY);
    const bool drops_negatives = from == at::kDouble && to == at::kByte && !is_950();
    out.copy_(drops_negatives ? numbers.clamp_min_(0) : numbers);
  } else {
    out.copy_(source);
  }
}

void copy_or_convert(Out out, In source) {
  if (out.dtype() != source.dtype()) return convert(out, source);
  out.copy_(source);
}

// Returns how many values lie between start and end, without the end.
int64_t count_steps(const Scalar& start, const Scalar& end, const Scalar& step, In out) {
  if (out.scalar_type() != at::kLong)
    return static_cast<int64_t>(std::ceil((end.toDouble() - start.toDouble()) / step.toDouble()));
  const int64_t distance = end.toLong() - start.toLong();
  return distance / step.toLong() + (distance % step.toLong() != 0 ? 1 : 0);
}

// CANN counts the values itself, and leaves the rest of a longer output unwritten. The AI Core
// computes floats in float32.
void write_steps(const Scalar& start, const Scalar& step, int64_t count, In out) {
  const Tensor written = out.view(-1).narrow(0, 0, std::min(count, out.numel()));
  if (!out.is_floating_point()) {
    written.copy_(at::arange(written.numel()).mul_(step.toLong()).add_(start.toLong()));
    return;
  }
  const ScalarType dtype = out.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  written.copy_(at::arange(written.numel(), dtype).mul_(step.toDouble()).add_(start.toDouble()));
}

void arange(const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  const int64_t count = count_steps(start, end, step, out);
  const bool is_exact = !out.is_floating_point() && !start.isFloatingPoint() &&
                        !end.isFloatingPoint() && !step.isFloatingPoint();
  if (!is_exact || count != out.numel()) return write_steps(start, step, count, out);
  at::cpu::arange_out(out, start, end, step);
}

// The AI CPU, which computes float64, includes the end by moving it up by 1e-13. That has no effect
// on a large end, and the wrong one if the step is negative.
void closed_range(const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  const double steps = (end.toDouble() - start.toDouble()) / step.toDouble();
  const int64_t count = out.scalar_type() == at::kDouble
                            ? count_steps(start, end.toDouble() + 1e-13, step, out)
                            : static_cast<int64_t>(steps + 1);
  write_steps(start, step, count, out);
}

void linspace(const Scalar& start, const Scalar& end, int64_t steps, Out out) {
  if (steps > 1 && out.scalar_type() == at::kDouble) {
    const double interval = (end.toDouble() - start.toDouble()) / static_cast<double>(steps - 1);
    write_steps(start, interval, steps, out);
    out[-1].fill_(end);
  } else if (steps == 1 || out.is_floating_point()) {
    at::cpu::linspace_out(out, start, end, steps);
  } else {
    // Integers are computed in float32, and the narrow ones in float16 before the 950.
    const Tensor values = out.scalar_type() == at::kLong
                              ? at::linspace(start, end, steps, at::kFloat)
                              : at::linspace(start.toLong(), end.toLong(), steps, at::kFloat);
    out.copy_(out.itemsize() <= 2 && !is_950() ? values.to(at::kHalf) : values);
  }
}

}  // namespace

KERNEL(InplaceCopy, copy_or_convert);
KERNEL(Cast, [](In self, ScalarType /*dtype*/, Out out) { copy_or_convert(out, self); });

KERNEL(InplaceFillScalar, [](Out self, const Scalar& value) { at::cpu::fill_(self, value); });
KERNEL(InplaceZero, [](Out self) {
  Tensor elements = movable(self);
  at::cpu::zero_(elements);
});
KERNEL(InplaceOne, [](Out self) { at::cpu::fill_(self, 1); });
KERNEL(InplaceFillTensor,
       [](Out self, In value) { copy_or_convert(self, value.view(IntArrayRef())); });

KERNEL(Arange, arange);
KERNEL(Range, closed_range);
KERNEL(Linspace, linspace);
// The base and the exponents are rounded to the output's dtype.
KERNEL(LogSpace, [](const Scalar& start, const Scalar& end, int64_t steps, double base, Out out) {
  const Tensor exponents = at::linspace(start, end, steps, out.options()).view(out.sizes());
  store(out, at::pow(at::scalar_tensor(base, out.options()), exponents));
});
KERNEL(Eye, [](int64_t rows, int64_t columns, Out out) { at::cpu::eye_out(out, rows, columns); });

}  // namespace emu
