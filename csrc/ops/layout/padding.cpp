// Padding by reflection and replication.
#include "abi/aclnn/layout.h"
#include "csrc/dispatch/structured.h"

namespace npu {
namespace {

template <int64_t kAxes, bool kReflects>
at::DimVector padded_sizes(In self, IntArrayRef padding) {
  TORCH_CHECK(padding.size() == 2 * kAxes, "padding size is expected to be ", 2 * kAxes,
              ", but got: ", padding.size());
  TORCH_CHECK((self.dim() == kAxes + 1 || self.dim() == kAxes + 2) &&
                  c10::multiply_integers(self.sizes().slice(self.dim() - kAxes - 1)) > 0,
              "Expected ", kAxes + 1, "D or ", kAxes + 2,
              "D (batch mode) tensor with possibly 0 batch size and other non-zero dimensions for "
              "input, but got: ",
              self.sizes());
  at::DimVector sizes(self.sizes());
  for (int64_t axis = 0; axis < kAxes; ++axis) {
    const auto [before, after] = std::pair(padding[2 * axis], padding[2 * axis + 1]);
    int64_t& size = sizes[self.dim() - 1 - axis];
    TORCH_CHECK(
        !kReflects || std::max(before, after) < size,
        "Padding size should be less than the corresponding input dimension, but got: padding (",
        before, ", ", after, ") at dimension ", self.dim() - 1 - axis, " of input ", self.sizes());
    size += before + after;
    TORCH_CHECK(size > 0, "input ", self.sizes(), " is too small for the padding ", padding);
  }
  return sizes;
}

// CANN takes no negative padding, so we pad by the positive amounts and then crop by the negative.
struct SplitPadding {
  explicit SplitPadding(IntArrayRef padding) {
    for (const int64_t amount : padding) {
      added.push_back(std::max<int64_t>(amount, 0));
      cut.push_back(std::min<int64_t>(amount, 0));
      restored.push_back(-cut.back());
    }
  }
  bool cuts() const { return std::ranges::min(cut) < 0; }

  at::DimVector added, cut, restored;
};

template <int64_t kAxes, bool kReflects, auto& kEntry, auto& kBackwardEntry>
struct Padding {
  static Tensor forward(In self, IntArrayRef padding) {
    padded_sizes<kAxes, kReflects>(self, padding);
    const SplitPadding amounts(padding);
    Tensor out = empty_on(
        self, padded_sizes<kAxes, kReflects>(self, amounts.added), std::nullopt,
        self.dim() == kAxes + 2 ? self.suggest_memory_format() : at::MemoryFormat::Contiguous);
    launch<Launch::kMoving>(kEntry, self, amounts.added, out);
    return amounts.cuts() ? at::constant_pad_nd(out, amounts.cut) : out;
  }

  static Tensor backward(In grad, In self, IntArrayRef padding) {
    const auto sizes = padded_sizes<kAxes, kReflects>(self, padding);
    TORCH_CHECK(grad.sizes() == sizes, "grad_output has the shape ", grad.sizes(), " instead of ",
                IntArrayRef(sizes));
    const SplitPadding amounts(padding);
    Tensor out = empty_as(self);
    launch(kBackwardEntry, amounts.cuts() ? at::constant_pad_nd(grad, amounts.restored) : grad,
           self, amounts.added, out);
    return out;
  }

  static void define_both() {
    const std::string name = c10::str(kReflects ? "reflection" : "replication", "_pad", kAxes, "d");
    define(name, forward);
    define(name + "_backward", backward);
  }
};

}  // namespace

ATEN_KERNELS {
  Padding<1, true, aclnn::ReflectionPad1d, aclnn::ReflectionPad1dBackward>::define_both();
  Padding<2, true, aclnn::ReflectionPad2d, aclnn::ReflectionPad2dBackward>::define_both();
  Padding<3, true, aclnn::ReflectionPad3d, aclnn::ReflectionPad3dBackward>::define_both();
  Padding<1, false, aclnn::ReplicationPad1d, aclnn::ReplicationPad1dBackward>::define_both();
  Padding<2, false, aclnn::ReplicationPad2d, aclnn::ReplicationPad2dBackward>::define_both();
  Padding<3, false, aclnn::ReplicationPad3d, aclnn::ReplicationPad3dBackward>::define_both();
}

}  // namespace npu
