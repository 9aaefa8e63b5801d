// Permutes the tokens of a MoE layer into the order of their experts, and back.
#include "emulator/ops/moe/permute.h"

#include <numeric>

#include "abi/aclnn/moe.h"
#include "emulator/numerics/operands.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/opapi/validate.h"
#include "generated/moe.h"

namespace emu {

Indices stable_argsort(const Indices& keys) {
  Indices order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t position) { return keys[position]; });
  return order;
}

void gather_rows(In result, In tensor, const Indices& sources) {
  if (result.numel() == 0) return;
  const auto plain = [](In any) { return any.itemsize() == 1 ? any.view(at::kByte) : any; };
  const Tensor from = plain(tensor).contiguous();
  const Tensor to = plain(result).contiguous();
  const size_t bytes = to.nbytes() / sources.size();
  TORCH_CHECK(from.nbytes() == from.size(0) * bytes, "the rows of a result have the wrong length");
  for (size_t i = 0; i < sources.size(); ++i) {
    char* row = static_cast<char*>(to.data_ptr()) + i * bytes;
    if (sources[i] == kNoRow) {
      std::memset(row, 0, bytes);
    } else {
      TORCH_CHECK(sources[i] >= 0 && sources[i] < from.size(0), "there is no token ", sources[i]);
      std::memcpy(row, static_cast<const char*>(from.const_data_ptr()) + sources[i] * bytes, bytes);
    }
  }
  if (!result.is_contiguous()) plain(result).copy_(to);
}

namespace {

// A token has a slot for each expert that it chose. The slot names the row that holds its copy.
struct Link {
  int64_t token, row, slot;
};
using Links = std::vector<Link>;

VECTORIZED void add_scaled(float* total, const float* row, float weight, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) total[i] += weight * row[i];
}

VECTORIZED float dot_product(const float* left, const float* right, int64_t count) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) total += left[i] * right[i];
  return total;
}

// Sets each token to the sum of its rows, each times the weight of its slot, plus its row of
// `start` if that is defined.
void weighted_sum(In tokens, In rows, Links links, In weights = {}, In start = {}) {
  if (tokens.numel() == 0) return;
  std::ranges::stable_sort(links, {}, &Link::token);
  const int64_t width = tokens.size(1);
  const Tensor dense = weights.defined() ? weights.contiguous() : weights;
  const float* slot_weights = dense.defined() ? dense.const_data_ptr<float>() : nullptr;
  const RowReader reader(rows);
  const RowReader initial(start.defined() ? start : rows);
  const RowWriter writer(tokens);
  for_each_row<2>(tokens.size(0), width, [&](int64_t token, const auto& buffers) {
    float* total = writer.destination(token, buffers[0]);
    std::fill_n(total, width, 0.0F);
    if (start.defined()) add_scaled(total, initial.read(token, buffers[1]), 1, width);
    for (const Link& link : std::ranges::equal_range(links, token, {}, &Link::token)) {
      const float weight = slot_weights != nullptr ? slot_weights[link.slot] : 1;
      add_scaled(total, reader.read(link.row, buffers[1]), weight, width);
    }
    writer.write(token, total);
  });
  writer.finish();
}

// Builds links from the row of each slot. A slot is empty if it holds kNoRow, or if its row was cut
// off.
Links links_of_slots(const Indices& slots, int64_t tokens, int64_t rows,
                     bool allows_no_row = true) {
  const int64_t count = std::ssize(slots);
  Links links;
  for (int64_t slot = 0; slot < count; ++slot) {
    const int64_t row = slots[slot];
    TORCH_CHECK(row >= (allows_no_row ? kNoRow : 0) && row < std::max(count, rows), "index ", slot,
                " is ", row, ", which is out of range for ", rows, " rows");
    if (row != kNoRow && row < rows) links.push_back({slot / (count / tokens), row, slot});
  }
  return links;
}

Links links_of_sorted_indices(Operands& o, int64_t tokens, int64_t rows) {
  o.ignore({"restoreShape"});  // only for paddedMode
  const bool allows_no_row = operator_settings().chip.family == Family::k950;
  return links_of_slots(o.integers("sortedIndices"), tokens, rows, allows_no_row);
}

// Builds links from the token of each row, which is what the indices hold when all experts are
// padded to the same capacity.
Links links_of_rows(const Indices& owners, int64_t tokens) {
  Links links;
  for (int64_t row = 0; row < std::ssize(owners); ++row) {
    TORCH_CHECK(owners[row] >= 0 && owners[row] < tokens, "there is no token ", owners[row]);
    links.push_back({owners[row], row, row});
  }
  return links;
}

