// Factories and fills: fill_, zero_, arange, linspace, logspace, range and eye.
#include "abi/aclnn/layout.h"

#include <ATen/native/RangeUtils.h>
#include <ATen/native/Resize.h>

#include "csrc/dispatch/structured.h"
#include "csrc/launch/scalars.h"

namespace npu {
namespace {

// PyTorch allows filling an expanded tensor, but CANN must not get an output that overlaps itself.
c10::MaybeOwned<Tensor> without_expanded_dims(In self) {
  if (self.is_contiguous()) return c10::MaybeOwned<Tensor>::borrowed(self);
  at::DimVector sizes(self.sizes());
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    if (self.stride(dim) == 0) sizes[dim] = std::min<int64_t>(sizes[dim], 1);
  }
  return c10::MaybeOwned<Tensor>::owned(self.as_strided(sizes, self.strides()));
}

// If CANN's fill refuses the rank or the dtype, a copy from a host scalar does the work.
template <class Fill>
Tensor& fill_with(Tensor& self, const Scalar& value, const Fill& fill) {
  const auto target = without_expanded_dims(self);
  try {
    fill(*target);
  } catch (const Refusal&) {
    target->copy_(at::scalar_tensor(value, self.options().device(at::kCPU)));
  }
  return self;
}

// On the CPU, filling a single 8-bit or 16-bit float with a scalar beyond its range casts the
// scalar instead of raising. Python's `tensor[index] = scalar` relies on that, since it first makes
// a one-element tensor of the scalar.
Scalar fit_for_filling(const Scalar& value, In self) {
  constexpr double kFitsEveryFloat = 240;
  const ScalarType dtype = self.scalar_type();
  if (self.numel() == 1 && c10::isReducedFloatingType(dtype) &&
      std::abs(value.toDouble()) > kFitsEveryFloat) {
    return value_of(at::scalar_tensor(value, at::dtype(dtype)));
  }
  return fit(value, dtype);
}

Tensor& fill_scalar(Tensor& self, const Scalar& value) {
  const Scalar fitted = fit_for_filling(value, self);
  return fill_with(self, fitted,
                   [&](Out target) { launch(aclnn::InplaceFillScalar, target, fitted); });
}

Tensor& zero(Tensor& self) {
  return fill_with(self, 0, [](Out target) { launch(aclnn::InplaceZero, target); });
}

Tensor& fill_tensor(Tensor& self, In value) {
  TORCH_CHECK(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with ",
              value.dim(), " dimensions.");
  if (value.is_cpu() && is_npu(self))
    return fill_scalar(self, value_of(value.to(self.scalar_type())));
  without_expanded_dims(self)->copy_(value.is_alias_of(self) ? value.clone() : value);
  return self;
}

// An out= tensor that has the right number of elements keeps its shape.
template <class Fill>
Tensor& fill_as_vector(Tensor& out, int64_t count, const Fill& fill) {
  TORCH_CHECK(count >= 0, "number of steps must be non-negative");
  if (out.numel() != count) at::native::resize_output(out, {count});
  const Tensor vector = out.dim() == 1 ? out : empty_on(out, {count});
  fill(vector);
  if (!vector.is_same(out)) out.copy_(vector.view(out.sizes()));
  return out;
}

// CANN counts the values itself, from arguments that it truncates for an integer output. This gives
// it an end from which it finds the vector's length.
void fill_with_steps(const Scalar& start, const Scalar& step, Out vector) {
  if (vector.numel() == 0) return;
  if (vector.is_floating_point()) {
    const double steps = static_cast<double>(vector.numel()) - 0.5;
    return launch(aclnn::Arange, start, Scalar(start.toDouble() + steps * step.toDouble()), step,
                  vector);
  }
  const int64_t first = start.toLong();
  const int64_t stride = step.toLong();
  if (stride == 0) return void(vector.fill_(first));
  const int64_t end = first + (vector.numel() - 1) * stride + (stride > 0 ? 1 : -1);
  launch(aclnn::Arange, Scalar(first), Scalar(end), Scalar(stride), vector);
}

Tensor& arange(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  const int64_t count = out.scalar_type() == at::kLong
                            ? at::native::compute_arange_size<int64_t>(start, end, step)
                            : at::native::compute_arange_size<double>(start, end, step);
  const bool has_floats =
      start.isFloatingPoint() || end.isFloatingPoint() || step.isFloatingPoint();
  return fill_as_vector(out, count, [&](Out vector) {
    if (has_floats && !vector.is_floating_point()) return fill_with_steps(start, step, vector);
    launch(aclnn::Arange, start, end, step, vector);
  });
}

// Returns the float64 values from which the CPU makes a linspace of the model's dtype and length.
// It counts the second half back from the end, which matters when the values are truncated.
Tensor linspace_in_float64(const Scalar& start, const Scalar& end, In model) {
  const int64_t steps = model.numel();
  const Scalar first = fit(start, model.scalar_type());
  const Scalar last = fit(end, model.scalar_type());
  Tensor forward = empty_on(model, steps, at::kDouble);
  launch(aclnn::Linspace, first, last, steps, forward);
  if (steps <= 2) return forward;
  const Tensor backward = empty_as(forward);
  launch(aclnn::Linspace, last, first, steps, backward);
  return at::cat(
      {forward.narrow(0, 0, steps / 2), backward.narrow(0, 0, steps - steps / 2).flip(0)});
}

Tensor& linspace(const Scalar& start, const Scalar& end, int64_t steps, Tensor& out) {
  return fill_as_vector(out, steps, [&](Out vector) {
    if (vector.is_floating_point()) return launch(aclnn::Linspace, start, end, steps, vector);
    // CANN computes integers in float32 or float16.
    if (!vector.is_complex()) return void(vector.copy_(linspace_in_float64(start, end, vector)));
    const auto [first, last] = std::pair(start.toComplexDouble(), end.toComplexDouble());
    launch(aclnn::Linspace, Scalar(first.real()), Scalar(last.real()), steps, at::real(vector));
    launch(aclnn::Linspace, Scalar(first.imag()), Scalar(last.imag()), steps, at::imag(vector));
  });
}

Tensor& eye(int64_t rows, int64_t columns, Tensor& out) {
  TORCH_CHECK(rows >= 0, "n must be greater or equal to 0, got ", rows);
  TORCH_CHECK(columns >= 0, "m must be greater or equal to 0, got ", columns);
  out.resize_({rows, columns}).zero_().diagonal().fill_(1);
  return out;
}

// Composed, since CANN's entry rounds the base and the exponents to the output's dtype.
Tensor& logspace(const Scalar& start, const Scalar& end, int64_t steps, double base, Tensor& out) {
  return fill_as_vector(out, steps, [&](Out vector) {
    const Tensor exponents =
        vector.is_complex()
            ? at::linspace(start, end, steps, vector.options().dtype(at::kComplexDouble))
            : linspace_in_float64(start, end, vector);
    vector.copy_(at::pow(base, exponents));
  });
}

// CANN's own entry for this may leave the last float64 value unwritten.
Tensor& inclusive_range(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  at::native::arange_check_bounds(start, end, step);
  const auto count =
      static_cast<int64_t>((end.toDouble() - start.toDouble()) / step.toDouble() + 1);
  return fill_as_vector(out, count, [&](Out vector) { fill_with_steps(start, step, vector); });
}

}  // namespace

ATEN_KERNELS {
  library.impl("fill_.Scalar", fill_scalar);
  library.impl("fill_.Tensor", fill_tensor);
  library.impl("zero_", zero);
  define("arange.start_out", arange);
  define("linspace.out", linspace);
  define("eye.m_out", eye);
  define("eye.out", +[](int64_t size, Tensor& out) -> Tensor& { return eye(size, size, out); });

  define("logspace.out", logspace);
  define("range.out", inclusive_range);
  define(
      "range.out_", +[](const Scalar& start, const Scalar& end, Tensor& out) -> Tensor& {
        return inclusive_range(start, end, 1, out);
      });
}

}  // namespace npu
