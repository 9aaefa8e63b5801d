// Pointwise kernels with one operand.
#include "abi/aclnn/pointwise.h"

#include "emulator/opapi/kernel.h"

#define UNARY(name, function) KERNEL(name, [](In self, Out out) { function(out, self); })

namespace emu {
namespace {

std::optional<double> clamping(double eps) { return eps >= 0 ? std::optional(eps) : std::nullopt; }

}  // namespace

UNARY(Abs, at::abs_out);
UNARY(BitwiseNot, at::cpu::bitwise_not_out);
UNARY(Ceil, at::cpu::ceil_out);
UNARY(Cos, at::cpu::cos_out);
UNARY(Erf, at::cpu::erf_out);
UNARY(Erfinv, at::cpu::erfinv_out);
UNARY(Exp, at::cpu::exp_out);
UNARY(Exp2, at::cpu::exp2_out);
UNARY(Expm1, at::cpu::expm1_out);
UNARY(Floor, at::cpu::floor_out);
UNARY(Log, at::cpu::log_out);
UNARY(Log10, at::cpu::log10_out);
UNARY(Log1p, at::cpu::log1p_out);
UNARY(Log2, at::cpu::log2_out);
UNARY(LogicalNot, at::cpu::logical_not_out);
UNARY(Neg, at::cpu::neg_out);
UNARY(Reciprocal, at::cpu::reciprocal_out);
UNARY(Round, at::cpu::round_out);
UNARY(Rsqrt, at::cpu::rsqrt_out);
UNARY(Sigmoid, at::cpu::sigmoid_out);
UNARY(Sign, at::cpu::sgn_out);
UNARY(Sin, at::cpu::sin_out);
UNARY(Sqrt, at::cpu::sqrt_out);
UNARY(Tanh, at::cpu::tanh_out);
UNARY(Trunc, at::cpu::trunc_out);

KERNEL(NanToNum, [](In self, float nan, float posinf, float neginf, Out out) {
  at::cpu::nan_to_num_out(out, self, nan, posinf, neginf);
});

KERNEL(IsFinite, [](In self, Out out) { store(out, at::isfinite(self)); });

IN_PLACE(Erfinv);
IN_PLACE(Exp);
IN_PLACE(Log);
IN_PLACE(Reciprocal);
IN_PLACE(Rsqrt);
IN_PLACE(Sqrt);
IN_PLACE(Tanh);

UNARY(Acos, at::cpu::acos_out);
UNARY(Acosh, at::cpu::acosh_out);
UNARY(Asin, at::cpu::asin_out);
UNARY(Asinh, at::cpu::asinh_out);
UNARY(Atan, at::cpu::atan_out);
UNARY(Atanh, at::cpu::atanh_out);
UNARY(Cosh, at::cpu::cosh_out);
UNARY(Erfc, at::cpu::erfc_out);
UNARY(IsNegInf, at::cpu::isneginf_out);
UNARY(IsPosInf, at::cpu::isposinf_out);
UNARY(Signbit, at::cpu::signbit_out);
UNARY(Sinc, at::cpu::sinc_out);
UNARY(Sinh, at::cpu::sinh_out);
UNARY(Tan, at::cpu::tan_out);

KERNEL(Frac, [](In self, Out out) {
  store(out, self.is_floating_point() ? self.frac() : at::zeros_like(self));
});
KERNEL(AngleV2, [](In self, Out out) { store(out, self.angle()); });
KERNEL(RoundDecimals, [](In self, int64_t decimals, Out out) {
  store(out, at::round(self.is_floating_point() ? self : self.to(at::kDouble), decimals));
});
KERNEL(Logit,
       [](In self, double eps, Out out) { store(out, at::logit(widened(self), clamping(eps))); });
KERNEL(LogitGrad, [](In self, In grad, double eps, Out out) {
  store(out, at::logit_backward(widened(grad), widened(self), clamping(eps)));
});

IN_PLACE(Acos);
IN_PLACE(Acosh);
IN_PLACE(Asin);
IN_PLACE(Asinh);
IN_PLACE(Atan);
IN_PLACE(Atanh);
IN_PLACE(Cos);
IN_PLACE(Cosh);
IN_PLACE(Erf);
IN_PLACE(Erfc);
IN_PLACE(Exp2);
IN_PLACE(Expm1);
IN_PLACE(Floor);
IN_PLACE(Frac);
IN_PLACE(Log10);
IN_PLACE(Log1p);
IN_PLACE(Log2);
IN_PLACE(LogicalNot);
IN_PLACE(NanToNum);
IN_PLACE(RoundDecimals);
IN_PLACE(Sin);
IN_PLACE(Sinc);
IN_PLACE(Sinh);
IN_PLACE(Tan);
IN_PLACE(Sigmoid);

}  // namespace emu
