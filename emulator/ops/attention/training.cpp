// The kernels of attention for training: flash, block-sparse and Floyd attention, and the merge of
// partial results.
#include <cmath>

#include "abi/aclnn/attention.h"
#include "emulator/numerics/operands.h"
#include "emulator/ops/attention/flash_problem.h"
#include "generated/attention.h"

namespace emu {
namespace attention {
namespace {

constexpr int64_t kCopies = 8;  // of each softmax's maximum and sum

Problem flash_problem(Operands& o) {
  o.ignore({"softmaxOut", "softmaxIn"});
  return Problem({
      .query = o.tensor("query"),
      .key = o.tensor("key|keyIn"),
      .value = o.tensor("value"),
      .layout = o.text("inputLayout"),
      .heads = o.integer("headNum"),
      .scale = o.real("scaleValue"),
      .query_lengths = lengths_between(o.integers("actualSeqQLen")),
      .key_lengths = lengths_between(o.integers("actualSeqKvLen")),
      .statistics_by_token = o.text("softmaxOutLayout|softmaxInLayout", "NTD") == "same_as_input",
      .zeroes_masked_rows = o.integer("innerPrecise") == 2,
      .pse = o.tensor("realShift|pseShift"),
      .sink = o.tensor("sink|sinkIn"),
      .drop_mask = o.tensor("dropMask"),
      .keep_probability = o.real("keepProb"),
      .mask = o.tensor("attenMask"),
      .sparse_mode = o.integer("sparseMode"),
      .tokens_before = o.integer("preTokens"),
      .tokens_after = o.integer("nextTokens"),
      .prefix = o.integers("prefix"),
  });
}

Statistics flash_statistics(Operands& o) {
  return {o.tensor("softmaxMax").contiguous(), o.tensor("softmaxSum").contiguous(), kCopies};
}

void flash(Operands& o) {
  const Statistics statistics = flash_statistics(o);
  forward(flash_problem(o), statistics, o.tensor("attentionOut"));
  // These copies do nothing if the outputs were contiguous.
  o.tensor("softmaxMax").copy_(statistics.maxima);
  o.tensor("softmaxSum").copy_(statistics.sums);
}

void flash_gradient(Operands& o) {
  backward(flash_problem(o), flash_statistics(o), o.tensor("attentionIn"), o.tensor("dy"),
           {o.tensor("dq"), o.tensor("dk"), o.tensor("dv"), o.tensor("dsink")});
  if (const Tensor reserved = o.tensor("dpse"); reserved.defined()) reserved.zero_();
}

Problem block_sparse_problem(Operands& o) {
  std::vector<int64_t> block = o.integers("blockShape");
  block.resize(2, kDefaultBlock);
  return Problem({
      .query = o.tensor("query"),
      .key = o.tensor("key"),
      .value = o.tensor("value"),
      .layout = o.text("qInputLayout"),
      .heads = o.tensor("query").size(1),
      .scale = o.real("scaleValue"),
      .query_lengths = o.integers("actualSeqLengths"),
      .key_lengths = o.integers("actualSeqLengthsKv"),
      .statistics_by_token = true,
      .zeroes_masked_rows = true,
      .block_mask = o.tensor("blockSparseMask"),
      .block_shape = {block[0], block[1]},
  });
}

// innerPrecise is ignored, since it only permits a less precise softmax.
void block_sparse(Operands& o) {
  const Tensor out = o.tensor("attention");
  const Tensor maxima = at::empty(out.narrow(-1, 0, 1).sizes(), at::kFloat);
  const Tensor sums = at::empty_like(maxima);
  forward(block_sparse_problem(o), {maxima, sums, 1}, out);
  const Tensor lse = (maxima + sums.log()).masked_fill_(sums == kMaskedSum, -INFINITY);
  o.store("softmaxLse", o.integer("softmaxLseFlag") == 1 ? lse : lse.zero_());
}

void block_sparse_gradient(Operands& o) {
  const Tensor lse = o.tensor("softmaxLse");
  const Statistics statistics{lse.masked_fill(lse <= kMaskedScore, INFINITY).contiguous(),
                              at::ones(lse.sizes(), at::kFloat), 1};
  backward(block_sparse_problem(o), statistics, o.tensor("attention"), o.tensor("dout"),
           {o.tensor("dq"), o.tensor("dk"), o.tensor("dv")});
}

void merge_partial_attention(Operands& o) {
  Tensor parts = at::stack(o.tensors("lse"));
  // The inference operators mark a query that saw no key with plus infinity.
  parts.masked_fill_(parts == INFINITY, -INFINITY);
  const Tensor lse = parts.logsumexp(0);
  const Tensor weights = (parts - lse).exp_().masked_fill_(parts == -INFINITY, 0).unsqueeze(2);
  const std::vector<Tensor> outs = o.tensors("local");
  const Tensor merged = at::zeros(outs[0].sizes(), at::kFloat);
  for (int64_t i = 0; i < std::ssize(outs); ++i) merged.addcmul_(widened(outs[i]), weights[i]);
  o.store("out", merged);
  o.store("lseOut", o.integer("updateType") == 1 ? lse : lse.zero_());
}

// In Floyd attention the pair (n, m) attends to each k through the pairs (n, k) and (k, m). A slab
// is a few values of n in one head, which bounds the memory for the scores.
struct Slab {
  static constexpr int64_t kRows = 16;

