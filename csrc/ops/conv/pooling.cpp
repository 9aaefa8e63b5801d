// Max, average, adaptive and fractional pooling, and max unpooling.
#include "abi/aclnn/conv.h"

#include <ATen/native/Pool.h>

#include <algorithm>

#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"
#include "csrc/ops/conv/pooling_windows.h"

namespace npu {
namespace {

using Divisor = std::optional<int64_t>;

// Extends a 2-d parameter to 3-d. ATen allows a single value for both dimensions.
std::array<int64_t, 3> with_depth(int64_t depth, IntArrayRef values) {
  return {depth, values.front(), values.back()};
}

// `values` holds either one value for all pooled axes, or one for each.
int64_t for_axis(IntArrayRef values, int64_t axis) { return values[axis % values.size()]; }

Axes sliding(int64_t count, In self, In pooled, IntArrayRef window, IntArrayRef stride,
             IntArrayRef padding, IntArrayRef dilation) {
  Axes axes;
  for (int64_t axis = 0; axis < count; ++axis) {
    axes.push_back(Windows::sliding(self, self.size(axis - count), pooled.size(axis - count),
                                    for_axis(window, axis),
                                    for_axis(stride.empty() ? window : stride, axis),
                                    for_axis(padding, axis), for_axis(dilation, axis)));
  }
  return axes;
}

Axes adaptive(int64_t count, In self, In pooled) {
  Axes axes;
  for (int64_t dim = -count; dim < 0; ++dim)
    axes.push_back(Windows::adaptive(self, self.size(dim), pooled.size(dim)));
  return axes;
}

void check_real(In self) {
  TORCH_CHECK_NOT_IMPLEMENTED(!self.is_complex() && self.scalar_type() != at::kBool,
                              "Pooling is not implemented for ", self.scalar_type());
}

struct MaxPool3dMeta : Shapes {
  void meta(In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
            IntArrayRef dilation, bool ceil_mode) {
    TORCH_CHECK((self.dim() == 4 || self.dim() == 5) && self.size(-4) > 0,
                "non-empty 4D or 5D (batch mode) tensor expected for input");
    at::DimVector sizes(self.sizes());
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto along = [&](IntArrayRef values) {
        TORCH_CHECK(values.size() == 1 || values.size() == 3,
                    "max_pool3d: each of kernel_size, stride, padding and dilation must be one int "
                    "or three, not ",
                    values);
        return values[axis % values.size()];
      };
      TORCH_CHECK(along(window) > 0 && along(dilation) > 0 &&
                      along(stride.empty() ? window : stride) > 0 &&
                      self.size(static_cast<int64_t>(axis) - 3) > 0,
                  "max_pool3d: kernel size, stride, dilation and the pooled sizes should be "
                  "greater than zero");
      int64_t& size = sizes[self.dim() - 3 + axis];
      size = at::native::pooling_output_shape(size, along(window), along(padding),
                                              along(stride.empty() ? window : stride),
                                              along(dilation), ceil_mode);
      TORCH_CHECK(size > 0, "max_pool3d: the output size is too small for an input of shape ",
                  self.sizes());
    }
    const auto options = self.options().memory_format(
        self.dim() == 5 ? self.suggest_memory_format() : at::MemoryFormat::Contiguous);
    result(0, sizes, options);
    result(1, sizes, options.dtype(at::kLong));
  }
};

void max_pool3d(In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                IntArrayRef dilation, bool ceil_mode, Out out, Out indices) {
  const Tensor cann_indices = empty_on(self, indices.sizes(), at::kInt);
  if (try_launch(aclnn::MaxPool3dWithArgmax, self, window, stride, padding, dilation, ceil_mode,
                 out, cann_indices))
    return void(indices.copy_(cann_indices));
  check_real(self);
  composed_max_pool(self, sliding(3, self, out, window, stride, padding, dilation), out, indices);
}

struct MaxPool3dBackwardMeta : Shapes {
  void meta(In /*grad*/, In self, IntArrayRef /*window*/, IntArrayRef /*stride*/,
            IntArrayRef /*padding*/, IntArrayRef /*dilation*/, bool /*ceil_mode*/, In /*indices*/) {
    result(0, self.sizes(), self.options());
  }
};

void max_pool3d_backward(In grad, In self, IntArrayRef window, IntArrayRef stride,
                         IntArrayRef padding, IntArrayRef dilation, bool ceil_mode, In indices,
                         Out out) {
  if (!try_launch(aclnn::MaxPool3dWithArgmaxBackward, grad, self, as_dtype(indices, at::kInt),
                  window, stride, padding, dilation, ceil_mode, out))
    composed_max_pool_backward(grad, indices, 3, out);
}

// Runs as 3-d pooling, whose entry returns PyTorch's indices in every CANN release. Only recent
// releases have a 2-d entry that does.
void max_pool(In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
              IntArrayRef dilation, bool ceil_mode, Out out, Out indices) {
  max_pool3d(self.unsqueeze(-3), with_depth(1, window),
             with_depth(1, stride.empty() ? window : stride), with_depth(0, padding),
             with_depth(1, dilation), ceil_mode, out.unsqueeze(-3), indices.unsqueeze(-3));
}

void max_pool_backward(In grad, In self, IntArrayRef window, IntArrayRef stride,
                       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode, In indices,
                       Out out) {
  max_pool3d_backward(grad.unsqueeze(-3), self.unsqueeze(-3), with_depth(1, window),
                      with_depth(1, stride.empty() ? window : stride), with_depth(0, padding),
                      with_depth(1, dilation), ceil_mode, indices.unsqueeze(-3), out.unsqueeze(-3));
}

// Whether padding is counted makes no difference with a divisor, or without padding. CANN's 2-d
// entries are then more exact if they count it.
bool may_count_padding(IntArrayRef padding, bool ceil_mode, bool count_padding, Divisor divisor) {
  return count_padding || divisor || (!ceil_mode && std::ranges::max(padding) == 0);
}

// The 310P divides a window that ceil_mode has cut short by its full area.
bool miscounts_last_window(bool ceil_mode, bool count_padding, Divisor divisor) {
  return ceil_mode && count_padding && !divisor && !chip().has_bfloat16;
}

bool try_average_pool2d(In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                        bool ceil_mode, bool count_padding, Divisor divisor, In out) {
  if (miscounts_last_window(ceil_mode, count_padding, divisor)) return false;
  const bool counts = may_count_padding(padding, ceil_mode, count_padding, divisor);
  // Before the 950, a window that leaves out the padding is summed in the input's dtype.
  const bool may_overflow = !counts && self.scalar_type() == at::kHalf && !chip().is_950;
  const Tensor result = may_overflow ? empty_on(out, out.sizes(), at::kFloat) : out;
  if (!try_launch(aclnn::AvgPool2d, as_dtype(self, result.scalar_type()), window, stride, padding,
                  ceil_mode, counts, divisor.value_or(0), ACL_CUBE_KEEP_DTYPE, result))
    return false;
  if (may_overflow) out.copy_(result);
  return true;
}

bool try_average_pool2d_backward(In grad, In self, IntArrayRef window, IntArrayRef stride,
                                 IntArrayRef padding, bool ceil_mode, bool count_padding,
                                 Divisor divisor, In out) {
  // For a window as large as the plane, CANN ignores the padding, and converts the window's area
  // to the gradient's dtype.
  const bool is_global = window.front() == self.size(-2) && window.back() == self.size(-1);
  const bool overflows = grad.scalar_type() == at::kHalf && window.front() * window.back() > 65504;
  if (miscounts_last_window(ceil_mode, count_padding, divisor) ||
      (is_global && (overflows || std::ranges::max(padding) > 0)))
    return false;
  return try_launch(aclnn::AvgPool2dBackward, grad, self, window, stride, padding, ceil_mode,
                    may_count_padding(padding, ceil_mode, count_padding, divisor),
                    divisor.value_or(0), ACL_CUBE_KEEP_DTYPE, out);
}

template <int64_t kAxes>
void average_pool(In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                  bool ceil_mode, bool count_padding, Divisor divisor, Out out) {
  const bool launched = kAxes == 2 ? try_average_pool2d(self, window, stride, padding, ceil_mode,
                                                        count_padding, divisor, out)
                                   : try_launch(aclnn::AvgPool3d, self, window, stride, padding,
                                                ceil_mode, count_padding, divisor.value_or(0), out);
  if (launched) return;
  check_real(self);
  out.copy_(
      ComposedAvgPool{sliding(kAxes, self, out, window, stride, padding, 1), count_padding, divisor}
          .forward(self));
}

template <int64_t kAxes>
void average_pool_backward(In grad, In self, IntArrayRef window, IntArrayRef stride,
                           IntArrayRef padding, bool ceil_mode, bool count_padding, Divisor divisor,
                           Out out) {
  const bool launched =
      kAxes == 2 ? try_average_pool2d_backward(grad, self, window, stride, padding, ceil_mode,
                                               count_padding, divisor, out)
                 : try_launch(aclnn::AvgPool3dBackward, grad, self, window, stride, padding,
                              ceil_mode, count_padding, divisor.value_or(0), out);
  if (launched) return;
  out.copy_(ComposedAvgPool{sliding(kAxes, self, grad, window, stride, padding, 1), count_padding,
                            divisor}
                .backward(grad, self.sizes()));
}

template <int64_t kAxes, auto& kEntry>
Tensor adaptive_average_pool(In self, IntArrayRef size) {
  TORCH_CHECK((self.dim() == kAxes + 1 || self.dim() == kAxes + 2) &&
                  c10::multiply_integers(self.sizes().slice(self.dim() - kAxes)) > 0,
              "adaptive_avg_pool", kAxes, "d(): Expected a ", kAxes + 1, "D or ", kAxes + 2,
              "D tensor with non-empty planes, but got ", self.sizes());
  TORCH_CHECK(size.size() == kAxes, "adaptive_avg_pool", kAxes, "d: output_size must be ", kAxes);
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "Adaptive pooling is not implemented for ",
                              self.scalar_type());
  Tensor out = empty_on(
      self, ending_in(self.sizes(), size), std::nullopt,
      self.dim() == kAxes + 2 ? self.suggest_memory_format() : at::MemoryFormat::Contiguous);
  if (!try_launch(kEntry, self, size, out))
    out.copy_(ComposedAvgPool{adaptive(kAxes, self, out)}.forward(self));
  return out;
}

