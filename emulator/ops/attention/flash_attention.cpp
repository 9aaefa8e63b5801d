// Flash attention and its gradient. Each thread holds one block of the scores at a time, small
// enough for its cache, so memory is linear in the sequence length.
#include <ATen/Parallel.h>

#include <atomic>
#include <cmath>

#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vector_math.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/ops/attention/flash_problem.h"

namespace emu::attention {
namespace {

constexpr int64_t kMaxTileRows = 256;
constexpr int64_t kBlockScores = kMaxTileRows * 512;

VECTORIZED void softmax_backward_row(float* grad, const float* probability, int64_t count,
                                     float mean) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) grad[i] = probability[i] * (grad[i] - mean);
}

// A reusable buffer for one block of scores.
class ScoreBuffer {
 public:
  Tensor of(const Tile& block) {
    if (!memory_.defined() || memory_.numel() < block.rows * block.columns) {
      memory_ = at::empty({std::min(block.rows * block.sequence.keys, kBlockScores)}, at::kFloat);
    }
    return memory_.as_strided({block.rows, block.columns}, {block.columns, 1});
  }

 private:
  Tensor memory_;
};

using Buffers = std::array<ScoreBuffer, 2>;

// A unit of work: every `parts`th tile of the query heads that share a key head. Assigning tiles
// round-robin balances the parts under a causal mask.
struct WorkItem {
  const Sequence& sequence;
  int64_t key_head;
  int64_t part, parts;
};

// Divides the work. A key head is split only if it would keep one thread busy for longer than the
// others.
std::vector<WorkItem> work_items(const Problem& problem) {
  const int64_t scores_per_thread =
      std::max(problem.scores() / at::get_num_threads() + 1, kBlockScores);
  std::vector<WorkItem> items;
  for (const Sequence& sequence : problem.sequences()) {
    const int64_t rows = problem.heads() / problem.key_heads() * sequence.queries;
    const int64_t parts = std::min(rows * sequence.keys / scores_per_thread + 1,
                                   (rows + kMaxTileRows - 1) / kMaxTileRows);
    for (int64_t key_head = 0; key_head < problem.key_heads(); ++key_head) {
      for (int64_t part = 0; part < parts; ++part) {
        items.push_back({sequence, key_head, part, parts});
      }
    }
  }
  return items;
}

// Runs work(index, buffers) in parallel. Sequences differ in length, so each thread takes the next
// work item when it is free.
template <class Work>
void for_each_work_item(int64_t count, const Work& work) {
  std::atomic<int64_t> next = 0;
  parallel_for(count, 1, [&](int64_t /*first*/, int64_t /*last*/) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    Buffers buffers;
    for (int64_t index = next++; index < count; index = next++) work(index, buffers);
  });
}

template <class Work>
void for_each_tile(const Problem& problem, const WorkItem& item, const Work& work) {
  const int64_t group = problem.heads() / problem.key_heads();
  const int64_t queries = item.sequence.queries;
  // Taller tiles read the keys less often, but waste more above a causal mask's diagonal.
  const int64_t height = queries >= 2048 ? kMaxTileRows : kMaxTileRows / 2;
  int64_t turn = 0;
  for (int64_t head = item.key_head * group; head < (item.key_head + 1) * group; ++head) {
    for (int64_t row = 0; row < queries; row += height) {
      if (turn++ % item.parts != item.part) continue;
      work(problem.tile(item.sequence, head, row, std::min(height, queries - row)));
    }
  }
}

template <class Work>
void for_each_block(const Tile& tile, const Work& work) {
  const int64_t width = kBlockScores / tile.rows;
  for (int64_t done = 0; done < tile.columns; done += width) {
    work(Tile{tile.sequence, tile.head, tile.first_row, tile.rows, tile.first_column + done,
              std::min(width, tile.columns - done)});
  }
}

Tensor rows_of(const Problem& problem, In tensor, const Tile& tile) {
  return problem.query_slice(tensor, tile.sequence, tile.head).narrow(0, tile.first_row, tile.rows);
}

Tensor columns_of(In keys, const Tile& tile) {
  return keys.narrow(0, tile.first_column, tile.columns);
}

