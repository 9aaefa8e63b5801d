// npu_apply_adam_w: one AdamW step, as a composite of ATen operators.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kApplyAdamW(R"(
    npu_apply_adam_w(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay,
        Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm,
        bool? amsgrad, bool? maximize) -> (Tensor, Tensor, Tensor))");

constexpr Schema kApplyAdamWOut(R"(
    npu_apply_adam_w.out(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay,
        Scalar beta1, Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm,
        bool? amsgrad, bool? maximize, *, Tensor(a!) var, Tensor(b!) m, Tensor(c!) v)
        -> (Tensor(a!), Tensor(b!), Tensor(c!)))");

// beta1_power and beta2_power are the powers for the steps already taken, without this one.
Results apply_adam_w(Arguments<kApplyAdamW, kApplyAdamWOut> a) {
  a.check(a.has("var"), "it updates its results, which must be passed as out=(var, m, v)");
  a.check(a.flag("amsgrad") <= a.given("max_grad_norm"), "amsgrad needs max_grad_norm");
  const double beta1 = a.real("beta1");
  const double beta2 = a.real("beta2");
  In weights = a.tensor("var");
  const auto check_shape = [&](NamedArgument argument) {
    In tensor = argument.tensor();
    if (!tensor.defined()) return;
    argument.check(tensor.sym_sizes() == weights.sym_sizes(), " has the shape ", tensor.sym_sizes(),
                   ", but var has ", weights.sym_sizes());
  };
  for (const NamedArgument argument : {a.arg("m"), a.arg("v"), a.arg("grad")})
    check_shape(argument);
  a.accept({"max_grad_norm"});  // only amsgrad uses it
  if (a.flag("amsgrad")) check_shape(a.arg("max_grad_norm"));
  // The square of a gradient can overflow float16.
  const auto wide = [&](In tensor) { return tensor.to(accumulation_type(weights)); };
  const Tensor grad = a.flag("maximize") ? -wide(a.tensor("grad")) : wide(a.tensor("grad"));
  const Tensor mean = wide(a.tensor("m")).lerp_(grad, 1 - beta1);
  Tensor square = wide(a.tensor("v")).mul_(beta2).addcmul_(grad, grad, 1 - beta2);
  a.tensor("m").copy_(mean);
  a.tensor("v").copy_(square);
  if (a.flag("amsgrad")) {
    square = wide(a.tensor("max_grad_norm")).maximum(square);
    a.tensor("max_grad_norm").copy_(square);
  }
  const Tensor denominator =
      (square / (1 - a.real("beta2_power") * beta2)).sqrt() + a.real("epsilon");
  weights.copy_(
      wide(a.tensor("var"))
          .mul_(1 - a.real("lr") * a.real("weight_decay"))
          .addcdiv_(mean, denominator, -a.real("lr") / (1 - a.real("beta1_power") * beta1)));
  return {weights, a.tensor("m"), a.tensor("v")};
}

}  // namespace

NPU_OPERATORS {
  define_composite<kApplyAdamW, apply_adam_w>(library);
  define_composite<kApplyAdamWOut, apply_adam_w>(library);
}

}  // namespace npu
