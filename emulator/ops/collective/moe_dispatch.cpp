// MoE dispatch and combine, which send tokens to the ranks that hold their experts and back, and
// the transfer from attention ranks to FFN ranks.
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

// Views one-byte dtypes as uint8, since ATen cannot copy or index all of them.
Tensor copyable(In tensor) { return tensor.itemsize() == 1 ? tensor.view(at::kByte) : tensor; }

// Stores the rows at the start of an output, and zeroes the rest of it.
void store_padded(Operands& o, ParameterName name, In rows) {
  const Tensor result = o.tensor(name);
  if (!result.defined()) return;
  copyable(result).zero_();
  if (!rows.defined()) return;
  TORCH_CHECK(rows.size(0) <= result.size(0), name.first_alternative(), " has room for ",
              result.size(0), " rows, but ", rows.size(0), " came");
  store(copyable(result).narrow(0, 0, rows.size(0)), rows);
}

enum QuantMode : uint8_t { kNone, kStatic, kPerToken, kPerGroup, kMx };

// Reshapes to [rows, groups, size], after padding each row with zeros to a multiple of `unit`.
Tensor in_groups(In rows, int64_t size, int64_t unit) {
  const int64_t padded = round_up(rows.size(1), unit);
  return at::constant_pad_nd(rows, {0, padded - rows.size(1)})
      .view({rows.size(0), padded / size, size});
}

// Quantizes the values into `codes`, and returns their scales.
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

// Returns the rows to send, and their scales if they have any.
std::pair<Tensor, Tensor> outgoing(Operands& o, const Routes& routes) {
  const Tensor rows = copyable(o.tensor("x")).index_select(0, routes.token());
  const Tensor scales = o.tensor("scales");
  const int64_t mode = o.integer("quantMode");
  if (mode == kNone)
    return {rows, scales.defined() ? copyable(scales).index_select(0, routes.token()) : scales};
  const bool by_expert = scales.defined() && scales.dim() == 2;
  const Tensor values =
      widened(rows) * (by_expert ? scales.index_select(0, routes.expert) : or_else(scales, 1));
  const Tensor result = o.tensor("expandX");
  const Tensor codes = result.new_empty({rows.size(0), result.size(1)});
  return {copyable(codes), quantize(codes, values, mode)};
}

void dispatch(Operands& o, Communicator& comm) {
  const Routes routes(o, comm);
  const RowExchange send(
      comm,
      c10::str("a dispatch with quantMode ", o.integer("quantMode"), ", ", routes.description),
      routes.place.div(routes.per_rank, "floor"));
  // Each row is tagged with its expert's local index, the sending rank, the token and its slot.
  const Tensor tags =
      send(at::stack({routes.place % routes.per_rank, at::full_like(routes.slot, comm.rank),
                      routes.token(), routes.slot % routes.width},
                     1));
  const Tensor order = tags.select(1, 0).argsort(/*stable=*/true, 0, false);
  const auto by_expert = [&](In rows) {
    return rows.defined() ? send(rows).index_select(0, order) : rows;
  };
  const auto [rows, scales] = outgoing(o, routes);
  store_padded(o, "expandX", by_expert(rows));
  store_padded(o, "dynamicScales", by_expert(scales));
  const Tensor given = o.tensor("expertScales");
  const Tensor weights = given.defined()
                             ? at::constant_pad_nd(given, {0, routes.shared}, 1).take(routes.slot)
                             : at::zeros(routes.slot.sizes(), at::kFloat);
  store_padded(o, "expandScales", by_expert(weights));

  const Tensor counts =
      (tags.select(1, 0) * comm.size + tags.select(1, 1)).bincount({}, routes.local * comm.size);
  const Tensor tokens = counts.view({routes.local, -1}).sum(1);
  store_padded(o, "expertTokenNums",
               o.integer("expertTokenNumsType") == 0 ? tokens.cumsum(0) : tokens);
  store_padded(o, "epRecvCounts", counts.cumsum(0));
  store_padded(o, "tpRecvCounts", Tensor());
  store_padded(o, "assistInfoForCombine", tags.index_select(0, order).slice(1, 1).flatten());
  // The first version of the entry instead returns each row's position among those sent to its
  // expert.
  const Tensor earlier =
      at::arange(routes.place.numel()) - at::searchsorted(routes.place, routes.place);
  const Tensor indices =
      at::zeros({routes.ids.size(0), routes.width}, at::kLong).put_(routes.slot, earlier);
  store_padded(o, "expandIdx", indices.narrow(1, 0, routes.ids.size(1)).flatten());
}