void permute(Operands& o) {
  const Tensor tokens = o.tensor("tokens");
  const Tensor result = o.tensor("permuteTokens");
  const Indices order = stable_argsort(o.integers("indices"));
  Indices rows(order.size());
  Indices sources(result.size(0));
  for (int64_t row = 0; row < std::ssize(order); ++row) {
    rows[order[row]] = row;
    if (row < result.size(0)) sources[row] = order[row] / (std::ssize(order) / tokens.size(0));
  }
  gather_rows(result, tokens, sources);
  o.store("sortedIndices", at::tensor(rows));
}

void unpermute(Operands& o) {
  const Tensor rows = o.tensor("permutedTokens|permutedOutputGrad");
  const Tensor tokens = o.tensor("out");
  weighted_sum(tokens, rows, links_of_sorted_indices(o, tokens.size(0), rows.size(0)),
               o.floats("probs"));
}

void unpermute_gradient(Operands& o) {
  const Tensor grad = o.tensor("unpermutedTokensGrad");
  const Tensor rows = o.tensor("permuteTokens");
  const Tensor grad_rows = o.tensor("permutedTokensGrad");
  const Tensor probs = o.floats("probs");
  Links links = links_of_sorted_indices(o, grad.size(0), grad_rows.size(0));
  const Tensor grad_probs = at::zeros({o.tensor("probsGrad").numel()}, at::kFloat);
  if (probs.defined() && rows.defined()) {
    const RowReader left(grad);
    const RowReader right(rows);
    const int64_t width = grad.size(1);
    for_each_row<2>(std::ssize(links), width, [&](int64_t i, const auto& buffers) {
      grad_probs.data_ptr<float>()[links[i].slot] = dot_product(
          left.read(links[i].token, buffers[0]), right.read(links[i].row, buffers[1]), width);
    });
  }
  o.store("probsGrad", grad_probs);
  for (Link& link : links) std::swap(link.token, link.row);
  weighted_sum(grad_rows, grad, std::move(links), probs);
}

// A cell is a position in the flattened routing map.
struct Placement {
  Indices cell_of_row, row_of_slot;
};

Placement place_chosen(const Indices& map, int64_t tokens, int64_t rows) {
  const int64_t experts = std::ssize(map) / tokens;
  const int64_t slots = rows / tokens;
  Placement placed{Indices(rows, kNoRow), Indices(rows, kNoRow)};
  Indices used(tokens);
  int64_t row = 0;
  for (int64_t expert = 0; expert < experts; ++expert) {
    for (int64_t token = 0; token < tokens; ++token) {
      if (map[token * experts + expert] == 0) continue;
      TORCH_CHECK(used[token] < slots, "routingMap gives token ", token, " more than the ", slots,
                  " experts for which there are rows");
      placed.cell_of_row[row] = token * experts + expert;
      placed.row_of_slot[token * slots + used[token]++] = row++;
    }
  }
  return placed;
}

// Returns the cell of each row, when all experts are padded to the same capacity.
Tensor cells_of_padded_rows(In owners, int64_t experts) {
  return owners.reshape({experts, owners.numel() / experts}) * experts +
         at::arange(experts).unsqueeze(1);
}

void permute_with_map(Operands& o) {
  const Tensor map = o.tensor("routingMap");
  const Tensor result = o.tensor("permuteTokens");
  const int64_t experts = map.size(1);
  Indices cells;
  if (o.integer("dropAndPad") != 0) {
    // An expert with room left is filled with the first tokens that did not choose it.
    const Tensor owners = (map == 0).t().argsort(/*stable=*/true, 1);
    const Tensor kept = owners.narrow(1, 0, result.size(0) / experts);
    const Tensor found = cells_of_padded_rows(kept, experts).contiguous();
    cells = IntArrayRef(found.const_data_ptr<int64_t>(), found.numel()).vec();
    o.store("sortedIndices", kept);
  } else {
    const Placement placed = place_chosen(o.integers("routingMap"), map.size(0), result.size(0));
    cells = placed.cell_of_row;
    o.store("sortedIndices", at::tensor(placed.row_of_slot));
  }
  if (const Tensor probs = o.tensor("probs"), picked = o.tensor("permuteProbs"); picked.defined()) {
    gather_rows(picked, probs.defined() ? probs.flatten() : picked.new_zeros({map.numel()}), cells);
  }
  for (int64_t& cell : cells) cell = cell == kNoRow ? kNoRow : cell / experts;
  gather_rows(result, o.tensor("tokens"), cells);
}

