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

KERNEL(ReduceSum, [](In self, IntArrayRef dims, bool keep, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::sum(self, or_all(dims), keep, dtype));
});
KERNEL(Mean, [](In self, IntArrayRef dims, bool keep, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::mean(self, or_all(dims), keep, dtype));
});
KERNEL(ProdDim, [](In self, int64_t dim, bool keep, ScalarType dtype, Out out) {
  store_reduced(out, at::cpu::prod(self, dim, keep, dtype));
});
KERNEL(Amax, [](In self, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::cpu::amax(self, dims, keep));
});
KERNEL(Amin, [](In self, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::cpu::amin(self, dims, keep));
});
KERNEL(MaxDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store_pair(values, indices, at::cpu::max(self, dim, keep));
});
KERNEL(MinDim, [](In self, int64_t dim, bool keep, Out values, Out indices) {
  store_pair(values, indices, at::cpu::min(self, dim, keep));
});
KERNEL(ArgMax, [](In self, int64_t dim, bool keep, Out out) {
  store_reduced(out, at::cpu::argmax(self, dim, keep));
});
KERNEL(ArgMin, [](In self, int64_t dim, bool keep, Out out) {
  store_reduced(out, at::cpu::argmin(self, dim, keep));
});
KERNEL(All, [](In self, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::cpu::all(self, or_all(dims), keep));
});
KERNEL(Any, [](In self, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::cpu::any(self, or_all(dims), keep));
});
KERNEL(Cumsum, [](In self, int64_t dim, ScalarType dtype, Out out) {
  store(out, at::cpu::cumsum(self, dim, dtype));
});
KERNEL(Cumprod, [](In self, const Scalar& dim, ScalarType dtype, Out out) {
  store(out, at::cpu::cumprod(self, dim.toLong(), dtype));
});
KERNEL(LinalgVectorNorm,
       [](In self, const Scalar& order, IntArrayRef dims, bool keep, ScalarType dtype, Out out) {
         store_reduced(out, at::cpu::linalg_vector_norm(self, order, or_all(dims), keep, dtype));
       });
KERNEL(VarMean, [](In self, IntArrayRef dims, int64_t correction, bool keep, Out var, Out mean) {
  store_pair(var, mean, at::cpu::var_mean(self, or_all(dims), Scalar(correction), keep));
});

KERNEL(Max, [](In self, Out out) { store_reduced(out, at::cpu::max(self)); });
KERNEL(Min, [](In self, Out out) { store_reduced(out, at::cpu::min(self)); });
KERNEL(Norm, [](In self, const Scalar& order, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::cpu::linalg_vector_norm(widened(self), order, or_all(dims), keep));
});

KERNEL(Aminmax, [](In self, IntArrayRef dims, bool keep, Out least, Out most) {
  store_pair(least, most, {self.amin(dims, keep), self.amax(dims, keep)});
});
KERNEL(AminmaxAll,
       [](In self, Out least, Out most) { store_pair(least, most, at::aminmax(self)); });
KERNEL(AminmaxDim, [](In self, int64_t dim, bool keep, Out least, Out most) {
  store_pair(least, most, at::aminmax(self, dim, keep));
});
KERNEL(Cummax, [](In self, int64_t dim, Out values, Out indices) {
  store(values, indices, at::cummax(self, dim));
});
KERNEL(Cummin, [](In self, int64_t dim, Out values, Out indices) {
  store(values, indices, at::cummin(self, dim));
});
KERNEL(LogSumExp, [](In self, IntArrayRef dims, bool keep, Out out) {
  store_reduced(out, at::logsumexp(widened(self), dims, keep));
});
KERNEL(Prod, [](In self, ScalarType dtype, Out out) { store_reduced(out, at::prod(self, dtype)); });
KERNEL(ReduceNansum, [](In self, IntArrayRef dims, bool keep, ScalarType dtype, Out out) {
  store_reduced(out, at::nansum(self, or_all(dims), keep, dtype));
});
KERNEL(Std, [](In self, IntArrayRef dims, int64_t correction, bool keep, Out out) {
  store_reduced(out, at::std(self, or_all(dims), Scalar(correction), keep));
});
KERNEL(VarCorrection, [](In self, IntArrayRef dims, int64_t correction, bool keep, Out out) {
  store_reduced(out, at::var(self, or_all(dims), Scalar(correction), keep));
});
KERNEL(StdMeanCorrection,
       [](In self, IntArrayRef dims, int64_t correction, bool keep, Out deviation, Out mean) {
         store_pair(deviation, mean, at::std_mean(self, or_all(dims), Scalar(correction), keep));
       });
KERNEL(Trace, [](In self, Out out) { store_reduced(out, self.diagonal().sum()); });
KERNEL(Renorm, [](In self, const Scalar& order, int64_t dim, const Scalar& most, Out out) {
  store(out, at::renorm(self, order, dim, most));
});
IN_PLACE(Renorm);

}  // namespace emu
