// Rotary position embedding (RoPE), and the kernels that write and gather the KV cache.
#include "abi/aclnn/attention.h"

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"
#include "generated/attention.h"

namespace emu {
namespace {

// Which elements of a row are rotated as a pair. kInterleaveHalf reads neighbours and writes
// halves.
enum Mode : uint8_t { kHalf, kInterleave, kQuarter, kInterleaveHalf };

bool is_950() { return operator_settings().chip.family == Family::k950; }

// Pair i starts at i * step, where the step is kSourceStep in x and kStep in the others. Its second
// element is adjacent if the step is 2, and half a row away if it is 1.
template <int kSourceStep, int kStep>
[[gnu::always_inline]] inline void rotate_pairs(const float* x, const float* cos, const float* sin,
                                                float* y, int64_t pairs) {
  const int64_t source_gap = kSourceStep == 1 ? pairs : 1;
  const int64_t gap = kStep == 1 ? pairs : 1;
#pragma omp simd
  for (int64_t i = 0; i < pairs; ++i) {
    const float first = x[i * kSourceStep];
    const float second = x[i * kSourceStep + source_gap];
    y[i * kStep] = first * cos[i * kStep] - second * sin[i * kStep];
    y[i * kStep + gap] = second * cos[i * kStep + gap] + first * sin[i * kStep + gap];
  }
}

VECTORIZED void rotate_row(int64_t mode, const float* x, const float* cos, const float* sin,
                           float* y, int64_t width) {
  if (mode == kInterleave) return rotate_pairs<2, 2>(x, cos, sin, y, width / 2);
  if (mode == kInterleaveHalf) return rotate_pairs<2, 1>(x, cos, sin, y, width / 2);
  const int64_t part = mode == kQuarter ? width / 2 : width;
  for (int64_t i = 0; i < width; i += part)
    rotate_pairs<1, 1>(x + i, cos + i, sin + i, y + i, part / 2);
}

void rotate(In x, In cos, In sin, int64_t mode, In y) {
  if (x.numel() == 0) return;
  const int64_t width = x.size(-1);
  TORCH_CHECK(width % (mode == kQuarter ? 4 : 2) == 0, "a row of ", width, " cannot be paired up");
  const std::array inputs{RowReader(x), RowReader(cos.expand_as(x)), RowReader(sin.expand_as(x))};
  const RowWriter results(y);
  for_each_row<4>(x.numel() / width, width, [&](int64_t row, const auto& buffers) {
    float* result = results.destination(row, buffers[3]);
    rotate_row(mode, inputs[0].read(row, buffers[0]), inputs[1].read(row, buffers[1]),
               inputs[2].read(row, buffers[2]), result, width);
    results.write(row, result);
  });
  results.finish();
}

Tensor rotated(In x, In cos, In sin, int64_t mode) {
  Tensor y = at::empty(x.sizes(), at::kFloat);
  rotate(x, cos, sin, mode, y);
  return y;
}

// Rotates only the first elements of each row, as many as `cos` has.
void rotate_in_place(In x, In cos, In sin, int64_t mode) {
  const Tensor part = x.narrow(-1, 0, cos.size(-1));
  part.copy_(rotated(part, cos, sin, mode));
}

void embed(Operands& o) {
  const Tensor matrix = o.floats("rotate");
  if (!matrix.defined()) {
    // Before the 950, the tiling takes every mode that it does not know for kHalf.
    const int64_t mode = o.integer("mode");
    return rotate(o.tensor("x"), o.tensor("cos"), o.tensor("sin"),
                  is_950() || mode == kInterleave ? mode : int64_t{kHalf}, o.tensor("out"));
  }
  const Tensor x = o.floats("x");
  o.store("out", x * o.floats("cos") + x.matmul(matrix) * o.floats("sin"));
}

// The embedding is (x A) * cos + (x B) * sin. Rotating the identity matrix yields A and B.
void embedding_gradient(Operands& o) {
  const Tensor grad = o.floats("dy");
  const Tensor identity = at::eye(grad.size(-1), at::kFloat);
  const Tensor ones = at::ones({grad.size(-1)}, at::kFloat);
  const Tensor direct = rotated(identity, ones, ones * 0, o.integer("mode"));
  const Tensor swapped = rotated(identity, ones * 0, ones, o.integer("mode"));
  // A and B have one entry of 1 or -1 in every row and column, so a gather replaces the matmul.
  const auto times = [](In values, In matrix) {
    return values.gather(-1, matrix.abs().argmax(0).expand_as(values)) * matrix.sum(0);
  };
  const Tensor cos = o.floats("cos");
  o.store("dx", times(grad * cos, direct.t()) + times(grad * o.floats("sin"), swapped.t()));
  const Tensor x = o.floats("x");
  o.store("dcos", x.defined() ? (grad * times(x, direct)).sum_to_size(cos.sizes()) : cos * 0);
  o.store("dsin", x.defined() ? (grad * times(x, swapped)).sum_to_size(cos.sizes()) : cos * 0);
}

void embed_query_and_key(Operands& o) {
  const std::string_view name = o.text("rotaryMode", "half");
  // Before the 950, the tiling does not read the mode.
  const Mode mode = name == "half" || !is_950() ? kHalf
                    : name == "quarter"         ? kQuarter
                                                : kInterleave;
  for (const ParameterName operand : ParameterNames{"query", "key"}) {
    rotate_in_place(o.tensor(operand), o.tensor("cos"), o.tensor("sin"), mode);
  }
}

void embed_from_cache(Operands& o) {
  const Tensor cache = o.tensor("cosSinCache");
  const Tensor positions = checked_indices(o.tensor("positions"), cache.size(0));
  Tensor angles = cache.index({positions}).unflatten(-1, {2, -1});  // [axes,] tokens, 2, pairs
  const std::vector<int64_t> sections = o.integers("mropeSection");
  if (positions.dim() == 2) {
    std::vector<Tensor> parts = angles.split_with_sizes(sections, -1);
    for (size_t axis = 0; axis < parts.size(); ++axis)
      parts[axis] = parts[axis][static_cast<int64_t>(axis)];
    angles = at::cat(parts, -1);
  }
  const bool halves = o.integer("isNeoxStyle") != 0;
  angles = halves ? angles.repeat({1, 1, 2}) : angles.repeat_interleave(2, -1);
  const auto rotate_heads = [&](In source, In target) {
    // The kernel is told only the distance between rows.
    const Tensor rows = source.as_strided(source.sizes(), {source.stride(0), 1});
    const Tensor heads = target.copy_(rows).unflatten(1, {-1, o.integer("headSize")});
    rotate_in_place(heads, angles.narrow(1, 0, 1), angles.narrow(1, 1, 1),
                    halves ? kHalf : kInterleave);
  };
  rotate_heads(o.tensor("queryIn"), o.tensor("query"));
  rotate_heads(o.tensor("keyIn"), o.tensor("key"));
}

// Returns an integer dtype of the cache's width, since ATen cannot index every dtype.
ScalarType integers_like(In cache) {
  return std::array{at::kChar, at::kShort, at::kInt}.at(std::countr_zero(cache.itemsize()));
}

// `cache` is [blocks, tokens of a block, ...]. A negative slot is skipped.
void write_slots(In cache, In slots, In tokens) {
  const Tensor used = slots.flatten().ge(0).nonzero().flatten();
  const Tensor places =
      checked_indices(slots.flatten().index_select(0, used), cache.size(0) * cache.size(1));
  const ScalarType bits = integers_like(cache);
  const Tensor rows =
      tokens.view(bits).index_select(0, used).reshape({used.numel(), cache.size(2), cache.size(3)});
  cache.view(bits).index_put_({places.floor_divide(cache.size(1)), places.remainder(cache.size(1))},
                              rows);
}

void cache_latents(Operands& o) {
  const Tensor kv = o.floats("kv");
  const Tensor gamma = o.floats("gamma");
  const Tensor latent =
      at::rms_norm(kv.slice(-1, 0, gamma.numel()), gamma.sizes(), gamma, o.real("epsilon"));
  const Tensor rope =
      rotated(kv.slice(-1, gamma.numel()), o.tensor("cos"), o.tensor("sin"), kInterleaveHalf);
  const std::string_view mode = o.text("cacheMode", "Norm");
  // Before the 950, only the kernels for a paged cache have these outputs.
  if (o.integer("isOutputKv") != 0 && (is_950() || mode != "Norm")) {
    o.store("kRope", rope);
    o.store("cKv", latent);
  } else {
    o.ignore({"kRope", "cKv"});
  }

  const int64_t block = o.tensor("kCache").size(mode == "Norm" ? 2 : 1);
  Tensor slots = o.tensor("index").reshape({kv.size(0), -1}).to(at::kLong);
  if (mode == "Norm") {
    TORCH_CHECK(slots.max().item<int64_t>() < block, "an index lies beyond the cache's ", block,
                " tokens");
    slots = at::where(slots < 0, slots, slots + at::arange(kv.size(0)).unsqueeze(1) * block);
  } else if (mode.starts_with("PA_BLK")) {
    const Tensor starts = slots.unsqueeze(2);
    slots = at::where(starts < 0, starts, starts + at::arange(block))
                .flatten(1)
                .narrow(1, 0, kv.size(2));
  }
  const auto write = [&](In cache, In values, In scale, In offset) {
    const Tensor tokens = at::empty({slots.numel(), values.size(-1)}, cache.scalar_type());
    encode(tokens, values * or_else(scale, 1) + or_else(offset, 0));
    const int64_t strip = 32 / cache.element_size();
    write_slots(mode.ends_with("NZ") ? cache.view({cache.size(0), -1, block, strip}).transpose(1, 2)
                : mode == "Norm"     ? cache.transpose(1, 2)
                                     : cache,
                slots, tokens);
  };
  write(o.tensor("kCache"), rope, o.floats("kRopeScale"), o.floats("kRopeOffset"));
  write(o.tensor("ckvCache"), latent, o.floats("cKvScale"), o.floats("cKvOffset"));
}

void cache_keys_and_values(Operands& o) {
  o.ignore({"strides", "offsets"});  // they belong to another scatterMode
  const auto write = [&](In tokens, In cache) {
    if (!tokens.defined() || !cache.defined()) return;
    write_slots(o.text("cacheMode") == "PA_NZ" ? cache.transpose(1, 2) : cache,
                o.tensor("slotMapping"), tokens);
  };
  write(o.tensor("key"), o.tensor("keyCache"));
  write(o.tensor("value"), o.tensor("valueCache"));
}

void gather_keys_and_values(In keys, In values, In tables, In given_lengths, Out key, Out value,
                            In offsets, std::string_view /*mode*/, bool cumulative) {
  const Tensor lengths = (cumulative ? given_lengths.diff() : given_lengths).to(at::kLong);
  const auto total = lengths.sum().item<int64_t>();
  TORCH_CHECK(lengths.ge(0).all().item<bool>(), "seqLens has a negative length");
  TORCH_CHECK(total <= key.size(0), "seqLens adds up to ", total, ", but key has only ",
              key.size(0), " tokens");
  const int64_t block = keys.size(1);
  const Tensor rows = at::repeat_interleave(lengths);
  const Tensor positions = at::arange(total) - (lengths.cumsum(0) - lengths).index({rows});
  Tensor columns = positions.floor_divide(block);
  if (offsets.defined()) columns += offsets.floor_divide(block).index({rows});
  const Tensor blocks =
      checked_indices(tables.index({rows, checked_indices(columns, tables.size(1))}), keys.size(0));
  for (const auto& [cache, tokens] : {std::pair(keys, key), std::pair(values, value)}) {
    const ScalarType bits = integers_like(cache);
    tokens.view(bits)
        .narrow(0, 0, total)
        .copy_(cache.view(bits).index({blocks, positions % block}));
  }
}

}  // namespace

NAMED_KERNEL(RotaryPositionEmbedding, embed);
NAMED_KERNEL(RotaryPositionEmbeddingV2, embed);
NAMED_KERNEL(RotaryPositionEmbeddingGrad, embedding_gradient);
NAMED_KERNEL(ApplyRotaryPosEmb, embed_query_and_key);
NAMED_KERNEL(ApplyRotaryPosEmbV2, embed_query_and_key);
KERNEL(InterleaveRope,
       [](In x, In cos, In sin, Out y) { rotate(x, cos, sin, kInterleaveHalf, y); });
NAMED_KERNEL(RopeWithSinCosCache, embed_from_cache);
NAMED_KERNEL(KvRmsNormRopeCache, cache_latents);
KERNEL(GatherPaKvCache, gather_keys_and_values);
NAMED_KERNEL(ScatterPaKvCache, cache_keys_and_values);

}  // namespace emu
