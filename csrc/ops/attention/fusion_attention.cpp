// npu_fusion_attention: CANN's flash attention for training.
//
// Note [Dropout in attention]
// The mask takes a bit for every score, so the gradient makes it again from the seed. Version 3
// returns the seed in tensors, which graphs and traced programs can follow. The first version
// returns integers, which they cannot. In a capture it returns the mask instead, as its reserved
// fourth result, and its gradient takes a `softmax_in` of bytes as the mask.
#include "csrc/ops/attention/fusion_attention.h"

#include "abi/aclnn/random.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

// Integers, or tensors of one integer.
struct Seed {
  IValue seed, offset;
};

// With the seed 0, stands for a seed that could not be returned.
constexpr int64_t kUnknownOffset = -1;

Seed next_seed(In like) {
  if (like.is_meta()) return {0, kUnknownOffset};
  Seed drawn;
  with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, std::nullopt,
            like.device().index(),
            [&](auto& /*entry*/, const auto& seed, const auto& offset, auto... further) {
              if constexpr (sizeof...(further) == 0) {
                drawn = {seed, offset};
              } else {
                drawn = {seed.clone(), offset.add(further...)};
              }
            });
  return drawn;
}

Tensor draw_mask(Arguments& a, In like, const SymInt& bits, double drop, const Seed& from) {
  Tensor mask = a.result({blocks_in(bits, 128) * 16}, at::kByte);
  if (a.is_meta()) return mask;
  const std::array shape{bits.expect_int()};
  const ScalarType dtype = like.is_floating_point() ? like.scalar_type() : at::kFloat;
  if (from.seed.isTensor() && !from.seed.toTensor().is_cpu()) {
    launch(aclnn::DropoutGenMaskV2Tensor, shape, drop, from.seed.toTensor(), from.offset.toTensor(),
           0, dtype, mask);
    return mask;
  }
  const auto number = [](const IValue& value) {
    return value.isTensor() ? value.toTensor().item<int64_t>() : value.toInt();
  };
  launch(aclnn::DropoutGenMaskV2, shape, drop, number(from.seed), number(from.offset), dtype, mask);
  return mask;
}

// Masks are made in stream order, which satisfies either value of `parallel` and `sync`.
Results dropout_gen_mask(Arguments& a) {
  const double drop = a.real("p");
  a.check(drop >= 0 && drop <= 1, "p is ", drop, ", but must lie in [0, 1]");
  const IntArrayRef size = *a.integers("size");
  a.check(std::ranges::all_of(size, [](int64_t n) { return n >= 0; }), "size is ", size);
  a.accept({"parallel", "sync"});
  return {
      draw_mask(a, a.tensor("self"), c10::multiply_integers(size), drop, {a["seed"], a["offset"]})};
}

Tensor dropout_mask(Arguments& a, const FusionAttention& attention, const Seed& from) {
  return draw_mask(a, a.tensor("query"), attention.scores(), 1 - a.real("keep_prob"), from);
}

Results fusion_attention(Arguments& a) {
  const FusionAttention attention(a);
  Seed from{a["seed"], a["offset"]};
  Tensor mask = a.tensor("dropout_mask");
  if (attention.drops() && !mask.defined()) {
    if (a.integer("seed") == 0) from = next_seed(a.tensor("query"));
    mask = dropout_mask(a, attention, from);
  }
  Results results = attention.forward(mask);
  if (from.seed.isTensor()) {
    results.insert(results.end(), {mask, 0, kUnknownOffset, attention.scores()});
  } else {
    results.insert(results.end(),
                   {attention.nothing(), from.seed, from.offset, attention.scores()});
  }
  return results;
}

Results fusion_attention_v3(Arguments& a) {
  const FusionAttention attention(a);
  In query = a.tensor("query");
  const Seed from = attention.drops() ? next_seed(query) : Seed();
  a.accept({"softmax_out", "seed", "offset"});
  Results results =
      attention.forward(attention.drops() ? dropout_mask(a, attention, from) : Tensor());
  const auto as_tensor = [&](const IValue& value) {
    if (a.is_meta()) return a.result({SymInt(1)}, at::kLong);
    if (value.isNone()) return a.result({SymInt(1)}, at::kLong).zero_();
    return value.isTensor() ? value.toTensor() : at::full({1}, value.toInt(), at::kLong);
  };
  if (!a.has("seed")) {
    results.insert(results.end(),
                   {attention.nothing(), as_tensor(from.seed), as_tensor(from.offset)});
    return results;
  }
  if (attention.drops() && !a.is_meta()) {
    a.tensor("seed").copy_(as_tensor(from.seed).squeeze());
    a.tensor("offset").copy_(as_tensor(from.offset).squeeze());
  }
  return {};
}

