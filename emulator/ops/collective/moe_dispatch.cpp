// Tokens travel to the ranks that hold their experts, and back.
#include "abi/aclnn/collective.h"

#include <cmath>
#include <set>
#include <thread>

#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/ops/collective/moe_routes.h"
#include "generated/collective.h"

namespace emu {
namespace {

// ATen moves the narrowest dtypes only as bytes.
Tensor movable(In tensor) { return tensor.itemsize() == 1 ? tensor.view(at::kByte) : tensor; }

// The rows that no token fills hold zeros.
void store_first(Operands& o, ParameterName name, In rows) {
  const Tensor result = o.tensor(name);
  if (!result.defined()) return;
  movable(result).zero_();
  if (!rows.defined()) return;
  TORCH_CHECK(rows.size(0) <= result.size(0), name.first_alternative(), " has room for ",
              result.size(0), " rows, but ", rows.size(0), " came");
  store(movable(result).narrow(0, 0, rows.size(0)), rows);
}

enum QuantMode : uint8_t { kNone, kStatic, kPerToken, kPerGroup, kMx };

// [rows, groups, size], padded with zeros to a multiple of `unit` numbers in a row.
Tensor in_groups(In rows, int64_t size, int64_t unit) {
  const int64_t padded = round_up(rows.size(1), unit);
  return at::constant_pad_nd(rows, {0, padded - rows.size(1)})
      .view({rows.size(0), padded / size, size});
}

// Fills `codes`, and gives their scales.
Tensor quantize(In codes, In values, int64_t mode) {
  if (mode == kStatic) {
    encode(codes, values);
    return {};
  }
  if (mode == kPerToken) return quantize_rows(codes, values).squeeze(1);
  const Tensor groups = mode == kMx ? in_groups(values, 32, 64) : in_groups(values, 128, 128);
  const Tensor most = groups.abs().amax(2, /*keepdim=*/true);
  const float largest = largest_of(codes.scalar_type());
  const Tensor exponent = (std::get<1>(most.frexp()) - 1 - std::ilogb(largest))
                              .masked_fill(most == 0, -127)
                              .clamp(-127, 127);
  const Tensor scales = mode == kMx ? exponent.exp2() : most / largest;
  encode(codes,
         (groups / scales.masked_fill(scales == 0, 1)).flatten(1).narrow(1, 0, values.size(1)));
  return (mode == kMx ? (exponent + 127).masked_fill(~most.isfinite(), 255).to(at::kByte) : scales)
      .squeeze(2);
}

// The rows to send, and their scales if they have any.
std::pair<Tensor, Tensor> outgoing(Operands& o, const Routes& routes) {
  const Tensor rows = movable(o.tensor("x")).index_select(0, routes.token());
  const Tensor scales = o.tensor("scales");
  const int64_t mode = o.integer("quantMode");
  if (mode == kNone)
    return {rows, scales.defined() ? movable(scales).index_select(0, routes.token()) : scales};
  const bool by_expert = scales.defined() && scales.dim() == 2;
  const Tensor values =
      widened(rows) * (by_expert ? scales.index_select(0, routes.expert) : or_else(scales, 1));
  const Tensor result = o.tensor("expandX");
  const Tensor codes = result.new_empty({rows.size(0), result.size(1)});
  return {movable(codes), quantize(codes, values, mode)};
}

void dispatch(Operands& o, Peers& peers) {
  const Routes routes(o, peers);
  const Mail send(
      peers, c10::str("a dispatch with quantMode ", o.integer("quantMode"), ", ", routes.terms),
      routes.place.div(routes.per_rank, "floor"));
  // The expert's number here, the sender, the token and its slot.
  const Tensor tags =
      send(at::stack({routes.place % routes.per_rank, at::full_like(routes.slot, peers.rank),
                      routes.token(), routes.slot % routes.width},
                     1));
  const Tensor order = tags.select(1, 0).argsort(/*stable=*/true, 0, false);
  const auto by_expert = [&](In rows) {
    return rows.defined() ? send(rows).index_select(0, order) : rows;
  };
  const auto [rows, scales] = outgoing(o, routes);
  store_first(o, "expandX", by_expert(rows));
  store_first(o, "dynamicScales", by_expert(scales));
  const Tensor given = o.tensor("expertScales");
  const Tensor weights = given.defined()
                             ? at::constant_pad_nd(given, {0, routes.shared}, 1).take(routes.slot)
                             : at::zeros(routes.slot.sizes(), at::kFloat);
  store_first(o, "expandScales", by_expert(weights));

  const Tensor counts =
      (tags.select(1, 0) * peers.size + tags.select(1, 1)).bincount({}, routes.local * peers.size);
  const Tensor tokens = counts.view({routes.local, -1}).sum(1);
  store_first(o, "expertTokenNums",
              o.integer("expertTokenNumsType") == 0 ? tokens.cumsum(0) : tokens);
  store_first(o, "epRecvCounts", counts.cumsum(0));
  store_first(o, "tpRecvCounts", Tensor());
  store_first(o, "assistInfoForCombine", tags.index_select(0, order).slice(1, 1).flatten());
  // The first version says instead how many rows went to the same expert before each.
  const Tensor earlier =
      at::arange(routes.place.numel()) - at::searchsorted(routes.place, routes.place);
  const Tensor indices =
      at::zeros({routes.ids.size(0), routes.width}, at::kLong).put_(routes.slot, earlier);
  store_first(o, "expandIdx", indices.narrow(1, 0, routes.ids.size(1)).flatten());
}

// As they are after a trip in 8 bits: as int8 with a scale for each eight, or in an MX format.
Tensor after_trip(In rows, int64_t mode) {
  enum : uint8_t { kInt8 = 2, kMxE5M2 = 3 };
  if (mode == kNone) return rows;
  if (mode != kInt8) {
    const Tensor codes =
        at::empty(rows.sizes(), mode == kMxE5M2 ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn);
    const Tensor scales = quantize(codes, widened(rows), kMx).unflatten(1, {-1, 2});
    return mx_dequantized(codes, scales.view(at::kFloat8_e8m0fnu), -1).to(rows.dtype());
  }
  const Tensor groups = in_groups(widened(rows), 8, 8);
  const Tensor codes = at::empty(groups.sizes(), at::kChar);
  const Tensor scales = quantize_rows(codes, groups).to(rows.scalar_type());
  return (codes * scales).flatten(1).narrow(1, 0, rows.size(1));
}

constexpr const char* kNotFromDispatch =
    "the counts, indices, expertIds and xActiveMask must be those of the dispatch";

// What the experts made of this rank's tokens: [tokens, slots, H], with zeros for unused slots.
Tensor returned_rows(Operands& o, const Routes& routes, const Peers& peers, In factors) {
  const Tensor given = o.tensor("expandX");
  const Tensor ends = o.tensor("epSendCounts").slice(0, 0, routes.local * peers.size).to(at::kLong);
  const Tensor counts = ends.diff(1, 0, at::zeros({1}, at::kLong));
  const int64_t total = counts.sum().item<int64_t>();
  TORCH_CHECK(ends.numel() == routes.local * peers.size && counts.ge(0).all().item<bool>() &&
                  total <= given.size(0),
              kNotFromDispatch);
  const Mail send(peers, "a combine with " + routes.terms,
                  at::repeat_interleave(counts) % peers.size);
  Tensor rows = given.narrow(0, 0, total);
  if (factors.defined()) rows = (rows * factors.narrow(0, 0, total).unsqueeze(1)).to(given.dtype());
  rows = send(after_trip(rows, o.integer("commQuantMode")));
  TORCH_CHECK(rows.size(0) == routes.slot.numel(), kNotFromDispatch);

  if (const Tensor assist = o.tensor("assistInfoForCombine"); assist.defined()) {
    TORCH_CHECK(assist.numel() >= 3 * total, kNotFromDispatch);
    const Tensor tags = send(assist.narrow(0, 0, 3 * total).reshape({total, 3})).to(at::kLong);
    TORCH_CHECK(routes.slot.equal(tags.select(1, 1) * routes.width + tags.select(1, 2)),
                kNotFromDispatch);
  } else {
    const Tensor indices =
        at::cat({o.tensor("expandIdx").reshape(routes.ids.sizes()),
                 at::arange(routes.ids.size(0)).unsqueeze(1).expand({-1, routes.shared})},
                1);
    const Tensor positions =
        at::searchsorted(routes.place, routes.place) + indices.take(routes.slot);
    TORCH_CHECK(positions.equal(at::arange(rows.size(0))), kNotFromDispatch);
  }
  return at::zeros({routes.ids.size(0) * routes.width, given.size(1)}, at::kFloat)
      .index_copy_(0, routes.slot, widened(rows))
      .unflatten(0, {-1, routes.width});
}

// The experts that need no rank: after the routed ones come zeros, copies and constants.
void add_special_experts(Operands& o, const Routes& routes, In results) {
  const int64_t first_copy = routes.routed + o.integer("zeroExpertNum", 0);
  const int64_t first_constant = first_copy + o.integer("copyExpertNum", 0);
  o.ignore({"constExpertAlpha1", "constExpertAlpha2", "constExpertV"});
  const Tensor original = o.floats("oriX");
  if (!original.defined()) return;
  Tensor special = original.unsqueeze(1);
  if (const int64_t count = o.integer("constExpertNum"); count > 0) {
    const Tensor index = (routes.ids - first_constant).clamp(0, count - 1).flatten();
    const auto chosen = [&](ParameterName name) {
      return o.floats(name)
          .reshape({count, -1})
          .index_select(0, index)
          .unflatten(0, routes.ids.sizes());
    };
    special = at::where(routes.ids.ge(first_constant).unsqueeze(2),
                        chosen("constExpertAlpha1") * special +
                            chosen("constExpertAlpha2") * chosen("constExpertV"),
                        special);
  }
  results.add_(at::where((routes.active & routes.ids.ge(first_copy)).unsqueeze(2), special, 0));
}

void combine(Operands& o, Peers& peers) {
  const Routes routes(o, peers);
  o.ignore({"tpSendCounts", "expandScales"});
  // Only this algorithm weighs the rows before they are sent, with the scales that came with them.
  const Tensor early =
      o.text("commAlg", "fullmesh") == "hierarchy" ? o.tensor("expandScales") : Tensor();
  const Tensor rows = returned_rows(o, routes, peers, early);
  const Tensor routed = rows.narrow(1, 0, routes.ids.size(1));
  add_special_experts(o, routes, routed);
  const Tensor weights = o.tensor("expertScales").masked_fill(~routes.active, 0);
  if (!early.defined()) routed.mul_(weights.unsqueeze(2));
  const Tensor sum = rows.sum(1);
  if (const Tensor shared = o.floats("sharedExpertX"); shared.defined())
    sum.add_(shared.reshape(sum.sizes()));
  if (o.has("gamma")) {
    sum.add_(o.floats("residualX").squeeze(1));
    const Tensor rstd = (sum.square().mean(1, /*keepdim=*/true) + o.real("normEps")).rsqrt_();
    o.store("rstd", rstd);
    o.store("y", sum * rstd * o.floats("gamma"));
  }
  o.store("x", sum);
}

int64_t index_in(Operands& o, ParameterName name, int64_t limit) {
  const int64_t index = o.integers(name).front();
  TORCH_CHECK(index >= 0 && index < limit, name, " is ", index, ", but must lie in [0, ", limit,
              ")");
  return index;
}

// An FFN rank's window holds a table, and from the next multiple of 512 bytes the rows. The table
// has an entry for each sender and micro-batch: a flag, the layer, and an expert for each slot.
void attention_to_ffn(Operands& o, Peers& peers) {
  const std::vector<int64_t> table = o.integers("ffnTokenInfoTableShape");
  const std::vector<int64_t> data = o.integers("ffnTokenDataShape");
  o.ignore({"attnTokenInfoTableShape"});  // the limits make it a part of `data`
  const int64_t session = index_in(o, "sessionId", table[0]);
  const int64_t micro_batch = index_in(o, "microBatchId", table[1]);
  const int64_t layer = index_in(o, "layerId", 1);
  const int64_t entry = session * table[1] + micro_batch;
  const int64_t routed = o.integer("moeExpertNum");
  const int64_t first_ffn = o.integer("ffnStartRankId");
  const int64_t last_ffn = first_ffn + peers.size - table[0] - 1;
  const int64_t batch = data[2];
  const int64_t width = data[3];

  const Tensor mask = o.tensor("activeMask");
  const auto tokens = active_slots(mask.defined() ? mask[0] : mask, batch, 1).sum().item<int64_t>();
  const Tensor ids = checked_indices(o.tensor("expertIds")[0].narrow(0, 0, tokens), routed);
  const Tensor experts =
      at::cat({ids, at::arange(routed, routed + width - ids.size(1)).expand({tokens, -1})}, 1)
          .flatten();
  Tensor rows = o.tensor("x")[0].narrow(0, 0, tokens).repeat_interleave(width, 0);
  if (o.integer("quantMode") == kPerToken) {  // the scale follows the row, at a multiple of 32
    const Tensor smooth = o.tensor("scales");
    const Tensor codes = at::empty(rows.sizes(), at::kChar);
    const Tensor scales = quantize_rows(
        codes, widened(rows) * (smooth.defined() ? smooth[layer].index_select(0, experts)
                                                 : or_else(smooth, 1)));
    rows = at::cat({in_groups(codes, 32, 32).flatten(1), scales.view(at::kChar)}, 1);
  }

  // A row of this table holds the number of an expert's copies, and the rank and number of each.
  const Tensor homes = o.tensor("expertRankTable")[layer].index_select(0, experts);
  const uint64_t header = entry * table[2] * sizeof(int32_t);
  const uint64_t first_row = round_up(table[0] * table[1] * table[2] * 4, 512);
  const auto write = [&](int64_t rank, uint64_t offset, std::vector<int32_t> words) {
    peers.session.write(rank, offset,
                        {reinterpret_cast<char*>(words.data()), words.size() * sizeof(int32_t)});
  };
  std::set<int64_t> reached;
  for (int64_t slot = 0; slot < experts.numel(); ++slot) {
    const auto home = homes.accessor<int32_t, 2>()[slot];
    TORCH_CHECK(home[0] > 0 && home[0] <= (homes.size(1) - 1) / 2,
                "expertRankTable gives an expert ", home[0], " copies");
    const int64_t copy = 1 + 2 * (session % home[0]);
    const int64_t rank = home[copy];
    TORCH_CHECK(rank >= first_ffn && rank <= last_ffn, "expertRankTable names rank ", rank,
                ", but the FFN ranks are ", first_ffn, " to ", last_ffn);
    // The FFN rank clears the flag when it has taken the previous batch.
    for (int32_t flag = reached.insert(rank).second ? 1 : 0; flag == 1;) {
      peers.session.read(rank, header, {reinterpret_cast<char*>(&flag), sizeof(flag)});
      if (flag == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    peers.session.write(rank,
                        first_row + (entry * batch * width + slot) * data[4] * rows.itemsize(),
                        bytes_of(rows[slot].contiguous()));
    write(rank, header + (2 + slot) * sizeof(int32_t), {home[copy + 1]});
  }
  for (int64_t rank = first_ffn; rank <= last_ffn; ++rank) {
    if (o.integer("syncFlag") == 0 || reached.contains(rank))
      write(rank, header, {1, static_cast<int32_t>(layer)});
  }
  // This rank's own table marks the tokens that were left out as having come back.
  if (tokens == batch) return;
  write(peers.rank, (micro_batch * batch + tokens) * width * sizeof(int32_t),
        std::vector((batch - tokens) * width, 1));
}

}  // namespace

COLLECTIVE_KERNEL(MoeDistributeDispatch, dispatch);
COLLECTIVE_KERNEL(MoeDistributeDispatchV2, dispatch);
COLLECTIVE_KERNEL(MoeDistributeDispatchV3, dispatch);
COLLECTIVE_KERNEL(MoeDistributeCombine, combine);
COLLECTIVE_KERNEL(MoeDistributeCombineV2, combine);
COLLECTIVE_KERNEL(MoeDistributeCombineV3, combine);
COLLECTIVE_KERNEL(MoeDistributeCombineAddRmsNorm, combine);
COLLECTIVE_KERNEL(MoeDistributeCombineAddRmsNormV2, combine);
COLLECTIVE_KERNEL(AttentionToFFN, attention_to_ffn);

}  // namespace emu
