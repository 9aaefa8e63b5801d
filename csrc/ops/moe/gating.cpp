// MoE gating: choosing the experts of each token.
#include "abi/aclnn/moe.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

enum NormType : uint8_t { kSoftmax, kSigmoid, kRootOfSoftplus, kPlainSigmoid };

constexpr Schema kMoeGatingTopK(R"(
    npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None,
        Tensor? tid2eid=None, int k_group=1, int group_count=1, int group_select_mode=0,
        int renorm=0, int norm_type=0, bool out_flag=False, float routed_scaling_factor=1.0,
        float eps=1e-20) -> (Tensor, Tensor, Tensor))");

constexpr Schema kMoeGatingTopKBackward(R"(
    npu_moe_gating_top_k_backward(Tensor x_norm, Tensor grad_y, Tensor expertIdx, *, int renorm=0,
        int norm_type=0, float routed_scaling_factor=1.0, float eps=1e-20) -> Tensor)");

int64_t norm_type(Arguments<kMoeGatingTopK, kMoeGatingTopKBackward> a) {
  const int64_t type = a.integer("norm_type");
  a.check(type >= kSoftmax && type <= kPlainSigmoid, "there is no norm_type ", type);
  return type;
}

Tensor scores_of(Arguments<kMoeGatingTopK> a) {
  const Tensor x = a.tensor("x").to(at::kFloat);
  const int64_t type = norm_type(a);
  if (type == kRootOfSoftplus) return at::softplus(x).sqrt();
  return type == kSoftmax ? x.softmax(1) : x.sigmoid();
}

// Whether the chosen scores are divided by their sum.
bool normalizes(Arguments<kMoeGatingTopK, kMoeGatingTopKBackward> a) {
  const int64_t renorm = a.integer("renorm");
  a.check(renorm == 0 || renorm == 1, "renorm must be 0 or 1");
  return norm_type(a) == kSigmoid || norm_type(a) == kRootOfSoftplus || renorm == 1;
}

// A table maps each token id to its experts, so the arguments that control top-k selection have no
// effect.
Results look_up_experts(Arguments<kMoeGatingTopK> a) {
  In ids = a.tensor("input_ids");
  In table = a.tensor("tid2eid");
  In x = a.tensor("x");
  a.check(ids.defined() && table.defined(), "input_ids and tid2eid must be given together");
  a.check(ids.dim() == 1 && ids.size(0) == x.size(0), "input_ids must have one id for each row");
  a.check(table.dim() == 2 && table.size(1) == a.integer("k") &&
              at::isIntegralType(table.scalar_type(), /*includeBool=*/false),
          "tid2eid must have k experts for each id");
  const int64_t groups = a.integer("group_count");
  a.check(a.integer("k_group") == groups || groups == x.size(1), "tid2eid cannot leave groups out");
  const Tensor scores = scores_of(a);
  const Tensor experts = table.index_select(0, ids);
  const Tensor weights = scores.gather(1, experts.to(at::kLong));
  if (normalizes(a)) weights.div_(weights.sum(1, /*keepdim=*/true) + a.real("eps"));
  weights.mul_(a.real("routed_scaling_factor"));
  return {weights.to(x.scalar_type()), experts.to(at::kInt), scores};
}

Results gating_top_k(Arguments<kMoeGatingTopK> a) {
  a.check_rank("x", 2, 2);
  In x = a.tensor("x");
  a.check(a.integer("k") > 0, "k must be positive");
  if (a.given("input_ids") || a.given("tid2eid")) {
    a.accept({"input_ids", "tid2eid", "bias", "group_select_mode", "out_flag", "eps"});
    if (!a.is_meta()) return look_up_experts(a);
  }
  const Tensor weights = a.result(with_size(x, 1, a.integer("k")), x.scalar_type());
  const Tensor experts = a.result_like(weights, at::kInt);
  const Tensor scores = a.result_like(x, at::kFloat);
  a.launch(aclnn::MoeGatingTopK, x, a.tensor("bias"), a.integer("k"), a.integer("k_group"),
           a.integer("group_count"), a.integer("group_select_mode"), a.integer("renorm"),
           a.integer("norm_type"), a.flag("out_flag"), a.real("routed_scaling_factor"),
           a.real("eps"), weights, experts, scores);
  return {weights, experts, scores};
}

