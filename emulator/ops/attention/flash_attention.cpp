// Flash attention and its gradient. Each thread holds one piece of the scores at a time, small
// enough for its cache, so memory is linear in the length.
#include <ATen/Parallel.h>

#include <atomic>
#include <cmath>

#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vector_math.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/ops/attention/flash_problem.h"

namespace emu::attention {
namespace {

constexpr int64_t kMostRows = 256;
constexpr int64_t kPieceScores = kMostRows * 512;

VECTORIZED void through_softmax(float* grad, const float* probability, int64_t count, float mean) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) grad[i] = probability[i] * (grad[i] - mean);
}

// Memory for one piece's scores.
class PieceBuffer {
 public:
  Tensor of(const Tile& piece) {
    if (!memory_.defined() || memory_.numel() < piece.rows * piece.columns) {
      memory_ = at::empty({std::min(piece.rows * piece.sequence.keys, kPieceScores)}, at::kFloat);
    }
    return memory_.as_strided({piece.rows, piece.columns}, {piece.columns, 1});
  }

 private:
  Tensor memory_;
};

using Buffers = std::array<PieceBuffer, 2>;

// Every `parts`th tile of the query heads that share a key head. Dealing the tiles in turn keeps
// the parts even under a causal mask.
struct Share {
  const Sequence& sequence;
  int64_t key_head;
  int64_t part, parts;
};

// A key head is split only if it would keep one thread busy for longer than the others.
std::vector<Share> shares_of(const Problem& problem) {
  const int64_t fair = std::max(problem.scores() / at::get_num_threads() + 1, kPieceScores);
  std::vector<Share> shares;
  for (const Sequence& sequence : problem.sequences()) {
    const int64_t rows = problem.heads() / problem.key_heads() * sequence.queries;
    const int64_t parts =
        std::min(rows * sequence.keys / fair + 1, (rows + kMostRows - 1) / kMostRows);
    for (int64_t key_head = 0; key_head < problem.key_heads(); ++key_head) {
      for (int64_t part = 0; part < parts; ++part) {
        shares.push_back({sequence, key_head, part, parts});
      }
    }
  }
  return shares;
}

// Runs work(index, buffers). Sequences differ in length, so threads take the next share when they
// are free.
template <class Work>
void for_each_share(int64_t count, const Work& work) {
  std::atomic<int64_t> next = 0;
  parallel_for(count, 1, [&](int64_t /*first*/, int64_t /*last*/) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    Buffers buffers;
    for (int64_t index = next++; index < count; index = next++) work(index, buffers);
  });
}

template <class Work>
void for_each_tile(const Problem& problem, const Share& share, const Work& work) {
  const int64_t group = problem.heads() / problem.key_heads();
  const int64_t queries = share.sequence.queries;
  // Taller tiles read the keys less often, but waste more above a causal mask's diagonal.
  const int64_t height = queries >= 2048 ? kMostRows : kMostRows / 2;
  int64_t turn = 0;
  for (int64_t head = share.key_head * group; head < (share.key_head + 1) * group; ++head) {
    for (int64_t row = 0; row < queries; row += height) {
      if (turn++ % share.parts != share.part) continue;
      work(problem.tile(share.sequence, head, row, std::min(height, queries - row)));
    }
  }
}

template <class Work>
void for_each_piece(const Tile& tile, const Work& work) {
  const int64_t width = kPieceScores / tile.rows;
  for (int64_t done = 0; done < tile.columns; done += width) {
    work(Tile{tile.sequence, tile.head, tile.first_row, tile.rows, tile.first_column + done,
              std::min(width, tile.columns - done)});
  }
}

Tensor rows_of(const Problem& problem, In tensor, const Tile& tile) {
  return problem.of_query(tensor, tile.sequence, tile.head).narrow(0, tile.first_row, tile.rows);
}

Tensor columns_of(In keys, const Tile& tile) {
  return keys.narrow(0, tile.first_column, tile.columns);
}

void add_product(Tensor sum, In left, In right, double factor = 1) {
  at::cpu::addmm_(sum, left, right, 1, factor);
}

struct KeysAndValues {
  KeysAndValues(const Problem& problem, const Share& share)
      : key(widened(problem.of_key(problem.arguments().key, share.sequence, share.key_head))),
        value(widened(problem.of_key(problem.arguments().value, share.sequence, share.key_head))) {}

  Tensor key, value;
};