template <int64_t kAxes, auto& kEntry>
Tensor adaptive_average_pool_backward(In grad, In self) {
  Tensor out = empty_as(self);
  if (grad.numel() == 0) return out.zero_();
  // For one window, CANN would round the reciprocal of its area to float32 or less.
  if (c10::multiply_integers(grad.sizes().slice(grad.dim() - kAxes)) == 1) {
    const int64_t area = c10::multiply_integers(self.sizes().slice(self.dim() - kAxes));
    return out.copy_(grad.to(accumulation_type(grad)) / area);
  }
  // The 310P would compute float32 in float16.
  const bool is_narrowed = !chip().has_bfloat16 && grad.scalar_type() == at::kFloat;
  if (is_narrowed || !try_launch(kEntry, grad, self, out))
    out.copy_(ComposedAvgPool{adaptive(kAxes, self, grad)}.backward(grad, self.sizes()));
  return out;
}

template <int64_t kAxes, auto& kEntry>
void adaptive_max_pool(In self, IntArrayRef size, Out out, Out indices) {
  const Tensor cann_indices = kAxes == 2 ? indices : empty_on(self, indices.sizes(), at::kInt);
  if (try_launch(kEntry, self, size, out, cann_indices)) return void(indices.copy_(cann_indices));
  check_real(self);
  composed_max_pool(self, adaptive(kAxes, self, out), out, indices);
}

