// Reductions and scans.
#include "abi/aclnn/reduction.h"

#include <ATen/WrapDimUtils.h>

#include "emulator/opapi/kernel.h"
#include "emulator/ops/reduction/indices.h"

namespace emu {
namespace {

// To CANN an empty list of dimensions means all of them.
at::OptionalIntArrayRef or_all(IntArrayRef dims) {
  return dims.empty() ? at::OptionalIntArrayRef() : dims;
}

// Returns each of the dimensions once, or all of them if none is given.
at::DimVector distinct_dims(In self, IntArrayRef dims) {
  at::DimVector distinct;
  for (int64_t dim = 0; dim < std::max<int64_t>(self.dim(), 1); ++dim) {
    const auto names_it = [&](int64_t given) {
      return at::maybe_wrap_dim(given, self.dim()) == dim;
    };
    if (dims.empty() || std::ranges::any_of(dims, names_it)) distinct.push_back(dim);
  }
  return distinct;
}

void store_pair(Out first, Out second, const std::tuple<Tensor, Tensor>& values) {
  store_reduced(first, std::get<0>(values));
  store_reduced(second, std::get<1>(values));
}

// For an empty input, CANN fills the output whatever its shape.
void fill_with(In out, float value) { out.copy_(at::scalar_tensor(value)); }

void mean_kernel(In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  if (self.numel() == 0) return fill_with(out, NAN);
  const Tensor terms = converted(self, dtype);
  if (!c10::isIntegralType(dtype, /*includeBool=*/false))
    return store_reduced(out, at::cpu::mean(terms, or_all(dims), keepdim, dtype));
  store_reduced(out, terms.sum(or_all(dims), keepdim).div(self.numel() / out.numel(), "trunc"));
}

// Multiplies the values as `reduce` says, in the dtype that CANN uses.
template <class Reduce>
void product_kernel(In self, Out out, const Reduce& reduce) {
  if (self.numel() == 0) return fill_with(out, 1);
  const bool on_950 = chip_family() == Family::k950;
  ScalarType dtype = out.scalar_type();
  if (dtype == at::kBool && !on_950) dtype = at::kFloat;
  // The 950 skips the cast from 16 bits to float32, so its product is rounded to 16 bits.
  if (dtype == at::kFloat && on_950 && c10::isReducedFloatingType(self.scalar_type()))
    dtype = self.scalar_type();
  store_reduced(out, reduce(widened(converted(self, dtype))).to(dtype));
}

// The 310P compares int64 values as float32.
Tensor compared_with_index(In self) {
  const bool narrows = self.scalar_type() == at::kLong && chip_family() == Family::k310P;
  return narrows ? self.to(at::kFloat) : self;
}

void store_extreme(In self, Out values, Out indices, const std::tuple<Tensor, Tensor>& found) {
  store_reduced(values, std::get<0>(found));
  store_reduced(indices, through_int32_before_950(std::get<1>(found), self));
}

// Every dtype is computed in float32, even float64. An order of 2^31 stands for infinity.
void norm_kernel(In self, const Scalar& order, IntArrayRef dims, bool keepdim, Out out) {
  if (self.numel() == 0) return fill_with(out, 0);
  auto power = static_cast<float>(order.toDouble());
  if (std::abs(power) == 0x1p31F) power *= INFINITY;
  const bool is_direct =
      self.scalar_type() == out.scalar_type() && self.itemsize() == 2 && self.is_floating_point();
  store_reduced(out, at::cpu::linalg_vector_norm(is_direct ? self : converted(self, at::kFloat),
                                                 power, or_all(dims), keepdim));
}

enum class Spread : uint8_t { kVariance, kDeviation };

// `mean` is undefined for the entries that do not return it.
void spread_kernel(Spread kind, In self, IntArrayRef dims, int64_t correction, bool keepdim,
                   In spread, In mean) {
  if (self.numel() == 0) {
    if (mean.defined()) fill_with(mean, NAN);
    return fill_with(spread, NAN);
  }
  const bool on_950 = chip_family() == Family::k950;
  const int64_t count = self.numel() / std::max<int64_t>(spread.numel(), 1);
  const bool has_freedom = correction < count;
  auto [variance, average] =
      at::cpu::var_mean(widened(self), or_all(dims), Scalar(has_freedom ? correction : 0), keepdim);
  if (!has_freedom && on_950 && mean.defined()) {
    variance.div_(0);
  } else if (!has_freedom) {
    variance.fill_(count == 1 ? NAN : INFINITY);
  } else if (self.itemsize() == 2 && !on_950) {
    // The deviations are taken from a mean that a first kernel has rounded to 16 bits.
    const Tensor error = average - average.to(self.scalar_type());
    variance.addcmul_(error, error,
                      static_cast<double>(count) / static_cast<double>(count - correction));
  }
  if (kind == Spread::kDeviation) variance.sqrt_();
  store_reduced(spread, variance.to(self.scalar_type()));
  if (mean.defined()) store_reduced(mean, average.to(self.scalar_type()));
}

}  // namespace

KERNEL(ReduceSum, [](In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  if (self.numel() == 0) return fill_with(out, 0);
  store_reduced(out, at::cpu::sum(self, or_all(dims), keepdim, dtype));
});
KERNEL(ReduceNansum, [](In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  if (self.numel() == 0) return fill_with(out, 0);
  // A tensor of rank 0 is returned as it is, even if it is NaN.
  store_reduced(out, self.dim() == 0 ? self : at::nansum(self, or_all(dims), keepdim, dtype));
});
KERNEL(Mean, mean_kernel);
KERNEL(ProdDim, [](In self, int64_t dim, bool keepdim, ScalarType /*dtype*/, Out out) {
  product_kernel(self, out, [&](In factors) { return at::cpu::prod(factors, dim, keepdim); });
});
KERNEL(Prod, [](In self, ScalarType /*dtype*/, Out out) {
  product_kernel(self, out, [](In factors) { return factors.prod(); });
});

KERNEL(Amax, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::amax(self, dims, keepdim));
});
KERNEL(Amin, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::amin(self, dims, keepdim));
});
KERNEL(Max, [](In self, Out out) { store_reduced(out, at::cpu::max(self)); });
KERNEL(Min, [](In self, Out out) { store_reduced(out, at::cpu::min(self)); });
KERNEL(Aminmax, [](In self, IntArrayRef dims, bool keepdim, Out least, Out most) {
  store_pair(least, most, {self.amin(dims, keepdim), self.amax(dims, keepdim)});
});
KERNEL(AminmaxAll,
       [](In self, Out least, Out most) { store_pair(least, most, at::aminmax(self)); });
