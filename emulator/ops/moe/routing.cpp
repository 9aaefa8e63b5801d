// MoE routing, which sorts tokens by expert, and may quantize them and count each expert's tokens.
#include "abi/aclnn/moe.h"

#include <cmath>
#include <numeric>

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/ops/moe/permute.h"
#include "generated/moe.h"

namespace emu {
namespace {

void init_routing(Operands& o) {
  const Tensor x = o.tensor("x");
  const Tensor expanded = o.tensor("expandedX");
  const Indices experts = o.integers("expertIdx");
  const Indices order = stable_argsort(experts);
  const Indices slots = o.integers("rowIdx");
  const int64_t count = std::ssize(order);
  Indices rows(count);
  Indices sources(expanded.size(0));
  for (int64_t row = 0; row < count; ++row) {
    const int64_t slot = slots[order[row]];
    TORCH_CHECK(slot >= 0 && slot < count, "rowIdx holds ", slot, ", but has ", count, " elements");
    rows[slot] = row;
    if (row < expanded.size(0)) sources[row] = slot % x.size(0);
  }
  gather_rows(expanded, x, sources);
  o.store("expandedRowIdx", at::tensor(rows));
  o.store("expandedExpertIdx", at::tensor(experts).take(at::tensor(order)));
}

enum class Scale : uint8_t { kExact, kPowerAbove, kPowerBelow };

// Quantizes each block of a row with its own scale. `result_scales` may have room for one more
// scale in each row.
void quantize_blocks(In result, In result_scales, In values, int64_t block, Scale kind,
                     double least_maximum = 0) {
  constexpr int32_t kMantissa = 0x7fffff;
  const int64_t width = values.size(1);
  const int64_t count = (width + block - 1) / block;
  const Tensor blocks =
      at::constant_pad_nd(widened(values), {0, count * block - width}).unflatten(1, {count, block});
  Tensor amax = blocks.abs().amax(2);
  if (values.scalar_type() == at::kHalf && result_scales.scalar_type() != at::kFloat) {
    amax = amax.view(at::kInt).bitwise_and(~0xffff).view(at::kFloat);  // truncate to bfloat16
  }
  const auto power_below = [](In bits) { return bits.bitwise_and(~kMantissa).view(at::kFloat); };
  const float largest = largest_of(result.scalar_type());
  Tensor scales = amax.clamp_min(least_maximum) / largest;
  if (kind == Scale::kPowerAbove) scales = power_below(scales.view(at::kInt) + kMantissa);
  if (kind == Scale::kPowerBelow) {
    scales = power_below(amax.view(at::kInt)) / std::exp2(std::floor(std::log2(largest)));
  }
  scales.masked_fill_(amax.isfinite().logical_not(), NAN);
  const Tensor scaled = blocks / scales.masked_fill(scales == 0, 1).unsqueeze(2);
  encode(result, scaled.flatten(1).narrow(1, 0, width));
  const int64_t room = result_scales.numel() / values.size(0);
  encode(result_scales, at::constant_pad_nd(scales, {0, room - count}));
}

// Fills expandedX and its scales. For each row, `tokens` holds its token or kNoRow, and `experts`
// its index among the active experts.
void fill_rows(Operands& o, const Indices& tokens, const Indices& experts) {
  const Tensor x = o.tensor("x");
  const Tensor result = o.tensor("expandedX");
  const Tensor scales = o.tensor("expandedScale");
  const Tensor scale = o.tensor("scale");
  const int64_t mode = o.integer("quantMode");
  scales.view(at::kByte).zero_();
  if (mode == -1) {
    gather_rows(result, x, tokens);
    if (scale.defined()) gather_rows(scales, scale, tokens);
    return;
  }
  const Tensor rows = at::empty({std::ssize(tokens), x.size(1)}, x.options());
  gather_rows(rows, x, tokens);
  constexpr double kLeastMaximum = 1e-4;
  switch (mode) {
    case 0: {
      const Tensor unused = (at::tensor(tokens) == kNoRow).unsqueeze(1);
      return encode(result, (widened(rows) * scale + o.tensor("offset")).masked_fill_(unused, 0));
    }
    case 6:
    case 7:
      return encode(result, widened(rows) * or_else(scale, 1), "round");
    case 1:
    case 8:
    case 13: {
      const bool by_expert = scale.defined() && scale.size(0) > 1;
      const Tensor smooth = by_expert ? scale.index_select(0, at::tensor(experts)) : scale;
      return encode(scales, quantize_rows(result, widened(rows) * or_else(smooth, 1)));
    }
    case 9:
      return quantize_blocks(result, scales, rows, 32, Scale::kPowerBelow);
    case 11:
    case 12:
      return quantize_blocks(result, scales, rows, 128, Scale::kExact);
    default:
      return quantize_blocks(result, scales, rows, scales.scalar_type() == at::kFloat ? 128 : 32,
                             Scale::kPowerAbove, mode >= 14 ? kLeastMaximum : 0);
  }
}

void store_counts(Operands& o, Indices counts, int64_t first_expert) {
  const Tensor result = o.tensor("expertTokensCountOrCumsum");
  result.zero_();
  if (o.integer("expertTokensNumFlag") == 0) return;
  const int64_t type = o.integer("expertTokensNumType");
  if (type == 2) {
    Indices pairs;
    for (int64_t i = 0; i < std::ssize(counts); ++i) {
      if (counts[i] > 0) pairs.insert(pairs.end(), {first_expert + i, counts[i]});
    }
    pairs.resize(2 * o.integer("expertNum"));
    return store(result, at::tensor(pairs).view({-1, 2}));
  }
  if (type == 0 && o.integer("dropPadMode") == 0) {
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
  }
  store(result, at::tensor(counts));
}

void init_routing_with_range(Operands& o) {
  const Indices range = o.integers("activeExpertRange");
  const int64_t first = range.empty() ? 0 : range[0];
  const int64_t end = range.empty() ? o.integer("expertNum") : range[1];
  Indices chosen = o.integers("expertIdx");
  for (int64_t& expert : chosen) expert = expert < first ? INT64_MAX : expert;
  const Indices order = stable_argsort(chosen);
  const bool padded = o.integer("dropPadMode") != 0;
  const int64_t capacity = o.integer("expertCapacity");
  const int64_t rows = padded ? end * capacity : o.tensor("expandedX").size(0);
  const int64_t choices = o.tensor("expertIdx").size(1);

  Indices counts(end - first);
  Indices row_of_slot(order.size(), kNoRow);
  Indices tokens(rows, kNoRow);
  Indices experts(rows);
  for (int64_t i = 0; i < std::ssize(order) && chosen[order[i]] < end; ++i) {
    const int64_t expert = chosen[order[i]] - first;
    const int64_t place = counts[expert]++;
    if (padded && place >= capacity) continue;
    const int64_t row = padded ? expert * capacity + place : i;
    row_of_slot[order[i]] = row;
    if (row >= rows) continue;
    tokens[row] = order[i] / choices;
    experts[row] = expert;
  }
  o.store("expandedRowIdx", at::tensor(o.integer("rowIdxType") == 0 ? row_of_slot : order));
  store_counts(o, std::move(counts), first);
  o.ignore({"x", "scale", "offset"});  // if there are no rows
  if (rows > 0) fill_rows(o, tokens, experts);
}

}  // namespace

NAMED_KERNEL(MoeInitRouting, init_routing);
NAMED_KERNEL(MoeInitRoutingV3, init_routing_with_range);
KERNEL(MoeComputeExpertTokens, [](In sorted, int64_t experts, Out out) {
  store(out, at::searchsorted(sorted.contiguous(), at::arange(experts, at::kInt),
                              /*out_int32=*/true, /*right=*/true));
});

}  // namespace emu