  // rows() selects the slab from a tensor with the dimension n, and whole() its head from one
  // without.
  Tensor rows(In tensor) const {
    return tensor[batch][tensor.size(1) > 1 ? head : 0].narrow(0, first, kRows);
  }
  Tensor whole(In tensor) const { return tensor[batch][head]; }

  // dot_products() maps [n, m, d] to [n, m, k], and weighted_sum() maps it back.
  Tensor dot_products(In left, In near, In far) const {
    return at::bmm(left, rows(near).mT()).add_(at::einsum("nmd,kmd->nmk", {left, whole(far)}));
  }
  Tensor weighted_sum(In weights, In near, In far) const {
    return at::bmm(weights, rows(near)).add_(at::einsum("nmk,kmd->nmd", {weights, whole(far)}));
  }
  void add_gradients(In weights, In left, In near, In far) const {
    rows(near).add_(at::bmm(weights.mT(), left));
    whole(far).add_(at::einsum("nmk,nmd->kmd", {weights, left}));
  }

  int64_t batch, head, first;
};

struct Floyd {
  explicit Floyd(Operands& o)
      : query(o.floats("query")),
        key1(o.floats("key1")),
        value1(o.floats("value1")),
        key2(o.floats("key2")),
        value2(o.floats("value2")),
        mask(o.tensor("attenMask")),
        maxima(o.tensor("softmaxMax")),
        sums(o.tensor("softmaxSum")),
        scale(o.real("scaleValue")) {}

  void for_each_slab(c10::function_ref<void(const Slab&, In scores)> work) const {
    for (int64_t pair = 0; pair < query.size(0) * query.size(1); ++pair) {
      for (int64_t first = 0; first < query.size(2); first += Slab::kRows) {
        const Slab slab{pair / query.size(1), pair % query.size(1), first};
        const Tensor scores = slab.dot_products(slab.rows(query), key1, key2).mul_(scale);
        if (mask.defined()) scores.masked_fill_(slab.rows(mask).to(at::kBool), kMaskedScore);
        work(slab, scores);
      }
    }
  }

  Tensor query, key1, value1, key2, value2, mask, maxima, sums;
  double scale;
};

void floyd(Operands& o) {
  const Floyd f(o);
  const Tensor out = o.tensor("attentionOut");
  f.for_each_slab([&](const Slab& slab, In scores) {
    const Tensor peaks = scores.amax(-1, true);
    const Tensor weights = scores.sub_(peaks).exp_();
    const Tensor totals = weights.sum(-1, true);
    slab.rows(f.maxima).copy_(peaks);
    slab.rows(f.sums).copy_(totals);
    slab.rows(out).copy_(slab.weighted_sum(weights, f.value1, f.value2).div_(totals));
  });
}

void floyd_gradient(Operands& o) {
  const Floyd f(o);
  const Tensor grad = o.floats("dy");
  const Tensor means = (grad * o.floats("attentionIn")).sum(-1, true);
  const Tensor query = o.tensor("dq");
  const Tensor key1 = at::zeros_like(f.key1);
  const Tensor value1 = at::zeros_like(f.value1);
  const Tensor key2 = at::zeros_like(f.key2);
  const Tensor value2 = at::zeros_like(f.value2);
  f.for_each_slab([&](const Slab& slab, In scores) {
    const auto first_copy = [&](In statistic) { return slab.rows(statistic).narrow(-1, 0, 1); };
    const Tensor weights = scores.sub_(first_copy(f.maxima)).exp_().div_(first_copy(f.sums));
    const Tensor grad_scores = slab.dot_products(slab.rows(grad), f.value1, f.value2);
    grad_scores.sub_(slab.rows(means)).mul_(weights).mul_(f.scale);
    slab.rows(query).copy_(slab.weighted_sum(grad_scores, f.key1, f.key2));
    slab.add_gradients(grad_scores, slab.rows(f.query), key1, key2);
    slab.add_gradients(weights, slab.rows(grad), value1, value2);
  });
  o.store("dk1", key1);
  o.store("dv1", value1);
  o.store("dk2", key2);
  o.store("dv2", value2);
}

}  // namespace
}  // namespace attention

NAMED_KERNEL(FlashAttentionScore, attention::flash);
NAMED_KERNEL(FlashAttentionScoreV3, attention::flash);
NAMED_KERNEL(FlashAttentionVarLenScore, attention::flash);
NAMED_KERNEL(FlashAttentionVarLenScoreV4, attention::flash);
NAMED_KERNEL(FlashAttentionVarLenScoreV5, attention::flash);
NAMED_KERNEL(FlashAttentionScoreGrad, attention::flash_gradient);
NAMED_KERNEL(FlashAttentionScoreGradV3, attention::flash_gradient);
NAMED_KERNEL(FlashAttentionUnpaddingScoreGrad, attention::flash_gradient);
NAMED_KERNEL(FlashAttentionUnpaddingScoreGradV4, attention::flash_gradient);
NAMED_KERNEL(FlashAttentionUnpaddingScoreGradV5, attention::flash_gradient);
NAMED_KERNEL(BlockSparseAttention, attention::block_sparse);
NAMED_KERNEL(BlockSparseAttentionGrad, attention::block_sparse_gradient);
NAMED_KERNEL(AttentionUpdate, attention::merge_partial_attention);
NAMED_KERNEL(FusedFloydAttention, attention::floyd);
NAMED_KERNEL(FusedFloydAttentionGrad, attention::floyd_gradient);

}  // namespace emu