void add_matmul(Tensor sum, In left, In right, double alpha = 1) {
  at::cpu::addmm_(sum, left, right, 1, alpha);
}

struct KeysAndValues {
  KeysAndValues(const Problem& problem, const WorkItem& item)
      : key(widened(problem.key_slice(problem.arguments().key, item.sequence, item.key_head))),
        value(widened(problem.key_slice(problem.arguments().value, item.sequence, item.key_head))) {
  }

  Tensor key, value;
};

void forward_tile(const Problem& problem, const Tile& tile, const KeysAndValues& kv,
                  ScoreBuffer& buffer, const Statistics& statistics, In out) {
  const Tensor query = widened(rows_of(problem, problem.arguments().query, tile));
  const int64_t width = kv.value.size(1);
  const Tensor accumulator = at::zeros({tile.rows, width}, at::kFloat);
  auto* accumulated = accumulator.data_ptr<float>();
  std::array<float, kMaxTileRows> row_max;
  std::array<float, kMaxTileRows> row_sum;
  row_max.fill(std::max(problem.sink(tile.head), kMaskedScore));
  row_sum.fill(exp_of_negative(problem.sink(tile.head) - row_max[0]));

  for_each_block(tile, [&](const Tile& block) {
    Tensor weights = buffer.of(block);
    problem.score(block, query, kv.key, weights);
    float* scores = weights.data_ptr<float>();
    for (int64_t row = 0; row < tile.rows; ++row, scores += block.columns) {
      const float peak = max_of(scores, block.columns, row_max[row]);
      // Rescale the earlier sums, which were relative to the previous maximum.
      if (peak > row_max[row] && row_sum[row] > 0) {
        const float rescale = exp_of_negative(row_max[row] - peak);
        row_sum[row] *= rescale;
        scale_vector(accumulated + row * width, width, rescale);
      }
      row_max[row] = peak;
      row_sum[row] += exponentiate(scores, block.columns, peak);
    }
    if (problem.has_dropout()) problem.apply_dropout(block, weights);
    add_matmul(accumulator, weights, columns_of(kv.value, block));
  });

  auto* maxima = statistics.maxima.data_ptr<float>();
  auto* sums = statistics.sums.data_ptr<float>();
  const bool zeroes_masked_rows = tile.columns == 0 || problem.zeroes_masked_rows(tile.sequence);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const bool fully_masked = zeroes_masked_rows && row_max[row] == kMaskedScore;
    scale_vector(accumulated + row * width, width, fully_masked ? 0 : 1 / row_sum[row]);
    const int64_t place = problem.softmax_index(tile, row) * statistics.copies;
    std::fill_n(maxima + place, statistics.copies, row_max[row]);
    std::fill_n(sums + place, statistics.copies, fully_masked ? kMaskedSum : row_sum[row]);
  }
  rows_of(problem, out, tile).copy_(accumulator);
}

