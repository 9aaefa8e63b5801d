// Operators that rearrange elements.
#include "abi/aclnn/layout.h"

#include <ATen/WrapDimUtilsMulti.h>

#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

void concatenate(const at::ITensorListRef& tensors, int64_t dim, Out out) {
  c10::SmallVector<Tensor, 4> parts;
  for (In tensor : tensors) {
    if (tensor.numel() > 0) parts.push_back(*as_dtype(tensor, out.scalar_type()));
  }
  if (parts.empty()) return;
  if (out.scalar_type() == at::kComplexDouble) {
    for (Tensor& part : parts) part = at::view_as_real(part.resolve_conj());
    return launch(aclnn::Cat, parts, wrap(dim, out), at::view_as_real(out));
  }
  launch<Launch::kMoving>(aclnn::Cat, parts, wrap(dim, out), out);
}

Tensor flip(In self, IntArrayRef dims) {
  at::dim_list_to_bitset(dims, self.dim());  // throws for a bad or repeated one
  if (dims.empty() || self.dim() == 0) return self.clone();
  Tensor out = empty_as(self);
  if (self.scalar_type() == at::kBFloat16) {  // which only the 950 flips without the AI CPU
    launch(aclnn::Flip, self.view(at::kShort), dims, out.view(at::kShort));
  } else {
    launch<Launch::kMoving>(aclnn::Flip, self, dims, out);
  }
  return out;
}

Tensor roll_along(In self, int64_t shift, int64_t dim) {
  if (self.numel() == 0) return self.clone();
  const int64_t size = self.size(dim);
  const int64_t start = ((size - shift) % size + size) % size;
  return at::cat({self.narrow(dim, start, size - start), self.narrow(dim, 0, start)}, dim);
}

Tensor roll(In self, IntArrayRef shifts, IntArrayRef dims) {
  TORCH_CHECK(!shifts.empty(), "`shifts` required");
  if (dims.empty() && shifts.size() == 1)
    return roll_along(flat(self), shifts[0], 0).view(self.sizes());
  TORCH_CHECK(shifts.size() == dims.size(),
              "shifts and dimensions must align. shifts: ", shifts.size(), ", dims:", dims.size());
  Tensor rolled = self;
  for (size_t i = 0; i < dims.size(); ++i) rolled = roll_along(rolled, shifts[i], dims[i]);
  return rolled;
}

template <auto& kEntry>
void triangle(In self, int64_t diagonal, Out out) {
  if (try_launch<Launch::kMoving>(kEntry, self, diagonal, out)) return;
  const Tensor all = empty_on(self, self.sizes().slice(self.dim() - 2), at::kBool).fill_(true);
  const Tensor kept = empty_as(all);
  launch(kEntry, all, diagonal, kept);
  out.copy_(self.masked_fill(~kept, 0));
}

Tensor channel_shuffle(In self, int64_t groups) {
  TORCH_CHECK(self.dim() > 2,
              "channel_shuffle expects input with > 2 dims, but got input with sizes ",
              self.sizes());
  TORCH_CHECK(groups > 0,
              "Number of groups to divide channels in must be positive. Value of groups:", groups);
  TORCH_CHECK(self.size(1) % groups == 0, "Number of channels must be divisible by groups. Got ",
              self.size(1), " channels and ", groups, " groups.");
  Tensor out = empty_as(self);
  launch<Launch::kMoving>(aclnn::ChannelShuffle, self, groups, out);
  return out;
}

// Returns how many sliding windows fit into an image of this size.
int64_t count_windows(IntArrayRef size, IntArrayRef window, IntArrayRef dilation,
                      IntArrayRef padding, IntArrayRef stride) {
  for (const IntArrayRef values : {size, window, dilation, padding, stride})
    TORCH_CHECK(values.size() == 2, "Expected a size for each of 2 dimensions, but got ", values);
  int64_t count = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    TORCH_CHECK(window[axis] > 0 && dilation[axis] > 0 && stride[axis] > 0 && padding[axis] >= 0,
                "kernel size, dilation and stride should be greater than zero and padding "
                "non-negative, but got ",
                window, ", ", dilation, ", ", stride, " and ", padding);
    const int64_t slack = size[axis] + 2 * padding[axis] - dilation[axis] * (window[axis] - 1) - 1;
    TORCH_CHECK(slack >= 0, "Given spatial size ", size, ", kernel_size=", window,
                ", dilation=", dilation, " and padding=", padding, ", no sliding block fits");
    count *= slack / stride[axis] + 1;
  }
  return count;
}

Tensor im2col(In self, IntArrayRef window, IntArrayRef dilation, IntArrayRef padding,
              IntArrayRef stride) {
  TORCH_CHECK(
      (self.dim() == 3 || self.dim() == 4) && self.size(-1) * self.size(-2) * self.size(-3) > 0,
      "Expected 3D or 4D (batch mode) tensor with possibly 0 batch size and other non-zero "
      "dimensions for input, but got: ",
      self.sizes());
  const int64_t count =
      count_windows(self.sizes().slice(self.dim() - 2), window, dilation, padding, stride);
  Tensor out = empty_on(self, ending_in(self.sizes().slice(0, self.dim() - 1),
                                        {self.size(-3) * window[0] * window[1], count}));
  launch(aclnn::Im2col, self, window, dilation, padding, stride, out);
  return out;
}

Tensor col2im(In self, IntArrayRef size, IntArrayRef window, IntArrayRef dilation,
              IntArrayRef padding, IntArrayRef stride) {
  const int64_t count = count_windows(size, window, dilation, padding, stride);
  const int64_t area = window[0] * window[1];
  TORCH_CHECK(
      (self.dim() == 2 || self.dim() == 3) && self.size(-2) % area == 0 && self.size(-1) == count,
      "Expected an input of shape ([batch,] channels * ", area, ", ", count, "), but got ",
      self.sizes());
  at::DimVector sizes = ending_in(self.sizes(), {self.size(-2) / area, size[0]});
  sizes.push_back(size[1]);
  Tensor out = empty_on(self, sizes);
  launch(aclnn::Im2colBackward, self, size, window, dilation, padding, stride, out);
  return out;
}

// Composed, since CANN's entry takes only the last two dimensions and short windows.
Tensor unfold_backward(In grad, IntArrayRef sizes, int64_t dim, int64_t size, int64_t step) {
  const Tensor sums = grad.new_zeros(sizes);
  if (sizes.empty()) return grad.sum().to(grad.scalar_type());
  dim = wrap(dim, sums);
  const Tensor positions = arange_on(sizes[dim], grad).unfold(0, size, step);
  return sums.index_add_(dim, flat(positions), grad.movedim(-1, dim + 1).flatten(dim, dim + 1));
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_cat>("cat", Body<concatenate>());
  define_structured<at::meta::structured_tril>("tril", Body<triangle<aclnn::Tril>>());
  define_structured<at::meta::structured_triu>("triu", Body<triangle<aclnn::Triu>>());
  define("flip", flip);
  define("roll", roll);

  define("channel_shuffle", channel_shuffle);
  define("im2col", im2col);
  define("col2im", col2im);
  define("unfold_backward", unfold_backward);

  define(
      "narrow_copy.out",
      +[](In self, int64_t dim, int64_t start, int64_t length, Tensor& out) -> Tensor& {
        return copy_to_out(self.narrow(dim, start, length), out);
      });
}

}  // namespace npu