// Applies the rounding of an 8-bit transfer: int8 with a scale for every eight values, or an MX
// format.
Tensor quantize_round_trip(In rows, int64_t mode) {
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

// Returns the experts' outputs for this rank's tokens, as [tokens, slots, H] with zeros in unused
// slots.
Tensor returned_rows(Operands& o, const Routes& routes, const Communicator& comm, In row_weights) {
  const Tensor given = o.tensor("expandX");
  const Tensor ends = o.tensor("epSendCounts").slice(0, 0, routes.local * comm.size).to(at::kLong);
  const Tensor counts = ends.diff(1, 0, at::zeros({1}, at::kLong));
  const int64_t total = counts.sum().item<int64_t>();
  TORCH_CHECK(ends.numel() == routes.local * comm.size && counts.ge(0).all().item<bool>() &&
                  total <= given.size(0),
              kNotFromDispatch);
  const RowExchange send(comm, "a combine with " + routes.description,
                         at::repeat_interleave(counts) % comm.size);
  Tensor rows = given.narrow(0, 0, total);
  if (row_weights.defined())
    rows = (rows * row_weights.narrow(0, 0, total).unsqueeze(1)).to(given.dtype());
  rows = send(quantize_round_trip(rows, o.integer("commQuantMode")));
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

// Adds the experts that are computed locally. Their ids follow the routed ones: zero, copy and then
// constant experts.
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

void combine(Operands& o, Communicator& comm) {
  const Routes routes(o, comm);
  o.ignore({"tpSendCounts", "expandScales"});
  // Only the hierarchy algorithm weights the rows before sending them, with the scales from the
  // dispatch.
  const Tensor early_weights =
      o.text("commAlg", "fullmesh") == "hierarchy" ? o.tensor("expandScales") : Tensor();
  const Tensor rows = returned_rows(o, routes, comm, early_weights);
  const Tensor routed = rows.narrow(1, 0, routes.ids.size(1));
  add_special_experts(o, routes, routed);
  const Tensor weights = o.tensor("expertScales").masked_fill(~routes.active, 0);
  if (!early_weights.defined()) routed.mul_(weights.unsqueeze(2));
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
void attention_to_ffn(Operands& o, Communicator& comm) {
  const std::vector<int64_t> table = o.integers("ffnTokenInfoTableShape");
  const std::vector<int64_t> data = o.integers("ffnTokenDataShape");
  o.ignore({"attnTokenInfoTableShape"});  // the limits require it to agree with `data`
  const int64_t session = index_in(o, "sessionId", table[0]);
  const int64_t micro_batch = index_in(o, "microBatchId", table[1]);
  const int64_t layer = index_in(o, "layerId", 1);
  const int64_t entry = session * table[1] + micro_batch;
  const int64_t routed = o.integer("moeExpertNum");
  const int64_t first_ffn = o.integer("ffnStartRankId");
  const int64_t last_ffn = first_ffn + comm.size - table[0] - 1;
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

  // A row of this table holds the number of an expert's replicas, and then the rank and local index
  // of each.
  const Tensor replicas = o.tensor("expertRankTable")[layer].index_select(0, experts);
  const uint64_t header = entry * table[2] * sizeof(int32_t);
  const uint64_t first_row = round_up(table[0] * table[1] * table[2] * 4, 512);
  const auto write = [&](int64_t rank, uint64_t offset, std::vector<int32_t> words) {
    comm.session.write(rank, offset,
                       {reinterpret_cast<char*>(words.data()), words.size() * sizeof(int32_t)});
  };
  std::set<int64_t> reached;
  for (int64_t slot = 0; slot < experts.numel(); ++slot) {
    const auto replica = replicas.accessor<int32_t, 2>()[slot];
    TORCH_CHECK(replica[0] > 0 && replica[0] <= (replicas.size(1) - 1) / 2,
                "expertRankTable gives an expert ", replica[0], " copies");
    const int64_t copy = 1 + 2 * (session % replica[0]);
    const int64_t rank = replica[copy];
    TORCH_CHECK(rank >= first_ffn && rank <= last_ffn, "expertRankTable names rank ", rank,
                ", but the FFN ranks are ", first_ffn, " to ", last_ffn);
    // The FFN rank clears the flag when it has taken the previous batch.
    for (int32_t flag = reached.insert(rank).second ? 1 : 0; flag == 1;) {
      comm.session.read(rank, header, {reinterpret_cast<char*>(&flag), sizeof(flag)});
      if (flag == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    comm.session.write(rank, first_row + (entry * batch * width + slot) * data[4] * rows.itemsize(),
                       bytes_of(rows[slot].contiguous()));
    write(rank, header + (2 + slot) * sizeof(int32_t), {replica[copy + 1]});
  }
  for (int64_t rank = first_ffn; rank <= last_ffn; ++rank) {
    if (o.integer("syncFlag") == 0 || reached.contains(rank))
      write(rank, header, {1, static_cast<int32_t>(layer)});
  }
  // In this rank's own table, mark the masked tokens as already returned.
  if (tokens == batch) return;
  write(comm.rank, (micro_batch * batch + tokens) * width * sizeof(int32_t),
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
