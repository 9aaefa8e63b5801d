// DeepSeek's sparse attention: the indexer that selects each token's keys, the loss that trains it,
// and attention over the selected keys.
#include "abi/aclnn/attention.h"

#include <cmath>

#include "emulator/numerics/operands.h"
#include "generated/attention.h"

namespace emu {
namespace {

constexpr int64_t kCausal = 3;

// Flattens any layout to [tokens, heads, width].
Tensor by_token(In tensor) { return tensor.defined() ? tensor.flatten(0, -3) : tensor; }

struct Span {
  int64_t first, count;

  Tensor of(In rows) const { return rows.narrow(0, first, count); }
};

// Packed sequences are given by their ends, and padded ones by their lengths.
std::vector<Span> spans_of(In tensor, IntArrayRef lengths, std::string_view what) {
  const bool packed = tensor.dim() == 3;
  const int64_t count = packed ? std::ssize(lengths) : tensor.size(0);
  TORCH_CHECK(lengths.empty() || std::ssize(lengths) == count, "there are ", lengths.size(), " ",
              what, " lengths for ", count, " sequences");
  std::vector<Span> spans;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t least = packed && i > 0 ? lengths[i - 1] : 0;
    const int64_t most = tensor.size(-3);
    const int64_t given = lengths.empty() ? most : lengths[i];
    TORCH_CHECK(given >= least && given <= most, "the ", what, " length of sequence ", i, " is ",
                given, ", but must be from ", least, " to ", most);
    spans.push_back({packed ? least : i * most, given - least});
  }
  return spans;
}

std::vector<Tensor> paged_rows(In cache, In table, IntArrayRef lengths) {
  TORCH_CHECK(table.size(0) == std::ssize(lengths), "blockTable has ", table.size(0), " rows for ",
              lengths.size(), " sequences");
  const int64_t block = cache.size(1);
  std::vector<Tensor> rows;
  for (int64_t i = 0; i < table.size(0); ++i) {
    TORCH_CHECK(lengths[i] >= 0 && lengths[i] <= table.size(1) * block, "sequence ", i, " has ",
                lengths[i], " keys, but blockTable has room for ", table.size(1) * block);
    const Tensor used = table[i].narrow(0, 0, (lengths[i] + block - 1) / block);
    const Tensor firsts = checked_indices(used, cache.size(0)).unsqueeze(1) * block;
    rows.push_back((firsts + at::arange(block)).flatten().narrow(0, 0, lengths[i]));
  }
  return rows;
}

struct Sequence {
  Span queries;
  Tensor key_rows;
  bool causal;

  int64_t keys() const { return key_rows.numel(); }
  Tensor keys_in(In rows) const { return widened(rows.index_select(0, key_rows)); }

  // How many keys the query in this row sees.
  int64_t visible(int64_t row) const {
    return causal ? std::max<int64_t>(keys() - (queries.first + queries.count - 1 - row), 0)
                  : keys();
  }

  // Calls work(chunk, masked) for chunks of queries whose scores take little memory.
  void for_each_chunk(int64_t heads, const auto& work) const {
    if (keys() == 0) return;
    const int64_t step = std::max<int64_t>((1 << 21) / (heads * keys()), 1);
    for (int64_t done = 0; done < queries.count; done += step) {
      const Span chunk{queries.first + done, std::min(step, queries.count - done)};
      const Tensor masked = at::ones({chunk.count, keys()}, at::kBool);
      work(chunk, masked.triu_(causal ? keys() - queries.count + done + 1 : keys()));
    }
  }
};

std::vector<Sequence> sequences_of(Operands& o, In query, In key) {
  const std::vector<Span> queries = spans_of(query, o.integers("actualSeqLengthsQuery"), "query");
  const std::vector<int64_t> lengths = o.integers("actualSeqLengthsKey|actualSeqLengthsKv");
  std::vector<Tensor> rows;
  if (const Tensor table = o.tensor("blockTable"); table.defined()) {
    rows = paged_rows(key, table, lengths);
  } else {
    for (const Span& span : spans_of(key, lengths, "key")) {
      rows.push_back(at::arange(span.first, span.first + span.count));
    }
  }
  TORCH_CHECK(rows.size() == queries.size(), "there are ", queries.size(),
              " sequences of queries, but ", rows.size(), " of keys");
  std::vector<Sequence> sequences;
  sequences.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    sequences.push_back({queries[i], rows[i], o.integer("sparseMode") == kCausal});
  }
  return sequences;
}