template <int64_t kAxes, auto& kEntry>
void adaptive_max_pool_backward(In grad, In self, In indices, Out out) {
  // Before the 950, CANN documents a limit of 2^24 elements for a plane, and does not check it.
  const bool is_too_large =
      !chip().is_950 && c10::multiply_integers(self.sizes().slice(self.dim() - kAxes)) > 1 << 24;
  if (grad.numel() == 0 || is_too_large ||
      !try_launch(kEntry, grad, self, as_dtype(indices, kAxes == 2 ? at::kLong : at::kInt), out))
    composed_max_pool_backward(grad, indices, kAxes, out);
}

// Each plane has one random sample for each axis, which shifts the starts of its windows.
template <int64_t kAxes>
void fractional_max_pool(In self, IntArrayRef window, IntArrayRef size, In samples, Out out,
                         Out indices) {
  const bool batched = self.dim() == kAxes + 2;
  const int64_t batch = batched ? self.size(0) : 1;
  TORCH_CHECK(samples.dim() == 3 && samples.size(0) >= batch &&
                  samples.size(1) == self.size(-kAxes - 1) && samples.size(2) == kAxes &&
                  samples.dtype() == self.dtype(),
              "Expect _random_samples of the input's dtype and the shape (batch, channels, ", kAxes,
              "), but got ", samples.sizes());
  if (out.numel() == 0) return;
  const Tensor shifts =
      (batched ? samples.narrow(0, 0, batch) : samples[0]).to(accumulation_type(self));
  Axes axes;
  for (int64_t axis = 0; axis < kAxes; ++axis) {
    // In 2-d pooling, the first sample belongs to the width.
    const Tensor shift = shifts.narrow(-1, kAxes == 2 ? 1 - axis : axis, 1);
    const int64_t last_start = self.size(axis - kAxes) - window[axis];
    const double step =
        static_cast<double>(last_start) / static_cast<double>(std::max<int64_t>(size[axis] - 1, 1));
    const Tensor first =
        ((arange_on(size[axis], self) + shift) * step).to(at::kLong) - (shift * step).to(at::kLong);
    first.select(-1, -1).fill_(last_start);
    axes.push_back({first.unsqueeze(-1), first.unsqueeze(-1) + (window[axis] - 1), window[axis]});
  }
  composed_max_pool(self, axes, out, indices);
}

