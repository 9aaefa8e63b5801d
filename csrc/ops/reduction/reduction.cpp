// Reductions: sums, means, extremes, norms and variances.
#include "abi/aclnn/reduction.h"

#include <ATen/MemoryOverlap.h>

#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"
#include "csrc/ops/reduction/index_range.h"
#include "csrc/ops/reduction/scaling.h"

namespace npu {
namespace {

namespace meta = at::meta;
using Dims = at::OptionalIntArrayRef;
using MaybeType = std::optional<ScalarType>;
using MaybeScalar = const std::optional<Scalar>&;

Tensor flatten_if_too_many_dims(In self) {
  return self.dim() > aclnn::kMaxRank ? flat(self) : self;
}

void sum(In self, Dims dims, bool keepdim, MaybeType /*dtype*/, Out out) {
  if (self.numel() == 0) return void(out.zero_());
  launch(aclnn::ReduceSum, self, reduced_dims(self, dims), keepdim, out.scalar_type(), out);
}

void mean(In self, Dims dims, bool keepdim, MaybeType /*dtype*/, Out out) {
  if (self.numel() == 0) return void(out.fill_(NAN));
  launch(aclnn::Mean, self, reduced_dims(self, dims), keepdim, out.scalar_type(), out);
}

void product(In self, int64_t dim, bool keepdim, MaybeType /*dtype*/, Out out) {
  if (self.numel() == 0) return void(out.fill_(1));
  // Left to itself, CANN multiplies in float32 for a boolean result, and on the 950 rounds the
  // float32 product of 16-bit factors to 16 bits.
  launch(aclnn::ProdDim, as_dtype(self, out.scalar_type()), wrap(dim, self), keepdim,
         out.scalar_type(), out);
}

template <auto& kEntry>
void extreme(In self, IntArrayRef dims, bool keepdim, Out out) {
  launch(kEntry, self, reduced_dims(self, dims), keepdim, out);
}

template <auto& kEntry>
Tensor overall_extreme(In self) {
  TORCH_CHECK(self.numel() > 0,
              "Expected reduction dim to be specified for input.numel() == 0. "
              "Specify the reduction dim with the 'dim' argument.");
  Tensor out = empty_on(self, {});
  extreme<kEntry>(flatten_if_too_many_dims(self), {}, false, out);
  return out;
}

template <auto& kEntry, auto kArgExtreme>
void extreme_with_index(In self, int64_t dim, bool keepdim, Out values, Out indices) {
  if (self.dim() == 0)
    return extreme_with_index<kEntry, kArgExtreme>(flat(self), 0, false, values, indices);
  require_int32_positions(self, dim);
  // The chips without bfloat16, such as the 310P, compare integers as float32 in this entry.
  const bool is_exact = chip().has_bfloat16 || self.is_floating_point() || self.itemsize() < 4;
  if (is_exact && try_launch(kEntry, self, wrap(dim, self), keepdim, values, indices)) return;
  const Tensor positions = kArgExtreme(self, dim, /*keepdim=*/true);
  values.copy_(self.gather(dim, positions).view(values.sizes()));
  indices.copy_(positions.view(indices.sizes()));
}

template <auto& kEntry>
void index_of_extreme(In self, std::optional<int64_t> dim, bool keepdim, Out out) {
  if (!dim || self.dim() == 0)
    return index_of_extreme<kEntry>(flat(self), 0, false, out.view(IntArrayRef()));
  require_int32_positions(self, *dim);
  launch(kEntry, self, wrap(*dim, self), keepdim, out);
}

template <auto& kEntry, bool kIfEmpty>
struct Logical {
  void operator()(In self, Out out) const {
    (*this)(flatten_if_too_many_dims(self), Dims(), false, out);
  }
  void operator()(In self, int64_t dim, bool keepdim, Out out) const {
    (*this)(self, Dims(dim), keepdim, out);
  }
  void operator()(In self, Dims dims, bool keepdim, Out out) const {
    if (self.numel() == 0) return void(out.fill_(kIfEmpty));
    if (dims && dims->empty()) return void(out.copy_(self != 0));
    const Tensor truth = out.scalar_type() == at::kBool ? out : empty_as(out, at::kBool);
    launch(kEntry, self.is_complex() ? self != 0 : self, reduced_dims(self, dims), keepdim, truth);
    out.copy_(truth);
  }
};

void vector_norm(In self, const Scalar& order, Dims dims, bool keepdim, MaybeType dtype, Out out) {
  if (self.numel() == 0) return void(out.zero_());
  if (out.scalar_type() == at::kDouble) throw Refusal("CANN computes norms only in float32");
  const Tensor magnitudes =
      self.is_complex() ? self.to(dtype.value_or(self.scalar_type())).abs() : self;
  launch(aclnn::LinalgVectorNorm, magnitudes, order, reduced_dims(self, dims), keepdim,
         out.scalar_type(), out);
}

std::tuple<Tensor, Tensor> variance_and_mean(In self, Dims named, MaybeScalar correction,
                                             bool keepdim) {
  TORCH_CHECK(self.is_floating_point() || self.is_complex(),
              "std and var only support floating point and complex dtypes");
  // Before the 950, CANN takes the deviations from a mean that it has rounded to the input's dtype.
  if (c10::isReducedFloatingType(self.scalar_type()) && !chip().is_950) {
    const auto [variance, average] =
        variance_and_mean(self.to(at::kFloat), named, correction, keepdim);
    return {variance.to(self.scalar_type()), average.to(self.scalar_type())};
  }
  const double ddof = correction.value_or(1).toDouble();
  const auto dims = reduced_dims(self, named);
  const auto sizes = reduced_shape(self, dims, keepdim);
  Tensor variance = empty_on(self, sizes);
  Tensor average = empty_on(self, sizes);
  if (self.is_complex()) {
    const auto [of_real, real] = variance_and_mean(at::real(self), named, correction, keepdim);
    const auto [of_imag, imag] = variance_and_mean(at::imag(self), named, correction, keepdim);
    return {of_real + of_imag, at::complex(real, imag)};
  }
  if (self.numel() == 0) return {variance.fill_(NAN), average.fill_(NAN)};
  const double count = static_cast<double>(self.numel()) / static_cast<double>(variance.numel());
  // CANN takes only an integer correction. With no degrees of freedom left it returns infinity
  // even for equal values.
  const bool is_native = ddof == std::floor(ddof) && ddof < count;
  if (!try_launch(aclnn::VarMean, self, dims, is_native ? static_cast<int64_t>(ddof) : 0, keepdim,
                  variance, average)) {
    const Tensor centre = self.mean(dims, /*keepdim=*/true);
    return {(self - centre).square_().sum(dims, keepdim).div_(std::max(count - ddof, 0.0)),
            centre.view(sizes)};
  }
  if (!is_native) variance.mul_(count / std::max(count - ddof, 0.0));
  return {variance, average};
}

std::tuple<Tensor, Tensor> std_and_mean(In self, Dims dims, MaybeScalar correction, bool keepdim) {
  const auto wide = as_dtype(self, accumulation_type(self));
  const ScalarType real = c10::toRealValueType(self.scalar_type());
  if (self.numel() == 0 || (real != at::kFloat && real != at::kBFloat16)) {
    const auto [variance, average] = variance_and_mean(*wide, dims, correction, keepdim);
    return {variance.sqrt_().to(real), average.to(self.scalar_type())};
  }
  // The standard deviation may fit in float32 although the variance does not.
  const Tensor scale = scale_of(*wide, reduced_dims(self, dims));
  const auto [variance, average] = variance_and_mean(*wide / scale, dims, correction, keepdim);
  const Tensor factor = scale.reshape(average.sizes());
  return {variance.sqrt_().mul_(factor).to(real), average.mul_(factor).to(self.scalar_type())};
}

template <auto kWithMean>
Tensor without_mean(In self, Dims dims, MaybeScalar correction, bool keepdim) {
  return std::get<0>(kWithMean(self, dims, correction, keepdim));
}

// Composed, since CANN's entry keeps a NaN of rank 0, and in 9.1.0 prints a line on each call.
Tensor nansum(In self, Dims dims, bool keepdim, MaybeType dtype) {
  if (!self.is_floating_point() && !self.is_complex()) return self.sum(dims, keepdim, dtype);
  return self.masked_fill(self.isnan(), 0).sum(dims, keepdim, dtype);
}

void norm(In self, MaybeScalar order, IntArrayRef dims, bool keepdim, Out out) {
  const ScalarType dtype =
      self.is_complex() ? c10::toComplexType(out.scalar_type()) : out.scalar_type();
  out.copy_(at::linalg_vector_norm(self.to(dtype), order.value_or(2), dims.empty() ? Dims() : dims,
                                   keepdim));
}

void renorm(In self, const Scalar& order, int64_t dim, const Scalar& most, Out out) {
  at::assert_no_partial_overlap(out, self);
  launch(aclnn::Renorm, self, order, wrap(dim, self), most, out);
}

Tensor trace(In self) {
  TORCH_CHECK(self.dim() == 2, "trace: expected a matrix, but got tensor with dim ", self.dim());
  return self.diagonal().sum();
}

}  // namespace

ATEN_KERNELS {
  define_structured<meta::structured_sum_dim_IntList>({"sum.dim_IntList", "IntList_out"},
                                                      Body<sum>());
  define_structured<meta::structured_mean_dim>("mean.dim", Body<mean>());
  define_structured<meta::structured_prod_dim_int>({"prod.dim_int", "int_out"}, Body<product>());
  define("prod", +[](In self, MaybeType dtype) { return flat(self).prod(0, false, dtype); });

  define_structured<meta::structured_amax>("amax", Body<extreme<aclnn::Amax>>());
  define_structured<meta::structured_amin>("amin", Body<extreme<aclnn::Amin>>());
  define_structured<meta::structured_aminmax, 2>(
      "aminmax", [](In self, std::optional<int64_t> dim, bool keepdim, Out least, Out most) {
        const IntArrayRef dims = dim ? IntArrayRef(*dim) : IntArrayRef();
        extreme<aclnn::Amin>(self, dims, keepdim, least);
        extreme<aclnn::Amax>(self, dims, keepdim, most);
      });
  define("max", overall_extreme<aclnn::Amax>);
  define("min", overall_extreme<aclnn::Amin>);
  define_structured<meta::structured_max_dim, 2>(
      {"max.dim", "dim_max"}, Body<extreme_with_index<aclnn::MaxDim, at::argmax>>());
  define_structured<meta::structured_min_dim, 2>(
      {"min.dim", "dim_min"}, Body<extreme_with_index<aclnn::MinDim, at::argmin>>());
  define_structured<meta::structured_argmax>("argmax", Body<index_of_extreme<aclnn::ArgMax>>());
  define_structured<meta::structured_argmin>("argmin", Body<index_of_extreme<aclnn::ArgMin>>());

  using All = Logical<aclnn::All, true>;
  using Any = Logical<aclnn::Any, false>;
  define_structured<meta::structured_all>({"all", "all_out"}, All());
  define_structured<meta::structured_all_dim>("all.dim", All());
  define_structured<meta::structured_all_dims>("all.dims", All());
  define_structured<meta::structured_any>({"any", "all_out"}, Any());
  define_structured<meta::structured_any_dim>("any.dim", Any());
  define_structured<meta::structured_any_dims>("any.dims", Any());
  define(
      "count_nonzero.dim_IntList",
      +[](In self, IntArrayRef dims) { return (self != 0).sum(dims); });

  define_structured<meta::structured_linalg_vector_norm>("linalg_vector_norm", Body<vector_norm>());
  define("var_mean.correction", variance_and_mean);
  define("std_mean.correction", std_and_mean);
  define("var.correction", without_mean<variance_and_mean>);
  define("std.correction", without_mean<std_and_mean>);

  define_structured<meta::structured_norm_ScalarOpt_dim>("norm.ScalarOpt_dim", Body<norm>());
  define_structured<meta::structured_norm_ScalarOpt_dim_dtype>(
      {"norm.ScalarOpt_dim_dtype", "dtype_out"},
      [](In self, MaybeScalar order, IntArrayRef dims, bool keepdim, ScalarType, Out out) {
        norm(self, order, dims, keepdim, out);
      });
  define_structured<meta::structured_renorm>("renorm", Body<renorm>());
  define("nansum", nansum);
  define("trace", trace);
  define("_aminmax", +[](In self) { return at::aminmax(self); });
  define(
      "_aminmax.dim",
      +[](In self, int64_t dim, bool keepdim) { return at::aminmax(self, dim, keepdim); });
}

}  // namespace npu
