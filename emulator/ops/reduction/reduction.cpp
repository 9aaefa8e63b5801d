// Reductions and scans.
#include "abi/aclnn/reduction.h"

#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

// To CANN an empty list of dimensions means all of them.
at::OptionalIntArrayRef or_all(IntArrayRef dims) {
  return dims.empty() ? at::OptionalIntArrayRef() : dims;
}

void store_pair(Out first, Out second, const std::tuple<Tensor, Tensor>& values) {
  store_reduced(first, std::get<0>(values));
  store_reduced(second, std::get<1>(values));
}

}  // namespace

KERNEL(ReduceSum, [](In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::sum(self, or_all(dims), keepdim, dtype));
});
KERNEL(Mean, [](In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::mean(self, or_all(dims), keepdim, dtype));
});
KERNEL(ProdDim, [](In self, int64_t dim, bool keepdim, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::prod(self, dim, keepdim, dtype));
});
KERNEL(Amax, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::amax(self, dims, keepdim));
});
KERNEL(Amin, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::amin(self, dims, keepdim));
});
KERNEL(MaxDim, [](In self, int64_t dim, bool keepdim, Out values, Out indices) {
  store_pair(values, indices, at::cpu::max(self, dim, keepdim));
});
KERNEL(MinDim, [](In self, int64_t dim, bool keepdim, Out values, Out indices) {
  store_pair(values, indices, at::cpu::min(self, dim, keepdim));
});
KERNEL(ArgMax, [](In self, int64_t dim, bool keepdim, Out out) {
  store_reduced(out, at::cpu::argmax(self, dim, keepdim));
});
KERNEL(ArgMin, [](In self, int64_t dim, bool keepdim, Out out) {
  store_reduced(out, at::cpu::argmin(self, dim, keepdim));
});
KERNEL(All, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::all(self, or_all(dims), keepdim));
});
KERNEL(Any, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::any(self, or_all(dims), keepdim));
});
KERNEL(Cumsum, [](In self, int64_t dim, ScalarType dtype, Out out) {
  store(out, at::cpu::cumsum(self, dim, dtype));
});
KERNEL(Cumprod, [](In self, const Scalar& dim, ScalarType dtype, Out out) {
  store(out, at::cpu::cumprod(self, dim.toLong(), dtype));
});
KERNEL(LinalgVectorNorm,
       [](In self, const Scalar& order, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
         store_reduced(out, at::cpu::linalg_vector_norm(self, order, or_all(dims), keepdim, dtype));
       });
KERNEL(VarMean, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out var, Out mean) {
  store_pair(var, mean, at::cpu::var_mean(self, or_all(dims), Scalar(correction), keepdim));
});

KERNEL(Max, [](In self, Out out) { store_reduced(out, at::cpu::max(self)); });
KERNEL(Min, [](In self, Out out) { store_reduced(out, at::cpu::min(self)); });
KERNEL(Norm, [](In self, const Scalar& order, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::cpu::linalg_vector_norm(widened(self), order, or_all(dims), keepdim));
});

KERNEL(Aminmax, [](In self, IntArrayRef dims, bool keepdim, Out least, Out most) {
  store_pair(least, most, {self.amin(dims, keepdim), self.amax(dims, keepdim)});
});
KERNEL(AminmaxAll,
       [](In self, Out least, Out most) { store_pair(least, most, at::aminmax(self)); });
KERNEL(AminmaxDim, [](In self, int64_t dim, bool keepdim, Out least, Out most) {
  store_pair(least, most, at::aminmax(self, dim, keepdim));
});
KERNEL(Cummax, [](In self, int64_t dim, Out values, Out indices) {
  store(values, indices, at::cummax(self, dim));
});
KERNEL(Cummin, [](In self, int64_t dim, Out values, Out indices) {
  store(values, indices, at::cummin(self, dim));
});
KERNEL(LogSumExp, [](In self, IntArrayRef dims, bool keepdim, Out out) {
  store_reduced(out, at::logsumexp(widened(self), dims, keepdim));
});
KERNEL(Prod, [](In self, ScalarType dtype, Out out) { store_reduced(out, at::prod(self, dtype)); });
KERNEL(ReduceNansum, [](In self, IntArrayRef dims, bool keepdim, ScalarType dtype, Out out) {
  store_reduced(out, at::nansum(self, or_all(dims), keepdim, dtype));
});
KERNEL(Std, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out out) {
  store_reduced(out, at::std(self, or_all(dims), Scalar(correction), keepdim));
});
KERNEL(VarCorrection, [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out out) {
  store_reduced(out, at::var(self, or_all(dims), Scalar(correction), keepdim));
});
KERNEL(StdMeanCorrection,
       [](In self, IntArrayRef dims, int64_t correction, bool keepdim, Out deviation, Out mean) {
         store_pair(deviation, mean, at::std_mean(self, or_all(dims), Scalar(correction), keepdim));
       });
KERNEL(Trace, [](In self, Out out) { store_reduced(out, self.diagonal().sum()); });
KERNEL(Renorm, [](In self, const Scalar& order, int64_t dim, const Scalar& most, Out out) {
  store(out, at::renorm(self, order, dim, most));
});
IN_PLACE(Renorm);

}  // namespace emu