Results fusion_attention_grad(Arguments& a) {
  const FusionAttention attention(a);
  const Seed from{a["seed"], a["offset"]};
  In kept = a.tensor("softmax_in");
  a.accept({"numels"});  // follows from the shapes
  Tensor mask;
  if (attention.drops() && kept.defined() && kept.scalar_type() == at::kByte) {
    mask = kept;
  } else if (attention.drops() && !a.is_meta()) {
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

Results gradients(Backward& b) {
  const Results found =
      b.call(b.has("seed") ? "npu_fusion_attention_grad" : "npu_fusion_attention_grad_v3",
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

constexpr Derivative kDerivative{
    .by = "query key value sink",
    .keeps =
        "query key value pse atten_mask sink dropout_mask actual_seq_qlen actual_seq_kvlen "
        "0 1 2 3 4 5",
    .compute = gradients};

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num,
          str input_layout, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, float scale=1., float keep_prob=1.,
          int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0,
          int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None,
          int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False,
          str softmax_layout="", Tensor? sink=None, Tensor? dropout_mask=None, int seed=0,
          int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int))",
                  fusion_attention, kDerivative);
  define_operator(library, R"(
      npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num,
          str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None,
          Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.,
          float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
          int inner_precise=0, int seed=0, int offset=0, int numels=0, int[]? prefix=None,
          int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0,
          bool gen_mask_parallel=True, bool sync=False, str softmax_layout="",
          Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor))",
                  fusion_attention_grad);
  define_operator(library, R"(
      npu_fusion_attention_v3(Tensor query, Tensor key, Tensor value, int head_num,
          str input_layout, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, float scale=1., float keep_prob=1.,
          int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0,
          SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None,
          int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False,
          str softmax_layout="", Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor,
          Tensor))",
                  fusion_attention_v3, kDerivative);
  define_operator(library, R"(
      npu_fusion_attention_grad_v3(Tensor query, Tensor key, Tensor value, Tensor dy,
          int head_num, str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None,
          Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.,
          float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
          int inner_precise=0, Tensor? seed=None, Tensor? offset=None, SymInt[]? prefix=None,
          Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, int sparse_mode=0,
          bool gen_mask_parallel=True, bool sync=False, str softmax_layout="",
          Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor))",
                  fusion_attention_grad);
  constexpr std::string_view kResults =
      "attention_score softmax_max softmax_sum softmax_out seed offset";
  define_operator(library, R"(
      npu_fusion_attention_v3.out(Tensor query, Tensor key, Tensor value, int head_num,
          str input_layout, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, float scale=1., float keep_prob=1.,
          int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0,
          int[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None,
          int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False,
          str softmax_layout="", Tensor? sink=None, Tensor? workspace=None, *,
          Tensor(a!) attention_score, Tensor(b!) softmax_max, Tensor(c!) softmax_sum,
          Tensor(d!) softmax_out, Tensor(e!) seed, Tensor(f!) offset) -> (Tensor(a!),
          Tensor(b!), Tensor(c!), Tensor(d!), Tensor(e!), Tensor(f!)))",
                  fusion_attention_v3, Writes{kResults, kResults});
  constexpr std::string_view kGradients = "dq dk dv dpse dsink";
  define_operator(library, R"(
      npu_fusion_attention_grad_v3.out(Tensor query, Tensor key, Tensor value, Tensor dy,
          int head_num, str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None,
          Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None,
          Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.,
          float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
          int inner_precise=0, Tensor? seed=None, Tensor? offset=None, int[]? prefix=None,
          Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, int sparse_mode=0,
          bool gen_mask_parallel=True, bool sync=False, str softmax_layout="",
          Tensor? sink=None, Tensor? workspace=None, Tensor(a!) dq, Tensor(b!) dk,
          Tensor(c!) dv, Tensor(d!) dpse, Tensor(e!) dsink) -> (Tensor(a!), Tensor(b!),
          Tensor(c!), Tensor(d!), Tensor(e!)))",
                  fusion_attention_grad, Writes{kGradients, kGradients});
  define_operator(library, R"(
      _npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *,
          bool? parallel=True, bool? sync=None) -> Tensor)",
                  dropout_gen_mask);
}

}  // namespace npu
