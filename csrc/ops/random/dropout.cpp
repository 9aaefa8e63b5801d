// The vendor's dropout, which returns its mask packed into bits.
#include "abi/aclnn/random.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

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

}  // namespace

NPU_OPERATORS {
  define_operator(library, "_npu_dropout(Tensor self, float p) -> (Tensor, Tensor)", dropout,
                  kDropoutDerivative);
  define_operator(library, R"(
      npu_dropout_backward(Tensor grad_output, Tensor mask, float p) -> Tensor)",
                  dropout_backward);
}

}  // namespace npu
