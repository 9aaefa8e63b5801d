// npu_fusion_attention: CANN's flash attention for training.
//
// Note [Dropout in attention]
// The dropout mask needs one bit for every attention score, so the backward pass regenerates it
// from the seed. Version 3 returns the seed in tensors, which graphs and traced programs can
// follow. Version 1 returns integers, which they cannot follow. In a capture it therefore returns
// the mask itself as its reserved fourth output, and its backward pass takes a uint8 `softmax_in`
// as the mask.
#include "csrc/ops/attention/fusion_attention.h"

#include "abi/aclnn/random.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

// Both members are integers, or both are tensors of one integer.
struct Seed {
  IValue seed, offset;
};

// Together with the seed 0, this offset says that the real seed could not be returned.
constexpr int64_t kUnknownOffset = -1;

using FusionForwardArguments =
    Arguments<kFusionAttention, kFusionAttentionV3, kFusionAttentionV3Out>;

Seed next_seed(FusionForwardArguments a) {
  In like = a.tensor("query");
  if (like.is_meta()) return {0, kUnknownOffset};
  Seed drawn;
  with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, a.generator(),
            like.device().index(),
            [&](auto& /*entry*/, const auto& seed, const auto& offset, auto... graph_offset) {
              if constexpr (sizeof...(graph_offset) == 0) {
                drawn = {seed, offset};
              } else {
                drawn = {seed.clone(), offset.add(graph_offset...)};
              }
            });
  return drawn;
}

Tensor draw_mask(OperatorCall a, In like, const SymInt& bits, double drop, const Seed& from) {
  Tensor mask = a.result({blocks_in(bits, 128) * 16}, at::kByte);
  if (a.is_meta()) return mask;
  const std::array shape{bits.expect_int()};
  const ScalarType dtype = like.is_floating_point() ? like.scalar_type() : at::kFloat;
  if (from.seed.isTensor() && !from.seed.toTensor().is_cpu()) {
    launch(aclnn::DropoutGenMaskV2Tensor, shape, drop, from.seed.toTensor(), from.offset.toTensor(),
           0, dtype, mask);
    return mask;
  }
  const auto to_integer = [](const IValue& value) {
    return value.isTensor() ? value.toTensor().item<int64_t>() : value.toInt();
  };
  launch(aclnn::DropoutGenMaskV2, shape, drop, to_integer(from.seed), to_integer(from.offset),
         dtype, mask);
  return mask;
}

constexpr Schema kDropoutGenMask(Randomness::kSeeded, R"(
    _npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *,
        bool? parallel=True, bool? sync=None) -> Tensor)");

// Masks are generated in stream order, which is correct for every value of `parallel` and `sync`.
Results dropout_gen_mask(Arguments<kDropoutGenMask> a) {
  const double drop = a.real("p");
  a.check(drop >= 0 && drop <= 1, "p is ", drop, ", but must lie in [0, 1]");
  const IntArrayRef size = *a.integers("size");
  a.check(std::ranges::all_of(size, [](int64_t n) { return n >= 0; }), "size is ", size);
  a.accept({"parallel", "sync"});
  return {
      draw_mask(a, a.tensor("self"), c10::multiply_integers(size), drop, {a["seed"], a["offset"]})};
}

Tensor dropout_mask(FusionAttentionArguments a, const FusionAttention& attention,
                    const Seed& from) {
  return draw_mask(a, a.tensor("query"), attention.score_count(), 1 - a.real("keep_prob"), from);
}

Results fusion_attention(Arguments<kFusionAttention> a) {
  const FusionAttention attention(a);
  Seed from{a["seed"], a["offset"]};
  Tensor mask = a.tensor("dropout_mask");
  if (attention.has_dropout() && !mask.defined()) {
    if (a.integer("seed") == 0) from = next_seed(a);
    mask = dropout_mask(a, attention, from);
  }
  Results results = attention.forward(mask);
  if (from.seed.isTensor()) {
    results.insert(results.end(), {mask, 0, kUnknownOffset, attention.score_count()});
  } else {
    results.insert(results.end(),
                   {attention.placeholder(), from.seed, from.offset, attention.score_count()});
  }
  return results;
}