void attend(const Problem& problem, const Tile& tile, const KeysAndValues& seen,
            PieceBuffer& buffer, const Statistics& statistics, In out) {
  const Tensor query = widened(rows_of(problem, problem.arguments().query, tile));
  const int64_t width = seen.value.size(1);
  const Tensor mixture = at::zeros({tile.rows, width}, at::kFloat);
  auto* mixed = mixture.data_ptr<float>();
  std::array<float, kMostRows> peaks;
  std::array<float, kMostRows> totals;
  peaks.fill(std::max(problem.sink(tile.head), kExcluded));
  totals.fill(exp_of_negative(problem.sink(tile.head) - peaks[0]));

  for_each_piece(tile, [&](const Tile& piece) {
    Tensor weights = buffer.of(piece);
    problem.score(piece, query, seen.key, weights);
    float* line = weights.data_ptr<float>();
    for (int64_t row = 0; row < tile.rows; ++row, line += piece.columns) {
      const float peak = largest(line, piece.columns, peaks[row]);
      // What was summed so far was relative to the earlier peak.
      if (peak > peaks[row] && totals[row] > 0) {
        const float fading = exp_of_negative(peaks[row] - peak);
        totals[row] *= fading;
        scale_line(mixed + row * width, width, fading);
      }
      peaks[row] = peak;
      totals[row] += exponentiate(line, piece.columns, peak);
    }
    if (problem.drops()) problem.drop(piece, weights);
    add_product(mixture, weights, columns_of(seen.value, piece));
  });

  auto* maxima = statistics.maxima.data_ptr<float>();
  auto* sums = statistics.sums.data_ptr<float>();
  const bool zeroes_blind_rows = tile.columns == 0 || problem.zeroes_blind_rows(tile.sequence);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const bool blind = zeroes_blind_rows && peaks[row] == kExcluded;
    scale_line(mixed + row * width, width, blind ? 0 : 1 / totals[row]);
    const int64_t place = problem.softmax_index(tile, row) * statistics.copies;
    std::fill_n(maxima + place, statistics.copies, blind ? INFINITY : peaks[row]);
    std::fill_n(sums + place, statistics.copies, blind ? 1 : totals[row]);
  }
  rows_of(problem, out, tile).copy_(mixture);
}

// Adds to the gradients of the keys and values, writes the queries', and returns the sink's.
double differentiate(const Problem& problem, const Tile& tile, const KeysAndValues& seen,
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
  for_each_piece(tile, [&](const Tile& piece) {
    Tensor weights = buffers[0].of(piece);
    Tensor grad_scores = buffers[1].of(piece);
    problem.score(piece, query, seen.key, weights);
    at::cpu::mm_out(grad_scores, grad_out, columns_of(seen.value, piece).t());
    if (problem.drops()) problem.drop(piece, grad_scores);
    float* line = weights.data_ptr<float>();
    float* grad_line = grad_scores.data_ptr<float>();
    for (int64_t row = 0; row < tile.rows; ++row) {
      exponentiate(line, piece.columns, maxima[place(row)], 1 / sums[place(row)]);
      through_softmax(grad_line, line, piece.columns, means[row]);
      line += piece.columns;
      grad_line += piece.columns;
    }
    if (problem.drops()) problem.drop(piece, weights);
    add_product(columns_of(result.value, piece), weights.t(), grad_out);
    add_product(columns_of(result.key, piece), grad_scores.t(), query, a.scale);
    add_product(grad_query, grad_scores, columns_of(seen.key, piece), a.scale);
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
  if (problem.has_padding()) {
    for (In result : {out, statistics.maxima, statistics.sums}) result.zero_();
  }
  const std::vector<Share> shares = shares_of(problem);
  for_each_share(std::ssize(shares), [&](int64_t index, Buffers& buffers) {
    const KeysAndValues seen(problem, shares[index]);
    for_each_tile(problem, shares[index], [&](const Tile& tile) {
      attend(problem, tile, seen, buffers[0], statistics, out);
    });
  });
}

void backward(const Problem& problem, const Statistics& statistics, In out, In grad,
              const Gradients& result) {
  if (problem.has_padding()) {
    for (In gradient : {result.query, result.key, result.value}) gradient.zero_();
  }
  const auto store_keys = [&](const Share& share, const Gradients& found) {
    problem.of_key(result.key, share.sequence, share.key_head).copy_(found.key);
    problem.of_key(result.value, share.sequence, share.key_head).copy_(found.value);
  };
  // What several shares contribute to is added up afterwards, in an order that never varies.
  const std::vector<Share> shares = shares_of(problem);
  std::vector<Gradients> partial(shares.size());
  const Tensor sinks = result.sink.defined()
                           ? at::zeros({std::ssize(shares), problem.heads()}, at::kDouble)
                           : Tensor();
  for_each_share(std::ssize(shares), [&](int64_t index, Buffers& buffers) {
    const Share& share = shares[index];
    const KeysAndValues seen(problem, share);
    const Gradients found{result.query, at::zeros(seen.key.sizes(), at::kFloat),
                          at::zeros(seen.value.sizes(), at::kFloat)};
    for_each_tile(problem, share, [&](const Tile& tile) {
      const double sink = differentiate(problem, tile, seen, buffers, statistics, out, grad, found);
      if (sinks.defined()) sinks.data_ptr<double>()[index * problem.heads() + tile.head] += sink;
    });
    if (share.parts == 1) return store_keys(share, found);
    partial[index] = found;
  });
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i].part == 0) continue;
    partial[i].key.add_(partial[i - 1].key);
    partial[i].value.add_(partial[i - 1].value);
    if (shares[i].part + 1 == shares[i].parts) store_keys(shares[i], partial[i]);
  }
  if (sinks.defined()) result.sink.copy_(sinks.sum(0));
}

}  // namespace emu::attention
