// Attention for inference, for every version of its entries. A thread holds the keys and values of
// one head and the scores of one tile of queries, so memory is linear in the length.
#include <atomic>
#include <cmath>
#include <memory>

#include "abi/aclnn/attention.h"
#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vector_math.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/ops/attention/kv_cache.h"
#include "emulator/runtime/services.h"
#include "generated/attention.h"

namespace emu {
namespace inference {
namespace {

constexpr int64_t kTileRows = 128;
// With this many rows or fewer, as in a decode step, plain loops cost less than a BLAS call.
constexpr int64_t kFewRows = 8;
// This is finite, as on the card, so a fully masked row gets the mean of the values.
constexpr float kMasked = std::numeric_limits<float>::lowest();

struct Matrix {
  float* row(int64_t index) const { return data + index * columns; }
  Tensor tensor() const { return at::from_blob(data, {rows, columns}, at::kFloat); }

  float* data;
  int64_t rows, columns;
};

VECTORIZED void dot_rows(const Matrix& queries, const Matrix& keys, const Matrix& scores) {
  const int64_t width = keys.columns;
  for (int64_t j = 0; j < keys.rows; ++j) {
    for (int64_t i = 0; i < queries.rows; ++i) {
      const float* query = queries.row(i);
      const float* key = keys.row(j);
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t d = 0; d < width; ++d) sum += query[d] * key[d];
      scores.row(i)[j] = sum;
    }
  }
}

VECTORIZED void weighted_sum_rows(const Matrix& weights, const Matrix& values,
                                  const Matrix& results) {
  const int64_t width = values.columns;
  std::fill_n(results.data, results.rows * width, 0.0F);
  for (int64_t j = 0; j < values.rows; ++j) {
    for (int64_t i = 0; i < weights.rows; ++i) {
      const float weight = weights.row(i)[j];
      const float* value = values.row(j);
      float* result = results.row(i);
#pragma omp simd
      for (int64_t d = 0; d < width; ++d) result[d] += weight * value[d];
    }
  }
}

VECTORIZED void apply_mask(float* visible_scores, const uint8_t* mask, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    visible_scores[i] = mask[i] != 0 ? kMasked : visible_scores[i];
}

// Gives Operands the interface of Arguments, so that Call can read either.
struct Source {
  bool has(ParameterName name) const { return o.has(name); }
  auto integers(ParameterName name) const { return o.integers(name); }
  auto text(ParameterName name, std::string_view other) const { return o.text(name, other); }
  int64_t integer(ParameterName name, std::optional<int64_t> other = std::nullopt) const {
    return o.integer(name, other);
  }
  Sizes sizes(ParameterName name) const {
    const Tensor tensor = o.tensor(name);  // which the task's frame keeps alive
    return tensor.defined() ? Sizes(tensor.sizes()) : Sizes();
  }

