// The vendor's names for what ATen can say in a line or two. As composites they need no derivative
// and no meta kernel of their own.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>

#include "csrc/dispatch/custom/labels.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using Pair = std::tuple<Tensor, Tensor>;
using Number = const Scalar&;

Tensor fast_gelu(In self) {
  const Tensor wide = self.to(accumulation_type(self));
  return (wide * (wide * 1.702).sigmoid()).to(self.scalar_type());
}

// The product of the halves, and the activated one.
Pair gated_gelu(In self, int64_t dim, int64_t approximate, bool activate_left) {
  TORCH_CHECK(self.size(dim) % 2 == 0, "npu_geglu needs an even size in dimension ", dim,
              ", but got ", self.sizes());
  TORCH_CHECK(approximate == 0 || approximate == 1,
              "approximate must be 0 (none) or 1 (tanh), not ", approximate);
  const auto halves = self.tensor_split(2, dim);
  const Tensor gate = at::gelu(halves[activate_left ? 0 : 1], approximate == 1 ? "tanh" : "none");
  return {halves[activate_left ? 1 : 0] * gate, gate};
}

// Larger numbers name CANN's packed dtypes, such as int4.
Tensor convert(In self, int64_t dtype, std::optional<int64_t> input_dtype) {
  const auto label = [](int64_t code) {
    if (const std::optional<ScalarType> known = label_of_code(code)) return *known;
    TORCH_CHECK(code >= 0 && code < static_cast<int64_t>(ScalarType::Undefined),
                "npu_dtype_cast: ", code, " is no dtype");
    return static_cast<ScalarType>(code);
  };
  const ScalarType from = input_dtype ? label(*input_dtype) : label_of(self);
  if (from == self.scalar_type() && !c10::isBitsType(label(dtype))) {
    return self.to(label(dtype), /*non_blocking=*/false, /*copy=*/true);
  }
  static const auto narrow_cast = c10::Dispatcher::singleton()
                                      .findSchemaOrThrow("npu::_npu_narrow_cast", "")
                                      .typed<decltype(convert)>();
  return narrow_cast.call(self, dtype, input_dtype);
}

Tensor transpose(In self, IntArrayRef order, bool contiguous) {
  return self.permute(order).clone(contiguous ? at::MemoryFormat::Contiguous
                                              : at::MemoryFormat::Preserve);
}

Tensor transpose_and_reshape(In self, IntArrayRef order, IntArrayRef shape, bool transpose_first) {
  return transpose_first ? transpose(self, order, true).view(shape)
                         : transpose(self.reshape(shape), order, true);
}

// A size of -1 reaches to the end.
Tensor cut_out(In self, IntArrayRef offsets, IntArrayRef sizes) {
  TORCH_CHECK(std::ssize(offsets) == self.dim() && std::ssize(sizes) == self.dim(),
              "npu_slice needs an offset and a size for each of the ", self.dim(), " dimensions");
  Tensor part = self;
  for (int64_t dim = 0; dim < self.dim(); ++dim)
    part = part.narrow(dim, offsets[dim],
                       sizes[dim] == -1 ? self.size(dim) - offsets[dim] : sizes[dim]);
  return part.clone(at::MemoryFormat::Contiguous);
}

// The pairs run from the first dimension to the last, where PyTorch's run the other way.
Tensor pad_with_zeros(In self, IntArrayRef amounts) {
  TORCH_CHECK(std::ssize(amounts) == 2 * self.dim(), "npu_pad needs two amounts for each of the ",
              self.dim(), " dimensions");
  at::DimVector reversed;
  for (size_t end = amounts.size(); end > 0; end -= 2)
    reversed.append({amounts[end - 2], amounts[end - 1]});
  return at::constant_pad_nd(self, reversed);
}

// `axis` is what the vendor calls num_classes.
Tensor encode_one_hot(In self, int64_t axis, int64_t depth, Number on, Number off) {
  const Tensor hot = self.unsqueeze(-1) == arange_on(depth, self);
  return at::full_like(hot, off, at::kFloat).masked_fill_(hot, on).movedim(-1, axis).contiguous();
}

Pair with_int32_places(const Pair& found) {
  return {std::get<0>(found), std::get<1>(found).to(at::kInt)};
}

Pair channel_sums(In input, double /*eps*/) {
  const Tensor channels = input.transpose(0, 1).flatten(1).to(accumulation_type(input));
  return {channels.sum(1), channels.square().sum(1)};
}

Tensor renorm_gradient(In grad, In self, Number order, int64_t dim, Number most) {
  at::DimVector others = reduced_dims(self, std::nullopt);
  others.erase(others.begin() + wrap(dim, self));
  const Tensor x = self.to(accumulation_type(self));
  const Tensor norms = at::linalg_vector_norm(x, order, others, /*keepdim=*/true);
  const Tensor shares = x.abs() / norms;
  const bool by_largest = std::isinf(order.toDouble());
  const Tensor weights = by_largest ? (shares == 1) / (shares == 1).sum(others, true)
                                    : shares.pow(order.toDouble() - 1);
  const Tensor slopes = (x.sign() * weights).masked_fill(x == 0, 0);
  const Tensor inverse = (norms + 1e-7).reciprocal();
  const Tensor scaled = (grad - slopes * inverse * (grad * x).sum(others, true)) * inverse * most;
  return at::where(norms > most, scaled, grad).to(grad.scalar_type());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def("fast_gelu(Tensor self) -> Tensor", fast_gelu);
  library.def("npu_fast_gelu(Tensor self) -> Tensor", fast_gelu);
  library.def(
      "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, "
      "Tensor)",
      gated_gelu);
  library.def("npu_mish(Tensor self) -> Tensor", at::mish);
  library.def("npu_silu(Tensor self) -> Tensor", at::silu);
  library.def("npu_silu_(Tensor(a!) self) -> Tensor(a!)", at::silu_);
  library.def("npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", at::linear);
  library.def(
      "npu_bmmV2(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor",
      +[](In left, In right, IntArrayRef sizes) {
        const Tensor product = left.matmul(right);
        return sizes.empty() ? product : product.reshape(sizes);
      });

  library.def("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor", convert);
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
  library.def("npu_slice(Tensor self, int[] offsets, int[] size) -> Tensor", cut_out);
  library.def(
      "npu_slice.out(Tensor self, int[] offsets, int[] size, *, Tensor(a!) out) -> Tensor(a!)",
      +[](In self, IntArrayRef offsets, IntArrayRef sizes, Tensor& out) -> Tensor& {
        const Tensor part = cut_out(self, offsets, sizes);
        at::native::resize_output(out, part.sizes());
        return out.copy_(part);
      });
  library.def("npu_pad(Tensor input, int[] paddings) -> Tensor", pad_with_zeros);
  library.def(
      "npu_one_hot(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1, Scalar "
      "off_value=0) -> Tensor",
      encode_one_hot);

  library.def(
      "npu_sort_v2(Tensor self, int dim=-1, bool descending=False) -> Tensor",
      +[](In self, int64_t dim, bool descending) {
        return std::get<0>(self.sort(dim, descending));
      });
  library.def(
      "npu_max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      +[](In self, int64_t dim, bool keep) { return with_int32_places(self.max(dim, keep)); });
  library.def(
      "npu_min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      +[](In self, int64_t dim, bool keep) { return with_int32_places(self.min(dim, keep)); });
  library.def("batch_norm_reduce(Tensor input, float eps) -> (Tensor, Tensor)", channel_sums);
  library.def(
      "npu_renorm_backward(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor",
      renorm_gradient);
}

}  // namespace npu
