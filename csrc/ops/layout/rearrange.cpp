// The vendor's operators that return a transposed, broadcast, sliced or padded copy of a tensor.
#include <ATen/native/Resize.h>
#include <torch/library.h>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

Tensor transpose(In self, IntArrayRef order, bool contiguous) {
  return self.permute(order).clone(contiguous ? at::MemoryFormat::Contiguous
                                              : at::MemoryFormat::Preserve);
}

Tensor transpose_and_reshape(In self, IntArrayRef order, IntArrayRef shape, bool transpose_first) {
  return transpose_first ? transpose(self, order, true).view(shape)
                         : transpose(self.reshape(shape), order, true);
}

// A size of -1 extends to the end of its dimension.
Tensor slice_to_copy(In self, IntArrayRef offsets, IntArrayRef sizes) {
  TORCH_CHECK(std::ssize(offsets) == self.dim() && std::ssize(sizes) == self.dim(),
              "npu_slice needs an offset and a size for each of the ", self.dim(), " dimensions");
  Tensor part = self;
  for (int64_t dim = 0; dim < self.dim(); ++dim)
    part = part.narrow(dim, offsets[dim],
                       sizes[dim] == -1 ? self.size(dim) - offsets[dim] : sizes[dim]);
  return part.clone(at::MemoryFormat::Contiguous);
}

// The pairs of amounts go from the first dimension to the last, which is the reverse of PyTorch's
// order.
Tensor pad_with_zeros(In self, IntArrayRef amounts) {
  TORCH_CHECK(std::ssize(amounts) == 2 * self.dim(), "npu_pad needs two amounts for each of the ",
              self.dim(), " dimensions");
  at::DimVector reversed;
  for (size_t end = amounts.size(); end > 0; end -= 2)
    reversed.append({amounts[end - 2], amounts[end - 1]});
  return at::constant_pad_nd(self, reversed);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def("npu_transpose(Tensor self, int[] perm, bool require_contiguous=True) -> Tensor",
              transpose);
  library.def(
      "npu_confusion_transpose(Tensor self, int[] perm, int[] shape, bool transpose_first) -> "
      "Tensor",
      transpose_and_reshape);
  library.def(
      "npu_broadcast(Tensor self, int[] size) -> Tensor", +[](In self, IntArrayRef sizes) {
        return self.expand(sizes).clone(at::MemoryFormat::Contiguous);
      });
  library.def("npu_slice(Tensor self, int[] offsets, int[] size) -> Tensor", slice_to_copy);
  library.def(
      "npu_slice.out(Tensor self, int[] offsets, int[] size, *, Tensor(a!) out) -> Tensor(a!)",
      +[](In self, IntArrayRef offsets, IntArrayRef sizes, Tensor& out) -> Tensor& {
        const Tensor part = slice_to_copy(self, offsets, sizes);
        at::native::resize_output(out, part.sizes());
        return out.copy_(part);
      });
  library.def("npu_pad(Tensor input, int[] paddings) -> Tensor", pad_with_zeros);
}

}  // namespace npu