Results gating_top_k_backward(Arguments<kMoeGatingTopKBackward> a) {
  a.check_rank("x_norm", 2, 2);
  In scores = a.tensor("x_norm");
  In given = a.tensor("grad_y");
  const Tensor experts = a.tensor("expertIdx").to(at::kLong);
  a.check(given.dim() == 2 && given.sym_sizes() == experts.sym_sizes() &&
              given.sym_size(0) == scores.sym_size(0),
          "grad_y and expertIdx must have one shape, with a row for each of x_norm");
  const double epsilon = a.real("eps");
  Tensor grad = given.to(at::kFloat) * a.real("routed_scaling_factor");
  if (normalizes(a)) {
    const Tensor chosen = scores.gather(1, experts);
    const Tensor total = chosen.sum(1, /*keepdim=*/true) + epsilon;
    grad = (grad - (grad * chosen).sum(1, /*keepdim=*/true) / total) / total;
  }
  grad = at::zeros_like(scores, at::kFloat).scatter_add(1, experts, grad);
  if (norm_type(a) == kSoftmax) {
    grad = scores * (grad - (grad * scores).sum(1, /*keepdim=*/true));
  } else if (norm_type(a) == kRootOfSoftplus) {
    // The derivative of softplus is 1 - exp(-softplus).
    grad = grad * scores.square().neg().expm1() / (scores.clamp_min(1e-30) * -2);
  } else {
    grad = grad * scores * (scores.neg() + 1);
  }
  return {grad.to(given.scalar_type())};
}

// The scores are recomputed, because without out_flag the third output does not hold them.
constexpr Derivative<kMoeGatingTopK> kGatingDerivative{
    .wrt = {"x"}, .saved = {"x", 1}, .compute = [](Backward<kMoeGatingTopK> b) {
      return b.call<kMoeGatingTopKBackward>(
          {{"x_norm", scores_of(b)}, {"grad_y", b.grads[0]}, {"expertIdx", b.outputs[1]}});
    }};

constexpr Schema kMoeGatingTopKSoftmax(R"(
    npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1)
        -> (Tensor, Tensor, Tensor))");

Results gating_softmax(Arguments<kMoeGatingTopKSoftmax> a) {
  a.check_rank("x", 2, 3);
  In x = a.tensor("x");
  a.check(a.integer("k") >= 0, "k must not be negative");
  const Tensor weights = a.result(with_size(x, -1, a.integer("k")), x.scalar_type());
  const Tensor experts = a.result_like(weights, at::kInt);
  const Tensor rows = a.result_like(experts);
  a.launch(aclnn::MoeGatingTopKSoftmax, x, a.tensor("finished"), a.integer("k"), weights, experts,
           rows);
  return {weights, experts, rows};
}

constexpr Schema kMoeUpdateExpert(R"(
    npu_moe_update_expert(Tensor expert_ids, Tensor eplb_table, *, Tensor? expert_scales=None,
        Tensor? pruning_threshold=None, Tensor? active_mask=None, int local_rank_id=-1,
        int world_size=-1, int balance_mode=0) -> (Tensor, Tensor))");

Results update_expert(Arguments<kMoeUpdateExpert> a) {
  In experts = a.tensor("expert_ids");
  const Tensor balanced = a.result_like(experts);
  const Tensor active = a.result_like(experts, at::kBool);
  a.launch(aclnn::MoeUpdateExpert, experts, a.tensor("eplb_table"), a.tensor("expert_scales"),
           a.tensor("pruning_threshold"), a.tensor("active_mask"), a.integer("local_rank_id"),
           a.integer("world_size"), a.integer("balance_mode"), balanced, active);
  return {balanced, active};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kMoeGatingTopK, gating_top_k>(library, kGatingDerivative);
  define_composite<kMoeGatingTopKBackward, gating_top_k_backward>(library);
  define_operator<kMoeGatingTopKSoftmax, gating_softmax>(library);
  define_operator<kMoeUpdateExpert, update_expert>(library);
}

}  // namespace npu
