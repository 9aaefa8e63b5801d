// MoE gating, which chooses the experts of each token, and load balancing among their replicas.
#include "abi/aclnn/moe.h"

#include <cmath>

#include "emulator/numerics/operands.h"
#include "generated/moe.h"

namespace emu {
namespace {

// Returns the indices of the highest scores along the last dimension. The first of equal scores
// wins, which topk does not promise.
Tensor stable_top_k(In scores, int64_t count) {
  return scores.argsort(/*stable=*/true, -1, /*descending=*/true).narrow(-1, 0, count);
}

Tensor mask_unselected_groups(Operands& o, In scores) {
  const Tensor groups = scores.unflatten(1, {o.integer("groupCount"), -1});
  const Tensor group_scores = std::get<0>(groups.topk(o.integer("groupSelectMode") + 1)).sum(2);
  const Tensor unselected =
      at::ones_like(group_scores, at::kBool)
          .scatter_(1, stable_top_k(group_scores, o.integer("kGroup")), false);
  return groups.masked_fill(unselected.unsqueeze(2), -INFINITY).flatten(1);
}

void gating_top_k(Operands& o) {
  const Tensor x = o.floats("x");
  const Tensor bias = o.floats("bias");
  const int64_t type = o.integer("normType");
  const Tensor scores = type == 0   ? x.softmax(1)
                        : type == 2 ? at::softplus(x).sqrt_()
                                    : x.sigmoid();
  const Tensor experts = stable_top_k(
      mask_unselected_groups(o, bias.defined() ? scores + bias : scores), o.integer("k"));
  const Tensor weights = scores.gather(1, experts);
  if (type == 1 || type == 2 || o.integer("renorm") == 1) {
    weights.div_(weights.sum(1, /*keepdim=*/true) + o.real("eps"));
  }
  o.store("y", weights * o.real("routedScalingFactor"));
  o.store("expertIdx", experts);
  o.store("out", o.integer("outFlag") != 0 ? scores : at::zeros_like(scores));
}

void gating_softmax(Operands& o) {
  const Tensor scores = o.floats("x").softmax(-1);
  const Tensor finished = o.tensor("finished");
  const Tensor experts = stable_top_k(scores, o.integer("k"));
  o.store("y", scores.gather(-1, experts));
  o.store("expertIdx", finished.defined()
                           ? experts.masked_fill(finished.unsqueeze(-1), scores.size(-1))
                           : experts);
  o.store("rowIdx", at::arange(experts.numel()).view({experts.size(-1), -1}).t());
}

// Maps each expert to one of its replicas. A row of the table holds the number of replicas, and
// then their ids.
void update_expert(Operands& o) {
  const Tensor table = o.tensor("eplbTable").to(at::kLong);
  const Tensor experts = checked_indices(o.tensor("expertIds"), table.size(0));
  const Tensor replicas =
      checked_indices(table.select(1, 0).take(experts) - 1, table.size(1) - 1) + 1;
  Tensor replica = at::arange(experts.size(0)).unsqueeze(1) % replicas;
  if (o.integer("balanceMode") == 0) {
    const Tensor ranks_of_each = (replicas + (o.integer("worldSize") - 1)).floor_divide(replicas);
    replica = at::full_like(replicas, o.integer("localRankId")).floor_divide(ranks_of_each);
  }
  o.store("balancedExpertIds", table.take(experts * table.size(1) + replica + 1));

  Tensor active = at::ones(experts.sizes(), at::kBool);
  if (const Tensor scales = o.floats("expertScales"); scales.defined()) {
    active = scales >= scales.sum(1, /*keepdim=*/true) * o.tensor("pruningThreshold");
  }
  if (const Tensor mask = o.tensor("activeMask"); mask.defined()) active &= mask.unsqueeze(1);
  o.store("balancedActiveMask", active);
}

}  // namespace

NAMED_KERNEL(MoeGatingTopK, gating_top_k);
NAMED_KERNEL(MoeGatingTopKSoftmax, gating_softmax);
NAMED_KERNEL(MoeUpdateExpert, update_expert);

}  // namespace emu