KERNEL(AminmaxDim, [](In self, int64_t dim, bool keepdim, Out least, Out most) {
  store_pair(least, most, at::aminmax(self, dim, keepdim));
});
KERNEL(MaxDim, [](In self, int64_t dim, bool keepdim, Out values, Out indices) {
  store_extreme(self, values, indices, at::cpu::max(compared_with_index(self), dim, keepdim));
});
KERNEL(MinDim, [](In self, int64_t dim, bool keepdim, Out values, Out indices) {
  store_extreme(self, values, indices, at::cpu::min(compared_with_index(self), dim, keepdim));
});
KERNEL(ArgMax, [](In self, int64_t dim, bool keepdim, Out out) {
  store_reduced(out, through_int32(at::cpu::argmax(comparable(self), dim, keepdim), self));
});
KERNEL(ArgMin, [](In self, int64_t dim, bool keepdim, Out out) {
  const Tensor indices = at::cpu::argmin(self, dim, keepdim);
  store_reduced(out, chip_family() == Family::k310P ? through_int32(indices, self) : indices);
});

KERNEL(All, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::all(self, or_all(dims), keepdim));
});
KERNEL(Any, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  if (self.numel() == 0) return fill_with(out, 0);
  store_reduced(out, at::cpu::any(self, IntArrayRef(distinct_dims(self, dims)), keepdim));
});

KERNEL(LinalgVectorNorm,
       [](In self, const Scalar& order, IntArrayRef dims, bool keepdim, ScalarType /*dtype*/,
          Out out) { norm_kernel(self, order, dims, keepdim, out); });
KERNEL(Norm, norm_kernel);
KERNEL(LogSumExp, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  if (self.numel() == 0) return fill_with(out, -INFINITY);
  store_reduced(out,
                at::logsumexp(converted(self, at::kFloat), distinct_dims(self, dims), keepdim));
});
KERNEL(Trace, [](In self, Out out) { store_reduced(out, self.diagonal().sum()); });
KERNEL(Renorm, [](In self, const Scalar& order, int64_t dim, const Scalar& most, Out out) {
  at::DimVector others = distinct_dims(self, {});
  others.erase(others.begin() + at::maybe_wrap_dim(dim, self.dim()));
  const Tensor norms =
      at::linalg_vector_norm(widened(self), order, IntArrayRef(others), /*keepdim=*/true);
  const Tensor factors = at::where(norms > most, most / (norms + 1e-7), 1);
  store(out, self * (chip_family() == Family::k950 ? factors : factors.to(self.scalar_type())));
});
IN_PLACE(Renorm);

KERNEL(VarMean, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out var, Out mean) {
  spread_kernel(Spread::kVariance, self, dims, correction, keepdim, var, mean);
});
KERNEL(VarCorrection, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out out) {
  spread_kernel(Spread::kVariance, self, dims, correction, keepdim, out, Tensor());
});
KERNEL(StdMeanCorrection,
       [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out deviation, Out mean) {
         spread_kernel(Spread::kDeviation, self, dims, correction, keepdim, deviation, mean);
       });
KERNEL(Std, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out out) {
  spread_kernel(Spread::kDeviation, self, dims, correction, keepdim, out, Tensor());
});

KERNEL(Cumsum, [](In self, int64_t dim, ScalarType dtype, Out out) {
  store(out, at::cpu::cumsum(self, dim, dtype));
});
KERNEL(Cumprod, [](In self, const Scalar& dim, aclDataType /*dtype*/, Out out) {
  store(out, at::cpu::cumprod(self.to(out.scalar_type()), dim.toLong()));
});
KERNEL(Cummax, [](In self, int64_t dim, Out values, Out indices) {
  store(values, indices, at::cummax(self, dim));
});
// Before the 950, int32 values have only the precision of float32.
KERNEL(Cummin, [](In self, int64_t dim, Out values, Out indices) {
  const bool narrows = self.scalar_type() == at::kInt && chip_family() != Family::k950;
  store(values, indices, at::cummin(narrows ? self.to(at::kFloat) : self, dim));
});

}  // namespace emu