struct Indexer {
  explicit Indexer(Operands& o)
      : query(by_token(o.tensor("queryIndex|query"))),
        key(by_token(o.tensor("keyIndex|key")).squeeze(1)),
        weights(o.floats("weight|weights").flatten(0, -2)),
        sequences(sequences_of(o, o.tensor("queryIndex|query"), o.tensor("keyIndex|key"))) {}

  // Returns relu(query . key), as [queries, heads, keys].
  Tensor head_scores(const Span& chunk, In keys) const {
    return widened(chunk.of(query)).matmul(keys.t()).relu_();
  }

  Tensor scores(const Span& chunk, In head_scores, In masked) const {
    return chunk.of(weights)
        .unsqueeze(1)
        .bmm(head_scores)
        .squeeze(1)
        .masked_fill_(masked, -INFINITY);
  }

  Tensor query, key, weights;
  std::vector<Sequence> sequences;
};

void lightning_indexer(Operands& o) {
  const Indexer indexer(o);
  const int64_t count = o.integer("sparseCount");
  const Tensor indices = at::full({indexer.query.size(0), count}, -1, at::kInt);
  const Tensor values = at::full(indices.sizes(), -INFINITY, at::kFloat);
  for (const Sequence& sequence : indexer.sequences) {
    const Tensor keys = sequence.keys_in(indexer.key);
    sequence.for_each_chunk(indexer.query.size(1), [&](const Span& chunk, In masked) {
      const auto [sorted, order] = indexer.scores(chunk, indexer.head_scores(chunk, keys), masked)
                                       .sort(/*stable=*/true, 1, /*descending=*/true);
      const auto best = [&](In rows) { return rows.narrow(1, 0, std::min(count, keys.size(0))); };
      best(chunk.of(values)).copy_(best(sorted));
      best(chunk.of(indices)).copy_(best(order)).masked_fill_(best(masked), -1);
    });
  }
  const Tensor result = o.tensor("sparseIndices");
  store(result, indices.view(result.sizes()));
  if (o.integer("returnValues") != 0) o.store("sparseValues", values);
  o.ignore({"sparseValues"});
}

void indexer_statistics(Operands& o) {
  const Indexer indexer(o);
  const Tensor max = at::zeros({indexer.query.size(0), 1}, at::kFloat);
  const Tensor sum = at::zeros_like(max);
  for (const Sequence& sequence : indexer.sequences) {
    TORCH_CHECK(sequence.queries.count <= sequence.keys(), "a sequence has ",
                sequence.queries.count, " queries, but only ", sequence.keys(), " keys");
    const Tensor keys = sequence.keys_in(indexer.key);
    sequence.for_each_chunk(indexer.query.size(1), [&](const Span& chunk, In masked) {
      const Tensor scores = indexer.scores(chunk, indexer.head_scores(chunk, keys), masked);
      chunk.of(max).copy_(scores.amax(1, /*keepdim=*/true));
      chunk.of(sum).copy_(scores.sub_(chunk.of(max)).exp_().sum(1, /*keepdim=*/true));
    });
  }
  o.store("softmaxMax", max);
  o.store("softmaxSum", sum);
}

Tensor with_rope(In plain, In rope) {
  return by_token(rope.defined() ? at::cat({plain, rope}, -1) : plain);
}

