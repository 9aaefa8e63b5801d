// npu_apply_adam_w: one AdamW step, as a composite of ATen operators.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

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

}  // namespace

NPU_OPERATORS {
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
}

}  // namespace npu