void permute_with_map_gradient(Operands& o) {
  const Tensor grad = o.tensor("permutedTokenOutputGrad");
  const Tensor grad_probs = o.floats("permutedProbsOutputGrad");
  const Indices indices = o.integers("sortedIndices");
  const Indices map = o.integers("routingMap");
  const int64_t tokens = o.integer("tokensNum");
  const int64_t experts = o.integer("numExperts");
  const bool padded = o.integer("dropAndPad") != 0;
  weighted_sum(
      o.tensor("tokensGrad"), grad,
      padded ? links_of_rows(indices, tokens) : links_of_slots(indices, tokens, grad.size(0)));
  // The first element collects the rows that have no cell.
  const Tensor spread = at::zeros({1 + tokens * experts}, at::kFloat);
  if (grad_probs.defined()) {
    const Tensor cells = padded ? cells_of_padded_rows(at::tensor(indices), experts)
                                : at::tensor(place_chosen(map, tokens, grad.size(0)).cell_of_row);
    spread.index_add_(0, cells.flatten() + 1, grad_probs);
  }
  o.store("probsGrad", spread.slice(0, 1));
}

void unpermute_with_map(Operands& o) {
  const Tensor rows = o.tensor("permutedTokens");
  const Tensor tokens = o.tensor("unpermutedTokens");
  const Tensor probs = o.floats("probs");
  const Indices indices = o.integers("sortedIndices");
  const Indices map = o.integers("routingMap");
  const int64_t count = rows.size(0);
  const bool padded = o.integer("paddedMode") != 0;
  o.ignore({"restoreShape"});  // it repeats the output's shape
  Links links = padded ? links_of_rows(indices, tokens.size(0))
                       : links_of_slots(indices, tokens.size(0), count);
  Tensor weights = at::ones({count}, at::kFloat);
  if (probs.defined() && padded) {
    weights = probs.take(cells_of_padded_rows(at::tensor(indices), probs.size(1)));
  } else if (probs.defined()) {
    const Placement placed = place_chosen(map, tokens.size(0), count);
    Indices cells = placed.row_of_slot;
    for (int64_t& cell : cells) cell = cell == kNoRow ? kNoRow : placed.cell_of_row[cell];
    gather_rows(weights, probs.flatten(), cells);
  }
  if (padded && probs.defined()) {
    // A separate kernel weights the rows, and rounds them to the dtype of the probabilities.
    const Tensor weighted = widened(rows) * weights.reshape({-1, 1});
    weighted_sum(tokens, weighted.to(o.tensor("probs").scalar_type()), std::move(links));
  } else {
    weighted_sum(tokens, rows, std::move(links), weights);
  }
  o.store("permuteProbs", weights);
  if (!padded) return o.ignore({"outIndex", "permuteTokenId"});  // They stay unwritten.
  const auto [owners, order] = at::tensor(indices).sort(/*stable=*/std::optional(true), 0);
  o.store("outIndex", order);
  o.store("permuteTokenId", owners);
}

void finalize_routing(Operands& o) {
  const Tensor result = o.tensor("out");
  if (result.numel() == 0) return;
  const Tensor rows = o.tensor("expandedX").flatten(0, -2);
  const Tensor scales = o.floats("scales");
  const Tensor experts = o.tensor("expertIdx");
  const int64_t tokens = result.size(0);
  Tensor start = o.floats("x1");
  if (const Tensor second = o.floats("x2"); second.defined()) start = start + second;
  if (const Tensor bias = o.floats("bias"); bias.defined()) {
    const Tensor shares = at::zeros({tokens, bias.size(0)}, at::kFloat);
    shares.scatter_add_(1, checked_indices(experts, bias.size(0)),
                        scales.defined() ? scales : at::ones({tokens, 1}, at::kFloat));
    start = start.defined() ? start.addmm(shares, bias) : shares.mm(bias);
  }
  const Indices given = o.integers("expandedRowIdx");
  Indices slots = given;
  if (o.integer("dropPadMode") < 2) {  // all first choices come first
    const int64_t choices = std::ssize(given) / tokens;
    for (int64_t i = 0; i < std::ssize(given); ++i) {
      slots[i] = given[i % choices * tokens + i / choices];
    }
  }
  weighted_sum(result, rows, links_of_slots(slots, tokens, rows.size(0)), scales, start);
}

}  // namespace

NAMED_KERNEL(MoeTokenPermute, permute);
NAMED_KERNEL(MoeTokenPermuteGrad, unpermute);
NAMED_KERNEL(MoeTokenUnpermute, unpermute);
NAMED_KERNEL(MoeTokenUnpermuteGrad, unpermute_gradient);
NAMED_KERNEL(MoeTokenPermuteWithRoutingMap, permute_with_map);
NAMED_KERNEL(MoeTokenPermuteWithRoutingMapGrad, permute_with_map_gradient);
NAMED_KERNEL(MoeTokenUnpermuteWithRoutingMap, unpermute_with_map);
NAMED_KERNEL(MoeFinalizeRoutingV2, finalize_routing);

}  // namespace emu