// Adds to the gradients of the keys and values, writes the gradient of the queries, and returns
// that of the sink.
double backward_tile(const Problem& problem, const Tile& tile, const KeysAndValues& kv,
                     Buffers& buffers, const Statistics& statistics, In out, In grad,
                     const Gradients& result) {
  const FlashArguments& a = problem.arguments();
  const Tensor query = widened(rows_of(problem, a.query, tile));
  const Tensor grad_out = widened(rows_of(problem, grad, tile));
  const Tensor row_means = (grad_out * widened(rows_of(problem, out, tile))).sum(1);
  const auto* means = row_means.const_data_ptr<float>();
  const auto* maxima = statistics.maxima.const_data_ptr<float>();
  const auto* sums = statistics.sums.const_data_ptr<float>();
  const auto place = [&](int64_t row) {
    return problem.softmax_index(tile, row) * statistics.copies;
  };

  const Tensor grad_query = at::zeros(query.sizes(), at::kFloat);
  for_each_block(tile, [&](const Tile& block) {
    Tensor weights = buffers[0].of(block);
    Tensor grad_scores = buffers[1].of(block);
    problem.score(block, query, kv.key, weights);
    at::cpu::mm_out(grad_scores, grad_out, columns_of(kv.value, block).t());
    if (problem.has_dropout()) problem.apply_dropout(block, grad_scores);
    float* scores = weights.data_ptr<float>();
    float* grad_row = grad_scores.data_ptr<float>();
    for (int64_t row = 0; row < tile.rows; ++row) {
      // The reciprocal of kMaskedSum is subnormal, and would be slow to multiply by.
      const float sum = sums[place(row)];
      exponentiate(scores, block.columns, maxima[place(row)], sum == kMaskedSum ? 0 : 1 / sum);
      softmax_backward_row(grad_row, scores, block.columns, means[row]);
      scores += block.columns;
      grad_row += block.columns;
    }
    if (problem.has_dropout()) problem.apply_dropout(block, weights);
    add_matmul(columns_of(result.value, block), weights.t(), grad_out);
    add_matmul(columns_of(result.key, block), grad_scores.t(), query, a.scale);
    add_matmul(grad_query, grad_scores, columns_of(kv.key, block), a.scale);
  });
  rows_of(problem, result.query, tile).copy_(grad_query);

  double grad_sink = 0;
  for (int64_t row = 0; a.sink.defined() && row < tile.rows; ++row) {
    const float weight = std::exp(problem.sink(tile.head) - maxima[place(row)]) / sums[place(row)];
    grad_sink -= weight * means[row];
  }
  return grad_sink;
}

}  // namespace

void forward(const Problem& problem, const Statistics& statistics, In out) {
  const bool has_keys = problem.arguments().key.numel() > 0;
  if (problem.has_padding() || !has_keys) {
    for (In result : {out, statistics.maxima, statistics.sums}) result.zero_();
  }
  if (!has_keys) return;
  const std::vector<WorkItem> items = work_items(problem);
  for_each_work_item(std::ssize(items), [&](int64_t index, Buffers& buffers) {
    const KeysAndValues kv(problem, items[index]);
    for_each_tile(problem, items[index], [&](const Tile& tile) {
      forward_tile(problem, tile, kv, buffers[0], statistics, out);
    });
  });
}

void backward(const Problem& problem, const Statistics& statistics, In out, In grad,
              const Gradients& result) {
  const bool has_keys = problem.arguments().key.numel() > 0;
  if (problem.has_padding() || !has_keys) {
    for (In gradient : {result.query, result.key, result.value}) gradient.zero_();
  }
  if (!has_keys) return;
  const auto store_keys = [&](const WorkItem& item, const Gradients& found) {
    problem.key_slice(result.key, item.sequence, item.key_head).copy_(found.key);
    problem.key_slice(result.value, item.sequence, item.key_head).copy_(found.value);
  };
  // Gradients to which several work items contribute are added up afterwards, in a fixed order, so
  // that the result is deterministic.
  const std::vector<WorkItem> items = work_items(problem);
  std::vector<Gradients> partial(items.size());
  const Tensor sinks = result.sink.defined()
                           ? at::zeros({std::ssize(items), problem.heads()}, at::kDouble)
                           : Tensor();
  for_each_work_item(std::ssize(items), [&](int64_t index, Buffers& buffers) {
    const WorkItem& item = items[index];
    const KeysAndValues kv(problem, item);
    const Gradients found{result.query, temporary(kv.key.sizes(), at::kFloat).zero_(),
                          temporary(kv.value.sizes(), at::kFloat).zero_()};
    for_each_tile(problem, item, [&](const Tile& tile) {
      const double sink = backward_tile(problem, tile, kv, buffers, statistics, out, grad, found);
      if (sinks.defined()) sinks.data_ptr<double>()[index * problem.heads() + tile.head] += sink;
    });
    if (item.parts == 1) return store_keys(item, found);
    partial[index] = found;
  });
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].part == 0) continue;
    partial[i].key.add_(partial[i - 1].key);
    partial[i].value.add_(partial[i - 1].value);
    if (items[i].part + 1 == items[i].parts) store_keys(items[i], partial[i]);
  }
  if (sinks.defined()) result.sink.copy_(sinks.sum(0));
}

}  // namespace emu::attention
