// Computes which rank receives which token, in a MoE dispatch and its combine.
#pragma once

#include "emulator/ops/collective/collective_kernel.h"
#include "generated/collective.h"

namespace emu {

// Expands a mask of active tokens, or of active slots, to [tokens, slots].
inline Tensor active_slots(In mask, int64_t tokens, int64_t slots) {
  if (!mask.defined()) return at::ones({tokens, slots}, at::kBool);
  TORCH_CHECK(mask.dim() == 2 || !mask.slice(0, 1).gt(mask.slice(0, 0, -1)).any().item<bool>(),
              "the active tokens of a mask must come first");
  return mask.reshape({tokens, -1}).expand({tokens, slots});
}

// Where this rank's tokens go. The first ranks hold the shared experts, if any rank does. A token's
// slots are its K experts, and then the shared ones.
struct Routes {
  Routes(Operands& o, const Communicator& comm)
      : shared_ranks(o.integer("sharedExpertRankNum")),
        shared(shared_ranks > 0 ? o.integer("sharedExpertNum") : 0),
        routed(o.integer("moeExpertNum")),
        per_rank(routed / (comm.size - shared_ranks)),
        local(comm.rank < shared_ranks ? 1 : per_rank),
        ids(o.tensor("expertIds").to(at::kLong)),
        active(active_slots(o.tensor("xActiveMask"), ids.size(0), ids.size(1))),
        width(ids.size(1) + shared) {
    const int64_t batch = o.integer("globalBs");
    description = c10::str("globalBs ", batch > 0 ? batch : ids.size(0) * comm.size, ", ", routed,
                           " experts, and ", shared, " shared ones on ", shared_ranks, " ranks");
    const int64_t all = routed + o.integer("zeroExpertNum", 0) + o.integer("copyExpertNum", 0) +
                        o.integer("constExpertNum", 0);
    const Tensor used = ids.masked_select(active);
    TORCH_CHECK(!(used.lt(0) | used.ge(all)).any().item<bool>(), "expertIds must lie in [0, ", all,
                ")");

    const Tensor common = at::arange(shared).expand({ids.size(0), shared});
    const int64_t copies = shared > 0 ? shared_ranks / shared : 1;
    const Tensor sent =
        at::cat({active & ids.lt(routed), active.any(1, true).expand_as(common)}, 1);
    const Tensor places = at::cat(
        {ids + shared_ranks * per_rank, (common * copies + comm.rank % copies) * per_rank}, 1);
    const auto [sorted, order] = places.masked_select(sent).sort(/*stable=*/true, 0, false);
    place = sorted;
    slot = sent.flatten().nonzero().flatten().index_select(0, order);
    expert = at::cat({ids + shared, common}, 1).take(slot);
  }

  Tensor token() const { return slot.div(width, "floor"); }

  int64_t shared_ranks;
  int64_t shared;
  int64_t routed;
  int64_t per_rank;
  int64_t local;  // experts on this rank
  Tensor ids;
  Tensor active;
  int64_t width;
  std::string description;

  // These have an element for each row that is sent, sorted by `place`.
  Tensor place;   // rank * per_rank + the expert's local index
  Tensor slot;    // the index among the slots of all tokens
  Tensor expert;  // the expert's id, counting the shared ones first
};

// An all-to-all that sends each row to its rank, and returns the rows received, ordered by sender.
class RowExchange {
 public:
  RowExchange(const Communicator& comm, std::string description, In ranks)
      : comm_(comm),
        description_(std::move(description)),
        order_(ranks.argsort(/*stable=*/true, 0, false)),
        bounds_(ranks.bincount({}, comm.size).cumsum(0).slice(0, 0, -1)) {}

  Tensor operator()(In rows) const {
    return at::cat(
        comm_.all_to_all(description_, rows.index_select(0, order_).tensor_split(bounds_)));
  }

 private:
  const Communicator& comm_;
  std::string description_;
  Tensor order_;
  Tensor bounds_;
};

}  // namespace emu
