// Deformable convolution, as bilinear sampling followed by an ordinary convolution.
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/conv/bilinear_sample.h"

namespace npu {
namespace {

constexpr Schema kDeformableConv2d(R"(
    npu_deformable_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor? bias,
        int[2] kernel_size, int[] stride, int[] padding, int[4] dilation=[1,1,1,1], int groups=1,
        int deformable_groups=1, bool modulated=True) -> (Tensor, Tensor))");

// The second output holds the samples: one patch of the kernel's size for each output pixel.
Results deformable_conv2d(Arguments<kDeformableConv2d> a) {
  a.check_rank("input", 4, 4);
  a.check_rank("weight", 4, 4);
  a.check_rank("offset", 4, 4);
  In input = a.tensor("input");
  const IntArrayRef kernel = *a.integers("kernel_size");
  const IntArrayRef stride = *a.integers("stride");
  const IntArrayRef padding = *a.integers("padding");
  const IntArrayRef dilation = *a.integers("dilation");
  a.check(kernel.size() == 2 && stride.size() == 4 && padding.size() == 4 && dilation.size() == 4,
          "kernel_size needs 2 numbers, and stride, padding and dilation 4 each");
  const int64_t groups = a.integer("deformable_groups");
  const int64_t planes = a.flag("modulated") ? 3 : 2;
  Shape expected{input.sym_size(0), planes * groups * kernel[0] * kernel[1]};
  for (const size_t i : {0, 1}) {
    const int64_t lost =
        dilation[i + 2] * (kernel[i] - 1) + 1 - padding[2 * i] - padding[2 * i + 1];
    a.check(stride[i + 2] > 0, "stride must be positive");
    expected.push_back((input.sym_sizes()[i + 2] - lost) / stride[i + 2] + 1);
  }
  In offset = a.tensor("offset");
  a.check(offset.sym_sizes() == c10::SymIntArrayRef(expected), "offset has the shape ",
          offset.sym_sizes(), " instead of ", c10::SymIntArrayRef(expected));

  // The shape is [planes, N * groups, rows, kernel rows, columns, kernel columns].
  const Tensor shifts = offset.to(accumulation_type(input))
                            .unflatten(1, {planes, groups, kernel[0], kernel[1]})
                            .permute({1, 0, 2, 5, 3, 6, 4})
                            .flatten(1, 2);
  const auto positions = [&](size_t i) {
    return at::arange(Scalar(expected[i + 2]), shifts.options()).unsqueeze(1) * stride[i + 2] +
           at::arange(kernel[i], shifts.options()) * dilation[i + 2] - padding[2 * i];
  };
  const auto as_image = [](In plane) { return plane.flatten(3).flatten(1, 2); };
  Tensor patches = bilinear_sample(input.unflatten(1, {groups, -1}).flatten(0, 1),
                                   as_image(shifts[0] + positions(1)),
                                   as_image(shifts[1] + positions(0).unsqueeze(-1).unsqueeze(-1)));
  if (planes == 3) patches = patches * as_image(shifts[2]).unsqueeze(1);
  patches = patches.unflatten(0, {-1, groups}).flatten(1, 2).to(input.scalar_type());
  const std::array<int64_t, 2> ones{1, 1};
  return {at::conv2d(patches, a.tensor("weight"), a["bias"].toOptional<Tensor>(), kernel,
                     std::array<int64_t, 2>{}, ones, a.integer("groups")),
          patches};
}

}  // namespace

NPU_OPERATORS { define_composite<kDeformableConv2d, deformable_conv2d>(library); }

}  // namespace npu