template <int64_t kAxes>
Tensor fractional_max_pool_backward(In grad, In self, IntArrayRef /*window*/, IntArrayRef /*size*/,
                                    In indices) {
  Tensor out = empty_as(self);
  composed_max_pool_backward(grad, indices, kAxes, out);
  return out;
}

template <int64_t kAxes>
Tensor unpool_output(In self, In indices, IntArrayRef size) {
  TORCH_CHECK(indices.scalar_type() == at::kLong,
              "elements in indices should be type int64 but got: ", indices.scalar_type());
  TORCH_CHECK(size.size() == kAxes, "There should be exactly ", kAxes,
              " elements in output_size, but got ", size.size());
  TORCH_CHECK(self.dim() == kAxes + 1 || self.dim() == kAxes + 2, "Input to max_unpooling", kAxes,
              "d should be a ", kAxes + 1, "d or ", kAxes + 2, "d Tensor, but got a tensor with ",
              self.dim(), " dimensions.");
  TORCH_CHECK(self.sizes() == indices.sizes(),
              "Expected shape of indices to be same as that of the input tensor (", self.sizes(),
              ") but got indices tensor with shape: ", indices.sizes());
  return empty_on(
      self, ending_in(self.sizes(), size), std::nullopt,
      self.dim() == kAxes + 2 ? self.suggest_memory_format() : at::MemoryFormat::Contiguous);
}