Results fusion_attention_v3(Arguments<kFusionAttentionV3, kFusionAttentionV3Out> a) {
  const FusionAttention attention(a);
  const Seed from = attention.has_dropout() ? next_seed(a) : Seed();
  a.accept({"softmax_out", "seed", "offset"});
  Results results =
      attention.forward(attention.has_dropout() ? dropout_mask(a, attention, from) : Tensor());
  const auto as_tensor = [&](const IValue& value) {
    if (a.is_meta()) return a.result({SymInt(1)}, at::kLong);
    if (value.isNone()) return a.result({SymInt(1)}, at::kLong).zero_();
    return value.isTensor() ? value.toTensor() : at::full({1}, value.toInt(), at::kLong);
  };
  if (!a.has("seed")) {
    results.insert(results.end(),
                   {attention.placeholder(), as_tensor(from.seed), as_tensor(from.offset)});
    return results;
  }
  if (attention.has_dropout() && !a.is_meta()) {
    a.tensor("seed").copy_(as_tensor(from.seed).squeeze());
    a.tensor("offset").copy_(as_tensor(from.offset).squeeze());
  }
  return {};
}

using FusionGradArguments =
    Arguments<kFusionAttentionGrad, kFusionAttentionGradV3, kFusionAttentionGradV3Out>;

Results fusion_attention_grad(FusionGradArguments a) {
  const FusionAttention attention(a);
  const Seed from{a["seed"], a["offset"]};
  In saved_mask = a.tensor("softmax_in");
  a.accept({"numels"});  // it follows from the shapes
  Tensor mask;
  if (attention.has_dropout() && saved_mask.defined() && saved_mask.scalar_type() == at::kByte) {
    mask = saved_mask;
  } else if (attention.has_dropout() && !a.is_meta()) {
    a.check(a.given("seed") && a.given("offset"),
            "dropout needs the forward call's seed and offset");
    a.check(!from.seed.isInt() || from.seed.toInt() != 0 || from.offset.toInt() != kUnknownOffset,
            "a forward call that is captured or traced returns no seed for its dropout. In a "
            "capture pass its fourth result as softmax_in; or use npu_fusion_attention_v3.");
    mask = dropout_mask(a, attention, from);
  }
  Results results = attention.backward(mask);
  if (a.has("dq")) results.clear();
  return results;
}

using FusionAttentionBackward = Backward<kFusionAttention, kFusionAttentionV3>;

template <const Schema& kGradOperator>
Results gradients_from(FusionAttentionBackward b) {
  const Results found = b.call<kGradOperator>(
      {{"dy", b.grads[0]},
       {"attention_in", b.outputs[0]},
       {"softmax_max", b.outputs[1]},
       {"softmax_sum", b.outputs[2]},
       {"softmax_in", b.given("dropout_mask") ? b["dropout_mask"] : b.outputs[3]},
       {"seed", b.outputs[4]},
       {"offset", b.outputs[5]},
       {"scale_value", b["scale"]}});
  return {found[0], found[1], found[2], found[4]};
}

constexpr Derivative<kFusionAttention, kFusionAttentionV3> kFusionAttentionDerivative{
    .wrt = {"query", "key", "value", "sink"},
    .saved = {"query", "key", "value", "pse", "atten_mask", "sink", "dropout_mask",
              "actual_seq_qlen", "actual_seq_kvlen", 0, 1, 2, 3, 4, 5},
    .compute = [](FusionAttentionBackward b) {
      return b.has("seed") ? gradients_from<kFusionAttentionGrad>(b)
                           : gradients_from<kFusionAttentionGradV3>(b);
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kFusionAttention, fusion_attention>(library, kFusionAttentionDerivative);
  define_operator<kFusionAttentionGrad, fusion_attention_grad>(library);
  define_operator<kFusionAttentionV3, fusion_attention_v3>(library, kFusionAttentionDerivative);
  define_operator<kFusionAttentionGradV3, fusion_attention_grad>(library);
  define_operator<kFusionAttentionV3Out, fusion_attention_v3>(
      library, {.writes = {"attention_score", "softmax_max", "softmax_sum", "softmax_out", "seed",
                           "offset"}});
  define_operator<kFusionAttentionGradV3Out, fusion_attention_grad>(
      library, {.writes = {"dq", "dk", "dv", "dpse", "dsink"}});
  define_operator<kDropoutGenMask, dropout_gen_mask>(library);
}

}  // namespace npu
