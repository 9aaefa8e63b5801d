// The vendor's dropout, which returns its mask packed into bits.
#include "abi/aclnn/random.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

constexpr Schema kDropout(Randomness::kSeeded, R"(
    _npu_dropout(Tensor self, float p) -> (Tensor, Tensor))");

// The mask has a bit for each element.
void draw_bitmask(In x, double probability, const std::optional<at::Generator>& generator,
                  In mask) {
  with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, generator, x.device().index(),
            [&](auto& entry, const auto&... seed) {
              launch(entry, x.sizes(), probability, seed..., at::kFloat, mask);
            });
}

Tensor new_bitmask(In x, double probability) {
  Tensor mask = x.new_empty_symint({blocks_in(x.sym_numel(), 128) * 16}, at::kByte);
  if (!x.is_meta()) draw_bitmask(x, probability, std::nullopt, mask);
  return mask;
}

Results dropout_with_bitmask(Arguments<kDropout> a) {
  In x = a.tensor("self");
  const double probability = a.real("p");
  a.check(probability >= 0 && probability <= 1, "p must lie between 0 and 1, not ", probability);
  const Tensor mask = a.result({blocks_in(x.sym_numel(), 128) * 16}, at::kByte);
  if (!a.is_meta()) draw_bitmask(x, probability, a.generator(), mask);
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

// torch.compile draws the mask and applies it in separate steps.
TORCH_LIBRARY_FRAGMENT(npu_compiler, library) {
  library.def("dropout_mask(Tensor like, float p) -> Tensor",
              torch::dispatch(c10::DispatchKey::PrivateUse1, new_bitmask),
              {at::Tag::nondeterministic_seeded});
  library.impl("dropout_mask", c10::DispatchKey::Meta, new_bitmask);
}

}  // namespace npu
