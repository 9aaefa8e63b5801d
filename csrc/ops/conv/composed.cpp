// Operators of the vendor's that are a page of ATen's: two for vision, and some for training.
#include "abi/aclnn/random.h"
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

// Bilinear samples of [N, C, H, W] at pixel coordinates of shape [N, rows, columns]; 0 outside.
Tensor sample(In image, In x, In y) {
  const auto unit = [](In place, const SymInt& size) { return (2 * place + 1) / Scalar(size) - 1; };
  const auto grid = at::broadcast_tensors({unit(x, image.sym_size(3)), unit(y, image.sym_size(2))});
  return at::grid_sampler(image.to(x.scalar_type()), at::stack(grid, -1), /*interpolation_mode=*/0,
                          /*padding_mode=*/0, /*align_corners=*/false);
}

// The second result has the samples: for each element of the first, a patch of the kernel's size.
Results deformable_conv2d(Arguments& a) {
  for (const char* name : {"input", "weight", "offset"}) a.check_rank(name, 4, 4);
  In input = a.tensor("input");
  const IntArrayRef kernel = *a.integers("kernel_size");
  const IntArrayRef stride = *a.integers("stride");
  const IntArrayRef padding = *a.integers("padding");
  const IntArrayRef dilation = *a.integers("dilation");
  a.check(kernel.size() == 2 && stride.size() == 4 && padding.size() == 4 && dilation.size() == 4,
          "kernel_size needs 2 numbers, and stride, padding and dilation 4 each");
  const int64_t groups = a.integer("deformable_groups");
  const int64_t planes = a.flag("modulated") ? 3 : 2;
  Shape wanted{input.sym_size(0), planes * groups * kernel[0] * kernel[1]};
  for (const size_t i : {0, 1}) {
    const int64_t lost =
        dilation[i + 2] * (kernel[i] - 1) + 1 - padding[2 * i] - padding[2 * i + 1];
    a.check(stride[i + 2] > 0, "stride must be positive");
    wanted.push_back((input.sym_sizes()[i + 2] - lost) / stride[i + 2] + 1);
  }
  In offset = a.tensor("offset");
  a.check(offset.sym_sizes() == c10::SymIntArrayRef(wanted), "offset has the shape ",
          offset.sym_sizes(), " instead of ", c10::SymIntArrayRef(wanted));

  // [planes, N * groups, rows, kernel's rows, columns, kernel's columns]
  const Tensor shifts = offset.to(accumulation_type(input))
                            .unflatten(1, {planes, groups, kernel[0], kernel[1]})
                            .permute({1, 0, 2, 5, 3, 6, 4})
                            .flatten(1, 2);
  const auto places = [&](size_t i) {
    return at::arange(Scalar(wanted[i + 2]), shifts.options()).unsqueeze(1) * stride[i + 2] +
           at::arange(kernel[i], shifts.options()) * dilation[i + 2] - padding[2 * i];
  };
  const auto as_image = [](In plane) { return plane.flatten(3).flatten(1, 2); };
  Tensor patches =
      sample(input.unflatten(1, {groups, -1}).flatten(0, 1), as_image(shifts[0] + places(1)),
             as_image(shifts[1] + places(0).unsqueeze(-1).unsqueeze(-1)));
  if (planes == 3) patches = patches * as_image(shifts[2]).unsqueeze(1);
  patches = patches.unflatten(0, {-1, groups}).flatten(1, 2).to(input.scalar_type());
  const std::array<int64_t, 2> ones{1, 1};
  return {at::conv2d(patches, a.tensor("weight"), a["bias"].toOptional<Tensor>(), kernel,
                     std::array<int64_t, 2>{}, ones, a.integer("groups")),
          patches};
}

// Along one axis of each region, [regions, bins * samples] each.
struct Samples {
  Tensor places, weights;
};

