// The foreach kernels, which apply a pointwise operator or a norm to each tensor of a list.
#include "abi/aclnn/pointwise.h"

#include <ATen/ScalarOps.h>

#include "emulator/ops/pointwise/arithmetic.h"

// `statement` computes `out`, the i-th of `outs`, from the i-th operands.
#define FOREACH(name, parameters, statement)   \
  KERNEL(name, [] parameters {                 \
    for (size_t i = 0; i < outs.size(); ++i) { \
      Tensor out = outs[i];                    \
      statement;                               \
    }                                          \
  })

#define FOREACH_UNARY(name, function) \
  FOREACH(Foreach##name, (List x, List outs), at::function##_out(out, x[i]))

namespace emu {
namespace {

using List = TensorList;
using ScalarRef = const Scalar&;
namespace cpu = at::cpu;

Tensor scalar_operand(ScalarRef value) { return at::native::wrapped_scalar_tensor(value); }

void round(Out out, In self, int64_t mode) {
  TORCH_CHECK(mode != 4 && mode != 6, "roundMode ", mode, " is not emulated");
  store(out, mode == 2   ? self.floor()
             : mode == 3 ? self.ceil()
             : mode == 5 ? self.trunc()
             : mode == 7 ? self.frac()
                         : self.round());
}

}  // namespace

FOREACH(ForeachAddScalarV2, (List x, ScalarRef s, List outs),
        cpu::add_out(out, x[i], scalar_operand(s)));
FOREACH(ForeachMulScalarV2, (List x, ScalarRef s, List outs),
        cpu::mul_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s))));
FOREACH(ForeachDivScalarV2, (List x, ScalarRef s, List outs),
        cpu::div_out(out, x[i], scalar_operand(rounded_if_half(out, s))));
FOREACH(ForeachAddScalarList, (List x, Scalars s, List outs),
        cpu::add_out(out, x[i], scalar_operand(s.at(i))));
FOREACH(ForeachMulScalarList, (List x, Scalars s, List outs),
        cpu::mul_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s.at(i)))));
FOREACH(ForeachDivScalarList, (List x, Scalars s, List outs),
        cpu::div_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s.at(i)))));
FOREACH(ForeachSqrt, (List x, List outs), cpu::sqrt_out(out, x[i]));
FOREACH(ForeachNeg, (List x, List outs), cpu::neg_out(out, x[i]));
FOREACH(ForeachZeroInplace, (List outs), cpu::zero_(out));
FOREACH(ForeachAddListV2, (List x, List y, ScalarRef alpha, List outs),
        add_scaled(out, x[i], y[i], rounded_if_half(out, alpha)));
FOREACH(ForeachSubListV2, (List x, List y, ScalarRef alpha, List outs),
        subtract_scaled(out, x[i], y[i], rounded_if_half(out, alpha)));
FOREACH(ForeachMulList, (List x, List y, List outs), multiply(out, x[i], y[i]));
FOREACH(ForeachDivList, (List x, List y, List outs), divide(out, x[i], y[i]));
FOREACH(ForeachMaximumList, (List x, List y, List outs), cpu::maximum_out(out, x[i], y[i]));
FOREACH(ForeachLerpScalar, (List x, List y, ScalarRef s, List outs),
        cpu::lerp_out(out, x[i], y[i], s));
FOREACH(ForeachAddcmulScalarV2, (List x, List y, List z, ScalarRef s, List outs),
        cpu::addcmul_out(out, x[i], y[i], z[i], rounded_if_half_before_950(out, s)));
FOREACH(ForeachAddcdivScalarV2, (List x, List y, List z, ScalarRef s, List outs),
        cpu::addcdiv_out(out, x[i], y[i], z[i], rounded_if_half(out, s)));
// NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the others need a mutable `out`.
FOREACH(ForeachNorm, (List x, ScalarRef order, List outs),
        out.copy_(cpu::linalg_vector_norm(x.at(i), order)));

FOREACH_UNARY(Abs, abs);
FOREACH_UNARY(Acos, acos);
FOREACH_UNARY(Asin, asin);
FOREACH_UNARY(Atan, atan);
FOREACH_UNARY(Cos, cos);
FOREACH_UNARY(Cosh, cosh);
FOREACH_UNARY(Erf, erf);
FOREACH_UNARY(Erfc, erfc);
FOREACH_UNARY(Exp, exp);
FOREACH_UNARY(Expm1, expm1);
FOREACH_UNARY(Log, log);
FOREACH_UNARY(Log10, log10);
FOREACH_UNARY(Log1p, log1p);
FOREACH_UNARY(Log2, log2);
FOREACH_UNARY(Reciprocal, reciprocal);
FOREACH_UNARY(Sigmoid, sigmoid);
FOREACH_UNARY(Sign, sign);
FOREACH_UNARY(Sin, sin);
FOREACH_UNARY(Sinh, sinh);
FOREACH_UNARY(Tan, tan);
FOREACH_UNARY(Tanh, tanh);

FOREACH(ForeachCopy, (List x, List outs), out = out.copy_(x[i]));
FOREACH(ForeachRoundOffNumberV2, (List x, ScalarRef mode, List outs),
        round(out, x[i], mode.toLong()));
FOREACH(ForeachSubScalarV2, (List x, ScalarRef s, List outs),
        cpu::sub_out(out, x[i], scalar_operand(s)));
FOREACH(ForeachMaximumScalarV2, (List x, ScalarRef s, List outs), cpu::clamp_min_out(out, x[i], s));
FOREACH(ForeachMinimumScalarV2, (List x, ScalarRef s, List outs), cpu::clamp_max_out(out, x[i], s));
FOREACH(ForeachPowScalarV2, (List x, ScalarRef s, List outs), cpu::pow_out(out, x[i], s));
FOREACH(ForeachPowScalarAndTensor, (ScalarRef s, List x, List outs), cpu::pow_out(out, s, x.at(i)));
FOREACH(ForeachSubScalarList, (List x, Scalars s, List outs),
        cpu::sub_out(out, x[i], scalar_operand(s.at(i))));
FOREACH(ForeachMaximumScalarList, (List x, Scalars s, List outs),
        cpu::clamp_min_out(out, x[i], s.at(i)));
FOREACH(ForeachMinimumScalarList, (List x, Scalars s, List outs),
        cpu::clamp_max_out(out, x[i], s.at(i)));
FOREACH(ForeachPowScalarList, (List x, Scalars s, List outs), cpu::pow_out(out, x[i], s.at(i)));
FOREACH(ForeachMinimumList, (List x, List y, List outs), cpu::minimum_out(out, x[i], y[i]));
FOREACH(ForeachPowList, (List x, List y, List outs), cpu::pow_out(out, x[i], y[i]));
FOREACH(ForeachLerpList, (List x, List y, List z, List outs), cpu::lerp_out(out, x[i], y[i], z[i]));
FOREACH(ForeachAddcmulScalarList, (List x, List y, List z, In s, List outs),
        cpu::addcmul_out(out, x[i], y[i], z[i], s[static_cast<int64_t>(i)].item()));
FOREACH(ForeachAddcdivScalarList, (List x, List y, List z, In s, List outs),
        cpu::addcdiv_out(out, x[i], y[i], z[i], s[static_cast<int64_t>(i)].item()));

}  // namespace emu
