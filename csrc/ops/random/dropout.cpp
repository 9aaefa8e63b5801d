// The vendor's dropout, which returns its mask packed into bits.
#include "abi/aclnn/random.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

constexpr Schema kDropout(Randomness::kSeeded, R"(
    _npu_dropout(Tensor self, float p) -> (Tensor, Tensor))");

// The mask has a bit for each element.
Results dropout_with_bitmask(Arguments<kDropout> a) {
  In x = a.tensor("self");
  const double probability = a.real("p");
  a.check(probability >= 0 && probability <= 1, "p must lie between 0 and 1, not ", probability);
  const Tensor mask = a.result({blocks_in(x.sym_numel(), 128) * 16}, at::kByte);
  if (!a.is_meta()) {
    with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, a.generator(),
              x.device().index(), [&](auto& entry, const auto&... seed) {
                launch(entry, x.sizes(), probability, seed..., at::kFloat, mask);
              });
  }
  const Tensor y = a.result_like(x);
  a.launch(aclnn::DropoutDoMask, x, mask, probability, y);
  return {y, mask};
}

constexpr Schema kDropoutBackward(R"(
    npu_dropout_backward(Tensor grad_output, Tensor mask, float p) -> Tensor)");

Results dropout_with_bitmask_backward(Arguments<kDropoutBackward> a) {
  const Tensor grad = a.result_like(a.tensor("grad_output"));
  a.launch(aclnn::DropoutDoMask, a.tensor("grad_output"), a.tensor("mask"), a.real("p"), grad);
  return {grad};
}

constexpr Derivative<kDropout> kDropoutDerivative{
    .wrt = {"self"}, .saved = {1}, .compute = [](Backward<kDropout> b) {
      return b.call<kDropoutBackward>({{"grad_output", b.grads[0]}, {"mask", b.outputs[1]}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kDropout, dropout_with_bitmask>(library, kDropoutDerivative);
  define_operator<kDropoutBackward, dropout_with_bitmask_backward>(library);
}

}  // namespace npu