Samples samples_along(In start, In end, int64_t bins, int64_t count, const SymInt& size,
                      bool aligned) {
  const Tensor bin = (aligned ? end - start : (end - start).clamp_min(1)).view({-1, 1, 1}) / bins;
  const Tensor counts = count > 0 ? at::full_like(bin, count) : bin.ceil().clamp_min(1);
  if (count <= 0) count = counts.numel() > 0 ? counts.max().item<int64_t>() : 1;
  const Tensor steps = at::arange(count, bin.options());
  const Tensor places =
      start.view({-1, 1, 1}) +
      (at::arange(bins, bin.options()).unsqueeze(1) + (steps + 0.5) / counts) * bin;
  const Tensor used = (steps < counts) & (places >= -1) & (places <= Scalar(size));
  return {places.clamp(0, Scalar(size - 1)).flatten(1), (used / counts).flatten(1)};
}

// roi_end_mode 1 counts the last pixel as part of a region, and 3 is torchvision's aligned=True.
Results roi_align(Arguments& a) {
  a.check_rank("self", 4, 4);
  In images = a.tensor("self");
  const Tensor regions = a.tensor("rois").to(accumulation_type(images));
  const int64_t mode = a.integer("roi_end_mode");
  const int64_t rows = a.integer("pooled_height");
  const int64_t columns = a.integer("pooled_width");
  a.check(regions.dim() == 2 && regions.sym_size(1) == 5, "rois needs the shape [N, 5]");
  a.check(mode == 0 || mode == 1 || mode == 3, "roi_end_mode must be 0, 1 or 3, not ", mode);
  a.check(rows > 0 && columns > 0, "the pooled sizes must be positive");
  const Tensor image_indices = regions.narrow(1, 0, 1).trunc();
  assert_all(is_between(image_indices, 0, Scalar(images.sym_size(0) - 1)),
             "npu_roi_align: the first column of rois is out of range for the batch of images");
  const auto along = [&](int64_t axis, int64_t bins) {
    const auto edge = [&](int64_t column, int extra) {
      return (regions.select(1, column) + extra) * a.real("spatial_scale") - (mode == 3 ? 0.5 : 0);
    };
    return samples_along(edge(1 + axis, 0), edge(3 + axis, mode == 1 ? 1 : 0), bins,
                         a.integer("sample_num"), images.sym_size(3 - axis), mode == 3);
  };
  const Samples x = along(0, columns);
  const Samples y = along(1, rows);
  // The images lie one below the other, so that one call samples them all.
  const Tensor heights = y.places + image_indices * Scalar(images.sym_size(2));
  const auto grid = at::broadcast_tensors({x.places.unsqueeze(1), heights.unsqueeze(2)});
  const Tensor values =
      sample(images.transpose(0, 1).flatten(1, 2).unsqueeze(0), grid[0].flatten(0, 1).unsqueeze(0),
             grid[1].flatten(0, 1).unsqueeze(0));
  const Tensor weighted = values[0].unflatten_symint(1, heights.sym_sizes()) *
                          (x.weights.unsqueeze(1) * y.weights.unsqueeze(2));
  const Tensor pooled = weighted.unflatten(3, {columns, -1}).unflatten(2, {rows, -1}).sum({3, 5});
  return {pooled.transpose(0, 1).contiguous().to(images.scalar_type())};
}

Results gather_sparse_index(Arguments& a) {
  In index = a.tensor("index");
  a.check_rank("index", 1, 7);
  return {
      a.tensor("input").index_select(0, index.flatten()).unflatten_symint(0, index.sym_sizes())};
}

// The powers are those of the steps already taken.
Results apply_adam_w(Arguments& a) {
  a.check(a.has("var"), "it updates its results, which must be passed as out=(var, m, v)");
  a.check(a.flag("amsgrad") <= a.given("max_grad_norm"), "amsgrad needs max_grad_norm");
  const double beta1 = a.real("beta1");
  const double beta2 = a.real("beta2");
  In weights = a.tensor("var");
  for (const char* name : {"m", "v", "grad", "max_grad_norm"}) {
    In tensor = a.tensor(name);
    if (!tensor.defined() || (name == std::string_view("max_grad_norm") && !a.flag("amsgrad")))
      continue;
    a.check(tensor.sym_sizes() == weights.sym_sizes(), name, " has the shape ", tensor.sym_sizes(),
            ", but var has ", weights.sym_sizes());
  }
  // The square of a gradient need not fit in float16.
  const auto wide = [&](const char* name) { return a.tensor(name).to(accumulation_type(weights)); };
  const Tensor grad = a.flag("maximize") ? -wide("grad") : wide("grad");
  const Tensor mean = wide("m").lerp_(grad, 1 - beta1);
  Tensor square = wide("v").mul_(beta2).addcmul_(grad, grad, 1 - beta2);
  a.tensor("m").copy_(mean);
  a.tensor("v").copy_(square);
  if (a.flag("amsgrad")) {
    square = wide("max_grad_norm").maximum(square);
    a.tensor("max_grad_norm").copy_(square);
  }
  const Tensor spread = (square / (1 - a.real("beta2_power") * beta2)).sqrt() + a.real("epsilon");
  weights.copy_(wide("var")
                    .mul_(1 - a.real("lr") * a.real("weight_decay"))
                    .addcdiv_(mean, spread, -a.real("lr") / (1 - a.real("beta1_power") * beta1)));
  return {weights, a.tensor("m"), a.tensor("v")};
}

