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

Tensor& arange(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  const int64_t count = out.scalar_type() == at::kLong
                            ? at::native::compute_arange_size<int64_t>(start, end, step)
                            : at::native::compute_arange_size<double>(start, end, step);
  return fill_as_vector(out, count,
                        [&](Out vector) { launch(aclnn::Arange, start, end, step, vector); });
}

Tensor& linspace(const Scalar& start, const Scalar& end, int64_t steps, Tensor& out) {
  return fill_as_vector(out, steps, [&](Out vector) {
    if (!vector.is_complex()) return launch(aclnn::Linspace, start, end, steps, vector);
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

Tensor& logspace(const Scalar& start, const Scalar& end, int64_t steps, double base, Tensor& out) {
  return fill_as_vector(out, steps, [&](Out vector) {
    if (vector.is_floating_point() && try_launch(aclnn::LogSpace, start, end, steps, base, vector))
      return;
    const ScalarType precise = vector.is_complex() ? at::kComplexDouble : at::kDouble;
    vector.copy_(at::pow(base, at::linspace(start, end, steps, vector.options().dtype(precise))));
  });
}

Tensor& inclusive_range(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  at::native::arange_check_bounds(start, end, step);
  const auto count =
      static_cast<int64_t>((end.toDouble() - start.toDouble()) / step.toDouble() + 1);
  return fill_as_vector(out, count,
                        [&](Out vector) { launch(aclnn::Range, start, end, step, vector); });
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