void indexer_loss(Operands& o) {
  constexpr double kLeastProbability = 1e-8;
  const Indexer indexer(o);
  const Tensor query = with_rope(o.tensor("query"), o.tensor("queryRope"));
  const Tensor key = with_rope(o.tensor("key"), o.tensor("keyRope"));
  const Tensor max = by_token(o.tensor("softmaxMax").transpose(-3, -2));
  const Tensor sum = by_token(o.tensor("softmaxSum").transpose(-3, -2));
  const Tensor index_max = o.tensor("softmaxMaxIndex").reshape({-1, 1});
  const Tensor index_sum = o.tensor("softmaxSumIndex").reshape({-1, 1});
  const Tensor grad_query = at::zeros(indexer.query.sizes(), at::kFloat);
  const Tensor grad_key = at::zeros(indexer.key.sizes(), at::kFloat);
  const Tensor grad_weights = at::zeros(indexer.weights.sizes(), at::kFloat);
  const Tensor loss = at::zeros({1}, at::kDouble);
  for (const Sequence& sequence : indexer.sequences) {
    const Tensor keys = sequence.keys_in(key).permute({1, 2, 0});
    const Tensor index_keys = sequence.keys_in(indexer.key);
    sequence.for_each_chunk(query.size(1), [&](const Span& chunk, In masked) {
      const Tensor logits = widened(chunk.of(query)).transpose(0, 1).bmm(keys).transpose(0, 1);
      logits.mul_(o.real("scaleValue")).sub_(chunk.of(max)).exp_().div_(chunk.of(sum));
      const Tensor target = logits.mean(1).masked_fill_(masked, 0);
      const Tensor head_scores = indexer.head_scores(chunk, index_keys);
      const Tensor predicted =
          indexer.scores(chunk, head_scores, masked).sub_(chunk.of(index_max)).exp_();
      predicted.div_(chunk.of(index_sum)).masked_fill_(masked, 0);
      const Tensor ratio =
          target.clamp_min(kLeastProbability) / predicted.clamp_min(kLeastProbability);
      loss.add_((target * ratio.log()).sum(at::kDouble));

      const Tensor grad = (predicted - target).unsqueeze(1);
      chunk.of(grad_weights).copy_((grad * head_scores).sum(2));
      // The cube unit takes its operands in the query's dtype.
      const Tensor exact = grad * chunk.of(indexer.weights).unsqueeze(2) * (head_scores > 0);
      const Tensor grad_head_scores = widened(exact.to(query.scalar_type()));
      chunk.of(grad_query).copy_(grad_head_scores.matmul(index_keys));
      const Tensor queries = widened(chunk.of(indexer.query)).flatten(0, 1);
      grad_key.index_add_(0, sequence.key_rows, grad_head_scores.flatten(0, 1).t().mm(queries));
    });
  }
  o.store("dQueryIndex", grad_query);
  o.store("dKeyIndex", grad_key);
  o.store("dWeights", grad_weights);
  o.store("loss", loss.to(at::kFloat));
}

// Returns the rows of the visible keys in the selected blocks. A negative index ends the list.
Tensor selected_rows(const Sequence& sequence, int64_t row, IntArrayRef selected, int64_t block) {
  const int64_t visible = sequence.visible(row);
  const int64_t* key_rows = sequence.key_rows.const_data_ptr<int64_t>();
  std::vector<int64_t> rows;
  for (const int64_t index : selected) {
    if (index < 0) break;
    for (int64_t key = index * block; key < std::min((index + 1) * block, visible); ++key) {
      rows.push_back(key_rows[key]);
    }
  }
  return at::tensor(rows, at::kLong);
}

void sparse_attention(Operands& o) {
  const Tensor query = with_rope(o.tensor("query"), o.tensor("queryRope"));
  const Tensor key = by_token(o.tensor("key"));
  const Tensor key_rope = by_token(o.tensor("keyRope"));
  const Tensor value = by_token(o.tensor("value"));
  const std::vector<int64_t> indices = o.integers("sparseIndices");
  const int64_t count = o.tensor("sparseIndices").size(-1);
  const Tensor out = at::zeros({query.size(0), query.size(1), value.size(2)}, at::kFloat);
  const Tensor max = at::zeros({query.size(0), query.size(1), 1}, at::kFloat);
  const Tensor sum = at::zeros_like(max);
  for (const Sequence& sequence : sequences_of(o, o.tensor("query"), o.tensor("key"))) {
    const auto [first, length] = sequence.queries;
    for (int64_t row = first; row < first + length; ++row) {
      const Tensor rows =
          selected_rows(sequence, row, IntArrayRef(indices).slice(row * count, count),
                        o.integer("sparseBlockSize"));
      if (rows.numel() == 0) continue;
      const auto pick = [&](In all) { return all.defined() ? all.index_select(0, rows) : all; };
      const Tensor keys = widened(with_rope(pick(key), pick(key_rope))).squeeze(1);
      const Tensor scores = widened(query[row]).mm(keys.t()).mul_(o.real("scaleValue"));
      max[row].copy_(scores.amax(1, /*keepdim=*/true));
      sum[row].copy_(scores.sub_(max[row]).exp_().sum(1, /*keepdim=*/true));
      out[row].copy_(scores.mm(widened(pick(value)).squeeze(1)).div_(sum[row]));
    }
  }
  o.store("attention", out);
  o.ignore({"softmaxMax", "softmaxSum"});
  if (o.integer("returnSoftmaxLse") == 0) return;
  o.store("softmaxMax", max);
  o.store("softmaxSum", sum);
}

}  // namespace

NAMED_KERNEL(DenseLightningIndexerSoftmaxLse, indexer_statistics);
NAMED_KERNEL(DenseLightningIndexerGradKLLoss, indexer_loss);
NAMED_KERNEL(LightningIndexer, lightning_indexer);
NAMED_KERNEL(SparseFlashAttention, sparse_attention);

}  // namespace emu