  Operands& o;
};

// Moves a range so that it ends `padding` tokens before the end of its tensor.
bool align_right(Range& range, int64_t length, int64_t padding) {
  const int64_t end = length - std::max<int64_t>(padding, 0);
  const bool fits = end >= range.size();
  range = fits ? Range{end - range.size(), end} : Range{};
  return fits;
}

Call padded_call(Operands& o) {
  const Source source{o};
  Call call(source);
  const int64_t query_padding = call.pads_queries ? o.integers("queryPaddingSize")[0] : 0;
  const int64_t key_padding = call.pads_keys ? o.integers("kvPaddingSize")[0] : 0;
  for (Sequence& sequence : call.sequences) {
    TORCH_CHECK(
        !call.pads_queries || align_right(sequence.queries, call.query.length, query_padding),
        "queryPaddingSize and the actual length add up to more than the length of query");
    TORCH_CHECK(
        !call.pads_keys || align_right(sequence.keys, call.key.length, key_padding) || call.decodes,
        "kvPaddingSize and the actual length add up to more than the length of key");
  }
  return call;
}

// Reads a scale that is a float32, or a uint64 that holds one in its low half. Returns 1 if it is
// absent.
float scalar_scale(In tensor) {
  float factor = 1;
  if (tensor.defined()) std::memcpy(&factor, tensor.const_data_ptr(), sizeof(factor));
  return factor;
}

class Attention {
 public:
  explicit Attention(Operands& o)
      : call_(padded_call(o)),
        query_(o.tensor("query"), call_.layout, call_.heads),
        query_rope_(o.tensor("queryRope"), call_.layout, call_.heads),
        pse_(o.tensor("pseShift"), "BNSD", call_.heads),
        keys_(o, call_, KvCache::kKeys),
        values_(o, call_, KvCache::kValues),
        query_scales_(dense_floats(o.tensor("dequantScaleQuery"))),
        sinks_(dense_floats(o.tensor("learnableSink"))),
        result_scale_(dense_floats(o.tensor("quantScale2"))),
        result_offset_(dense_floats(o.tensor("quantOffset2"))),
        score_scale_(static_cast<float>(o.real("scaleValue")) *
                     scalar_scale(o.tensor(kScoreScale))),
        weight_scale_(scalar_scale(o.tensor("quantScale1"))),
        context_scale_(scalar_scale(o.tensor(kContextScale))),
        rounds_weights_(o.tensor("quantScale1").defined()),
        zeroes_masked_rows_(o.integer("innerPrecise") >= 2),
        out_(o.tensor("attention")),
        result_(result_scale_.defined() ? at::empty(out_.sizes(), at::kFloat)
                : out_.is_contiguous()  ? out_
                                        : at::empty(out_.sizes(), out_.options())),
        lse_(o.integer("softmaxLseFlag", 0) != 0 ? o.tensor("softmaxLse") : Tensor()) {
    o.ignore({"softmaxLse", "keyRopeAntiquantScale"});
    read_mask(o.tensor("attenMask"));
    if (lse_.defined()) lse_grid_ = grid_of(lse_, call_.lse_layout(), call_.heads);
  }

  void run() {
    if (out_.numel() == 0) return;
    const auto is_short = [&](const Sequence& s) { return s.queries.size() < call_.query.length; };
    if (!call_.packed && std::ranges::any_of(call_.sequences, is_short)) {
      result_.zero_();
      if (lse_.defined()) lse_.fill_(INFINITY);
    }
    const RowWriter writer(call_.result_layout == "BSH" ? result_.unflatten(2, {call_.heads, -1})
                                                        : result_);
    const int64_t count = std::ssize(call_.sequences) * call_.key_heads;
    // Sequences differ in length, so threads take the next head when they are free.
    std::atomic<int64_t> next = 0;
    parallel_for(count, 1, [&](int64_t /*first*/, int64_t /*last*/) {
      const at::AutoDispatchBelowADInplaceOrView no_autograd;
      const Buffers buffers(*this);
      for (int64_t item = next++; item < count; item = next++) {
        attend(call_.sequences[item / call_.key_heads], item % call_.key_heads, buffers, writer);
      }
    });
    if (!result_.is_same(out_)) encode(out_, result_);
  }

 private:
  struct Buffers {
    explicit Buffers(const Attention& a) {
      const int64_t columns = a.call_.prefix + a.call_.most_keys;
      const int64_t rows = std::min(kTileRows, a.call_.most_queries * a.group_);
      const auto floats = [](int64_t count) {
        return std::make_unique_for_overwrite<float[]>(count);
      };
      keys = floats(columns * a.keys_.width());
      values = floats(columns * a.values_.width());
      queries = floats(rows * a.keys_.width());
      scores = floats(rows * columns);
      results = floats(rows * a.values_.width());
      pse = floats(a.pse_.width());
    }

    std::unique_ptr<float[]> keys, values, queries, scores, results, pse;
  };

  // One head of one query. `index` counts from the start of the sequence.
  struct Row {
    const Sequence& sequence;
    int64_t index, head;
    int64_t token() const { return sequence.queries.first + index; }
    int64_t offset_in(const Grid& grid) const { return grid.offset(sequence.index, head, token()); }
  };

