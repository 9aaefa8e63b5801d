// Token sampling, and the update of a serving engine's inputs between decode steps.
#include "abi/aclnn/random.h"

#include <cmath>

#include "emulator/numerics/operands.h"
#include "generated/random.h"

namespace emu {
namespace {

void apply_top_k_top_p(In logits, In p, In k, Out out) {
  const int64_t vocab_size = logits.size(1);
  if (vocab_size == 1) return store(out, logits);
  const auto [sorted, order] = widened(logits).sort(/*stable=*/std::optional(true), 1);
  if (k.defined()) {
    TORCH_CHECK(k.min().item<int64_t>() >= 1 && k.max().item<int64_t>() <= vocab_size,
                "k must be from 1 to the ", vocab_size, " logits of a row");
    sorted.masked_fill_(sorted < sorted.gather(1, vocab_size - k.to(at::kLong).unsqueeze(1)),
                        -INFINITY);
  }
  if (p.defined()) {
    const Tensor dropped = sorted.softmax(1).cumsum(1) <= 1 - widened(p).unsqueeze(1);
    dropped.select(1, -1).fill_(false);
    sorted.masked_fill_(dropped, -INFINITY);
  }
  store(out, at::empty_like(sorted).scatter_(1, order, sorted));
}

void top_k_top_p_sample(Operands& o) {
  const Tensor logits = o.floats("logits");
  const int64_t vocab_size = logits.size(1);
  const bool is_logits = o.integer("inputIsLogits") != 0;
  const double masked_value = is_logits ? -INFINITY : 0;
  const Tensor k = o.tensor("topK").reshape({-1, 1});
  const Tensor p = o.floats("topP").reshape({-1, 1});
  const Tensor given_min_p = o.floats("minPs");
  const Tensor min_p = given_min_p.defined() ? given_min_p.reshape({-1, 1}) : at::zeros_like(p);
  // topKGuess only shortens the card's search.
  const int64_t max_k =
      std::min((std::min<int64_t>(o.integer("ksMax"), 1024) + 7) / 8 * 8, vocab_size);
  const Tensor skips_k = (k < 1) | (k > max_k);

  const auto [sorted, token_ids] = logits.sort(/*stable=*/true, 1, /*descending=*/true);
  const Tensor rank = at::arange(vocab_size);
  Tensor kept = skips_k | (rank < k);
  Tensor probs = is_logits ? sorted.masked_fill(~kept, -INFINITY).softmax(1) : sorted;
  kept &= (p >= 1) | ((p > 0) & (probs.cumsum(1) - probs < p));
  kept &= (min_p <= 0) | ((min_p < 1) & (probs >= probs.narrow(1, 0, 1) * min_p));
  kept.select(1, 0).fill_(true);
  if (is_logits) probs.narrow(1, 0, 1).masked_fill_(p <= 0, 1);
  // The outputs that were not asked for stay unwritten.
  o.ignore({"logitsTopKPSelect", "logitsSelectIdx", "logitsIdx", "logitsSortMasked"});
  if (o.integer("isNeedLogits") != 0) {
    o.store("logitsTopKPSelect",
            at::empty_like(logits).scatter_(1, token_ids, sorted.masked_fill(~kept, masked_value)));
  }

  // The kept tokens move to the front, where they line up with q. A row that needed no sort keeps
  // its order.
  const Tensor place = at::where(skips_k & (p >= 1) & (min_p < 1), token_ids, rank);
  const Tensor order = place.masked_fill(~kept, vocab_size).argsort(/*stable=*/true, 1);
  const Tensor dropped = ~kept.gather(1, order);
  const Tensor kept_ids = token_ids.gather(1, order).masked_fill_(dropped, 0);
  probs = probs.gather(1, order).masked_fill_(dropped, 0);
  const Tensor q = o.floats("q");
  if (o.integer("isNeedSampleResult") != 0) {
    o.store("logitsIdx", kept_ids);
    return o.store("logitsSortMasked", probs);
  }
  const Tensor scores = q.defined() ? probs / (q.abs() + o.real("eps")) : probs;
  const Tensor winner = scores.masked_fill(dropped, -INFINITY).argmax(1, /*keepdim=*/true);
  o.store("logitsSelectIdx", kept_ids.gather(1, winner));
}

// The sequences from numQueries on are padding. The kernel advances only as many sequences as the
// chip has vector cores, and resets only one in that many of the padding.
void advance_step(Operands& o) {
  const int64_t cores = operator_settings().chip.vector_cores;
  const int64_t queries = o.integer("numQueries");
  const int64_t advanced = std::min(queries, cores);
  const int64_t block_size = o.integer("blockSize");
  const Tensor tables = o.tensor("blockTables");
  const Tensor lengths = o.tensor("seqLens").narrow(0, 0, advanced);
  // Unlike in vLLM, every sequence reads the table's first row, and adds its own index times the
  // row length.
  const Tensor blocks =
      tables.take(checked_indices(lengths.floor_divide(block_size), tables.numel())) +
      at::arange(advanced) * (tables.numel() / tables.size(0));
  const auto update = [&](ParameterName name, In values, int64_t padding) {
    const Tensor target = o.tensor(name);
    target.narrow(0, 0, advanced).copy_(values);
    target.slice(0, queries, std::nullopt, cores).fill_(padding);
  };
  update("inputTokens", o.tensor("sampledTokenIds").flatten().narrow(0, 0, advanced), 0);
  update("slotMapping", blocks * block_size + lengths % block_size, -1);
  update("inputPositions", lengths, 0);
  lengths.add_(1);
}

void advance_speculative_step(Operands& o) {
  const int64_t block_size = o.integer("blockSize");
  const Tensor tables = o.tensor("blockTables");
  const Tensor sampled = o.tensor("sampledTokenIds");
  const Tensor positions =
      o.tensor("inputPositions").view(sampled.sizes()) + o.tensor("acceptedNum").unsqueeze(1) + 1;
  const Tensor blocks =
      tables.gather(1, checked_indices(positions.floor_divide(block_size), tables.size(1)));
  // -1 follows the last token that was accepted.
  const Tensor ends = at::constant_pad_nd(sampled, {0, 1}, -1).argmin(1, /*keepdim=*/true);
  const Tensor last = sampled.gather(1, (ends - 1) % sampled.size(1));
  o.store("inputTokens", at::cat({last, o.tensor("specToken")}, 1));
  o.store("inputPositions", positions);
  o.store("seqLens", positions + 1);
  o.store("slotMapping", blocks * block_size + positions % block_size);
}

}  // namespace

KERNEL(ApplyTopKTopP, apply_top_k_top_p);
NAMED_KERNEL(TopKTopPSampleV2, top_k_top_p_sample);
NAMED_KERNEL(AdvanceStep, advance_step);
NAMED_KERNEL(AdvanceStepV2, advance_speculative_step);

}  // namespace emu