// CANN refuses to unpool into a plane that is smaller than the input's.
void composed_unpool(In self, In indices, int64_t axes, In out) {
  const Tensor result = self.new_zeros(out.sizes());
  result.flatten(-axes).scatter_(-1, indices.flatten(-axes), self.flatten(-axes));
  out.copy_(result);
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_max_pool2d_with_indices, 2>("max_pool2d_with_indices",
                                                                 Body<max_pool>());
  define_structured<meta::structured_max_pool2d_with_indices_backward>(
      "max_pool2d_with_indices_backward", Body<max_pool_backward>());
  define_structured<MaxPool3dMeta, 2>("max_pool3d_with_indices", Body<max_pool3d>());
  define_structured<MaxPool3dBackwardMeta>("max_pool3d_with_indices_backward",
                                           Body<max_pool3d_backward>());

  define_structured<meta::structured_avg_pool2d>("avg_pool2d", Body<average_pool<2>>());
  define_structured<meta::structured_avg_pool3d>("avg_pool3d", Body<average_pool<3>>());
  define_structured<meta::structured_avg_pool2d_backward>("avg_pool2d_backward",
                                                          Body<average_pool_backward<2>>());
  define_structured<meta::structured_avg_pool3d_backward>("avg_pool3d_backward",
                                                          Body<average_pool_backward<3>>());

  define("_adaptive_avg_pool2d", adaptive_average_pool<2, aclnn::AdaptiveAvgPool2d>);
  define("_adaptive_avg_pool2d_backward",
         adaptive_average_pool_backward<2, aclnn::AdaptiveAvgPool2dBackward>);
  define(
      "adaptive_avg_pool2d.out", +[](In self, IntArrayRef size, Tensor& out) -> Tensor& {
        return copy_to_out(at::_adaptive_avg_pool2d(self, size), out);
      });
  define_structured<meta::structured_adaptive_max_pool2d, 2>(
      "adaptive_max_pool2d", Body<adaptive_max_pool<2, aclnn::AdaptiveMaxPool2d>>());
  define_structured<meta::structured_adaptive_max_pool2d_backward>(
      "adaptive_max_pool2d_backward",
      Body<adaptive_max_pool_backward<2, aclnn::AdaptiveMaxPool2dBackward>>());
  define_structured<meta::structured_fractional_max_pool2d, 2>({"fractional_max_pool2d", "output"},
                                                               Body<fractional_max_pool<2>>());
  define("fractional_max_pool2d_backward", fractional_max_pool_backward<2>);

  define("_adaptive_avg_pool3d", adaptive_average_pool<3, aclnn::AdaptiveAvgPool3d>);
  define("_adaptive_avg_pool3d_backward",
         adaptive_average_pool_backward<3, aclnn::AdaptiveAvgPool3dBackward>);
  define(
      "adaptive_avg_pool3d.out", +[](In self, IntArrayRef size, Tensor& out) -> Tensor& {
        return copy_to_out(at::_adaptive_avg_pool3d(self, size), out);
      });
  define_structured<meta::structured_adaptive_max_pool3d, 2>(
      "adaptive_max_pool3d", Body<adaptive_max_pool<3, aclnn::AdaptiveMaxPool3d>>());
  define_structured<meta::structured_adaptive_max_pool3d_backward>(
      "adaptive_max_pool3d_backward",
      Body<adaptive_max_pool_backward<3, aclnn::AdaptiveMaxPool3dBackward>>());
  define_structured<meta::structured_fractional_max_pool3d, 2>({"fractional_max_pool3d", "output"},
                                                               Body<fractional_max_pool<3>>());
  define("fractional_max_pool3d_backward", fractional_max_pool_backward<3>);

  define(
      "max_unpool2d", +[](In self, In indices, IntArrayRef size) {
        Tensor out = unpool_output<2>(self, indices, size);
        if (!try_launch(aclnn::MaxUnpool2d, self, indices, size, out))
          composed_unpool(self, indices, 2, out);
        return out;
      });
  define(
      "max_unpool3d",
      +[](In self, In indices, IntArrayRef size, IntArrayRef stride, IntArrayRef padding) {
        Tensor out = unpool_output<3>(self, indices, size);
        if (!try_launch(aclnn::MaxUnpool3d, self, indices, size, stride, padding, out))
          composed_unpool(self, indices, 3, out);
        return out;
      });
}

}  // namespace npu