  void read_mask(In given) {
    if (call_.masking == Masking::kNone) return;
    mask_ = with_dense_rows(given);
    mask_bytes_ = static_cast<const uint8_t*>(mask_.const_data_ptr());
    if (call_.masking == Masking::kTriangle) {
      // The card slices each tile's mask out of this one, so any other content would give wrong
      // results.
      const uint8_t* last_row = mask_bytes_ + 2047 * mask_.stride(-2);
      TORCH_CHECK(
          !mask_bytes_[0] && mask_bytes_[1] && mask_bytes_[2047] && !last_row[0] && !last_row[2047],
          "in sparseMode ", call_.mode, ", attenMask must be true above its diagonal only");
    } else if (mask_.dim() > 1) {
      mask_grid_ = grid_of(mask_, call_.mask_layout(mask_.dim()), 1);
    }
  }

  // The query heads that share a key head lie side by side in a tile.
  void attend(const Sequence& sequence, int64_t key_head, const Buffers& buffers,
              const RowWriter& writer) const {
    const int64_t total = sequence.queries.size() * group_;
    if (total == 0) return;
    const auto seen_by = [&](int64_t first, int64_t count) {
      return Range{call_.visible(sequence, first / group_).first,
                   call_.visible(sequence, (first + count - 1) / group_).end};
    };
    const Range all = seen_by(0, total);
    keys_.gather(sequence, key_head, all, buffers.keys.get());
    values_.gather(sequence, key_head, all, buffers.values.get());

    for (int64_t first = 0; first < total; first += kTileRows) {
      const int64_t rows = std::min(kTileRows, total - first);
      const Range seen = seen_by(first, rows);
      const auto row_at = [&](int64_t i) {
        return Row{sequence, (first + i) / group_, key_head * group_ + (first + i) % group_};
      };
      const auto part_of = [&](float* gathered, int64_t width) {
        return Matrix{gathered + (seen.first - all.first) * width, seen.size(), width};
      };
      const Matrix keys = part_of(buffers.keys.get(), keys_.width());
      const Matrix values = part_of(buffers.values.get(), values_.width());
      const Matrix queries{buffers.queries.get(), rows, keys.columns};
      const Matrix scores{buffers.scores.get(), rows, seen.size()};
      const Matrix results{buffers.results.get(), rows, values.columns};
      const bool use_loops = rows <= kFewRows || seen.size() == 0;

      for (int64_t i = 0; i < rows; ++i) {
        const Row row = row_at(i);
        query_.read(sequence.index, row.head, row.token(), queries.row(i));
        query_rope_.read(sequence.index, row.head, row.token(), queries.row(i) + query_.width());
      }
      use_loops ? dot_rows(queries, keys, scores)
                : matmul(queries.tensor(), keys.tensor().t(), scores);
      std::array<float, kTileRows> normalizers{};
      for (int64_t i = 0; i < rows; ++i) {
        normalizers[i] = softmax_row(row_at(i), seen, scores.row(i), buffers.pse.get());
      }
      use_loops ? weighted_sum_rows(scores, values, results)
                : matmul(scores.tensor(), values.tensor(), results);
      for (int64_t i = 0; i < rows; ++i) write(row_at(i), results.row(i), normalizers[i], writer);
    }
  }

  static void matmul(In left, In right, const Matrix& result) {
    Tensor target = result.tensor();
    at::cpu::mm_out(target, left, right);
  }