// The mask has a bit for each element.
Results dropout(Arguments& a) {
  In x = a.tensor("self");
  const double chance = a.real("p");
  a.check(chance >= 0 && chance <= 1, "p must lie between 0 and 1, not ", chance);
  const Tensor mask = a.result({blocks_in(x.sym_numel(), 128) * 16}, at::kByte);
  if (!a.is_meta()) {
    with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, std::nullopt,
              x.device().index(), [&](auto& entry, const auto&... seed) {
                launch(entry, x.sizes(), chance, seed..., at::kFloat, mask);
              });
  }
  const Tensor y = a.result_like(x);
  a.launch(aclnn::DropoutDoMask, x, mask, chance, y);
  return {y, mask};
}

Results dropout_backward(Arguments& a) {
  const Tensor grad = a.result_like(a.tensor("grad_output"));
  a.launch(aclnn::DropoutDoMask, a.tensor("grad_output"), a.tensor("mask"), a.real("p"), grad);
  return {grad};
}

constexpr Derivative kDropoutDerivative{
    .by = "self", .keeps = "1", .compute = [](Backward& b) {
      return b.call("npu_dropout_backward", {{"grad_output", b.grads[0]}, {"mask", b.outputs[1]}});
    }};

Results add_product_in_float32(Arguments& a) {
  for (const char* name : {"x", "weight", "C"}) a.check_rank(name, 2, 2);
  Tensor sum = a.tensor("C");
  a.check(sum.scalar_type() == at::kFloat, "C must be float32, not ", sum.scalar_type());
  sum.addmm_(a.tensor("x").t().to(at::kFloat), a.tensor("weight").to(at::kFloat));
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_composite(library, R"(
      npu_deformable_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor? bias,
          int[2] kernel_size, int[] stride, int[] padding, int[4] dilation=[1,1,1,1],
          int groups=1, int deformable_groups=1, bool modulated=True) -> (Tensor, Tensor))",
                   deformable_conv2d);
  define_composite(library, R"(
      npu_roi_align(Tensor self, Tensor rois, float spatial_scale, int pooled_height,
          int pooled_width, int sample_num, int roi_end_mode) -> Tensor)",
                   roi_align);
  define_composite(library, "npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor",
                   gather_sparse_index);
  define_composite(library, R"(
      npu_apply_adam_w(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay,
          Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm,
          bool? amsgrad, bool? maximize) -> (Tensor, Tensor, Tensor))",
                   apply_adam_w);
  define_composite(library, R"(
      npu_apply_adam_w.out(Scalar beta1_power, Scalar beta2_power, Scalar lr,
          Scalar weight_decay, Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad,
          Tensor? max_grad_norm, bool? amsgrad, bool? maximize, *, Tensor(a!) var, Tensor(b!) m,
          Tensor(c!) v) -> (Tensor(a!), Tensor(b!), Tensor(c!)))",
                   apply_adam_w);
  define_operator(library, "_npu_dropout(Tensor self, float p) -> (Tensor, Tensor)", dropout,
                  kDropoutDerivative);
  define_operator(library, R"(
      npu_dropout_backward(Tensor grad_output, Tensor mask, float p) -> Tensor)",
                  dropout_backward);
}

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_composite(library, "_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()",
                   add_product_in_float32);
}

}  // namespace npu
