// Kernels that concatenate, split, repeat, pad and rearrange tensors.
#include "abi/aclnn/layout.h"

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/movable.h"

#define PADDING(name, function)                                               \
  KERNEL(name, [](In self, IntArrayRef padding, Out out) {                    \
    store(movable(out), function(paddable(self), padding));                   \
  });                                                                         \
  KERNEL(name##Backward, [](In grad, In self, IntArrayRef padding, Out out) { \
    store(out, function##_backward(widened(grad), widened(self), padding));   \
  })

namespace emu {
namespace {

// Converts to a dtype that ATen's padding kernels accept.
Tensor paddable(In tensor) {
  return tensor.scalar_type() == at::kBool ? tensor.to(at::kByte) : widened(movable(tensor));
}

void concatenate(TensorList tensors, int64_t dim, Out out) {
  if (!c10::isBitsType(out.scalar_type())) return void(at::cpu::cat_out(out, tensors, dim));
  std::vector<Tensor> bytes;
  for (In tensor : tensors) bytes.push_back(movable(tensor));
  store(movable(out), at::cat(bytes, dim));
}

void pad_with_constant(In self, IntArrayRef pad, const Scalar& value, Out out) {
  if (self.scalar_type() != kHiFloat8) return store(out, at::constant_pad_nd(self, pad, value));
  const Tensor code = movable(encoded(at::full({1}, value, at::kFloat), kHiFloat8));
  store(movable(out), at::constant_pad_nd(movable(self), pad, code.item()));
}

}  // namespace

KERNEL(Cat, concatenate);
KERNEL(Flip, [](In self, IntArrayRef dims, Out out) {
  store(movable(out), at::cpu::flip(movable(self), dims));
});
KERNEL(Tril, [](In self, int64_t diagonal, Out out) {
  store(movable(out), at::cpu::tril(movable(self), diagonal));
});
KERNEL(Triu, [](In self, int64_t diagonal, Out out) {
  store(movable(out), at::cpu::triu(movable(self), diagonal));
});
KERNEL(Repeat, [](In self, IntArrayRef repeats, Out out) {
  store(movable(out), movable(self).repeat(repeats));
});
KERNEL(ConstantPadNd, pad_with_constant);

KERNEL(Stack,
       [](TensorList tensors, int64_t dim, Out out) { store(out, at::stack(tensors, dim)); });

KERNEL(ChannelShuffle,
       [](In self, int64_t groups, Out out) { store(out, at::channel_shuffle(self, groups)); });
KERNEL(Roll, [](In self, IntArrayRef shifts, IntArrayRef dims, Out out) {
  store(out, at::roll(self, shifts, dims));
});
KERNEL(SplitWithSize, [](In self, IntArrayRef sizes, int64_t dim, TensorList outs) {
  const auto parts = self.split_with_sizes(sizes, dim);
  for (size_t i = 0; i < parts.size(); ++i) store(outs.at(i), parts[i]);
});
IN_PLACE(Tril);
IN_PLACE(Triu);

KERNEL(RepeatInterleave, [](In self, In repeats, int64_t /*total*/, Out out) {
  store(movable(out), movable(self).repeat_interleave(repeats));
});
KERNEL(RepeatInterleaveWithDim, [](In self, In repeats, int64_t dim, int64_t /*total*/, Out out) {
  store(movable(out), movable(self).repeat_interleave(repeats, dim));
});
KERNEL(RepeatInterleaveInt, [](In self, int64_t repeats, int64_t /*total*/, Out out) {
  store(movable(out), movable(self).repeat_interleave(repeats));
});
KERNEL(RepeatInterleaveIntWithDim,
       [](In self, int64_t repeats, int64_t dim, int64_t /*total*/, Out out) {
         store(movable(out), movable(self).repeat_interleave(repeats, dim));
       });
KERNEL(RepeatInterleaveTensor,
       [](In repeats, int64_t /*total*/, Out out) { store(out, at::repeat_interleave(repeats)); });

PADDING(ReflectionPad1d, at::reflection_pad1d);
PADDING(ReflectionPad2d, at::reflection_pad2d);
PADDING(ReflectionPad3d, at::reflection_pad3d);
PADDING(ReplicationPad1d, at::replication_pad1d);
PADDING(ReplicationPad2d, at::replication_pad2d);
PADDING(ReplicationPad3d, at::replication_pad3d);

KERNEL(Im2col, [](In self, IntArrayRef window, IntArrayRef dilation, IntArrayRef padding,
                  IntArrayRef stride, Out out) {
  const bool exact = c10::isIntegralType(self.scalar_type(), /*includeBool=*/false);
  // ATen has no kernel for integers, and a double holds the bits of any.
  const Tensor image = exact ? self.to(at::kLong).view(at::kDouble) : self;
  const Tensor columns = at::im2col(image, window, dilation, padding, stride);
  store(out, exact ? columns.view(at::kLong) : columns);
});
KERNEL(Im2colBackward, [](In grad, IntArrayRef size, IntArrayRef window, IntArrayRef dilation,
                          IntArrayRef padding, IntArrayRef stride, Out out) {
  store(out, at::col2im(widened(grad), size, window, dilation, padding, stride));
});
KERNEL(UnfoldGrad,
       [](In grad, IntArrayRef sizes, int64_t dim, int64_t size, int64_t step, Out out) {
         store(out, at::unfold_backward(widened(grad), sizes, dim, size, step));
       });

}  // namespace emu