  // Turns a row of query-key dot products into unnormalized softmax weights, in place. Returns the
  // factor that normalizes them.
  float softmax_row(const Row& row, Range tile, float* scores, float* buffer) const {
    const Range seen = call_.visible(row.sequence, row.index);
    float* visible_scores = scores + (seen.first - tile.first);
    const int64_t count = seen.size();
    std::fill(scores, visible_scores, 0.0F);
    std::fill(visible_scores + count, scores + tile.size(), 0.0F);
    score(row, seen, visible_scores, buffer);

    const float sink = sinks_.defined() ? floats_of(sinks_)[row.head] : -INFINITY;
    const float peak = max_of(visible_scores, count, std::max(sink, kMasked));
    const float sum = exponentiate(visible_scores, count, peak) + exp_of_negative(sink - peak);
    const bool fully_masked = sum == 0 || (peak == kMasked && zeroes_masked_rows_);
    if (lse_.defined()) {
      lse_.data_ptr<float>()[row.offset_in(lse_grid_)] =
          fully_masked ? INFINITY : peak + std::log(sum);
    }
    for (int64_t i = 0; rounds_weights_ && i < count; ++i) {
      visible_scores[i] =
          std::clamp(std::nearbyint(visible_scores[i] * weight_scale_), -128.0F, 127.0F);
    }
    return fully_masked ? 0 : context_scale_ / sum;
  }

  void score(const Row& row, Range seen, float* visible_scores, float* buffer) const {
    const Sequence& sequence = row.sequence;
    const int64_t count = seen.size();
    const float query_scale =
        query_scales_.defined()
            ? floats_of(query_scales_)[row.offset_in(call_.query) / query_.width()]
            : 1;
    scale_vector(visible_scores, count, score_scale_ * query_scale);

    const int64_t place = call_.left_padding(sequence.queries) + row.index;
    const int64_t column = call_.left_padding(sequence.keys) + seen.first;
    if (pse_.width() > 0) {
      pse_.read(sequence.index, row.head, place, buffer);
      for (int64_t i = 0; i < count; ++i) visible_scores[i] += buffer[column + i];
    }
    if (call_.masking == Masking::kNone || call_.masking == Masking::kTriangle) return;
    const uint8_t* mask = mask_bytes_ + mask_grid_.offset(sequence.index, 0, place);
    if (call_.masking == Masking::kWhole) return apply_mask(visible_scores, mask + column, count);
    // A tree mask covers the last keys, which are the query tokens themselves.
    const int64_t nodes = sequence.queries.size();
    if (call_.packed) mask += sequence.tree_offset + row.index * nodes;
    apply_mask(visible_scores + count - nodes, mask, nodes);
  }

  void write(const Row& row, float* values, float normalizer, const RowWriter& writer) const {
    const int64_t width = values_.width();
    scale_vector(values, width, normalizer);
    const int64_t index = row.offset_in(result_grid_) / width;
    if (!result_scale_.defined()) return writer.write(index, values);
    float* target = writer.destination(index, values);
    const float* scale = floats_of(result_scale_);
    const float* offset = floats_of(result_offset_);
    const bool by_channel = result_scale_.numel() > 1;
    for (int64_t i = 0; i < width; ++i) {
      const int64_t channel = by_channel ? row.head * width + i : 0;
      target[i] = values[i] * scale[channel] + (offset != nullptr ? offset[channel] : 0);
    }
  }

  Call call_;
  int64_t group_ = call_.heads / call_.key_heads;
  HeadReader query_, query_rope_, pse_;
  KvCache keys_, values_;
  Tensor query_scales_, sinks_, result_scale_, result_offset_;
  float score_scale_, weight_scale_, context_scale_;
  bool rounds_weights_, zeroes_masked_rows_;
  Tensor out_, result_, lse_, mask_;
  const uint8_t* mask_bytes_ = nullptr;
  Grid result_grid_{"attentionOut", out_.sizes(), call_.result_layout, call_.heads};
  Grid lse_grid_, mask_grid_;
};

void attend(Operands& o) { Attention(o).run(); }

}  // namespace
}  // namespace inference

NAMED_KERNEL(FusedInferAttentionScoreV3, inference::attend);
NAMED_KERNEL(FusedInferAttentionScoreV4, inference::attend);
NAMED_KERNEL(FusedInferAttentionScoreV5, inference::attend);
NAMED_KERNEL(PromptFlashAttentionV3, inference::attend);
NAMED_KERNEL(IncreFlashAttentionV4, inference::attend);

}  // namespace emu
