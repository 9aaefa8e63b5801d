// The prolog of multi-head latent attention (MLA): it projects tokens to queries, and writes their
// latents and RoPE keys to the KV cache.
#include "abi/aclnn/attention.h"

#include <cmath>
#include <numeric>

#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/dequantizing_matmul.h"
#include "emulator/numerics/group_list.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "generated/attention.h"

namespace emu {
namespace {

// A tensor and its scale, which is undefined if the tensor is not quantized.
struct ScaledTensor {
  Tensor data, scale;
};

Tensor projected(Operands& o, const ScaledTensor& input, ParameterName weight,
                 ParameterName weight_scale) {
  Tensor scale = o.tensor(weight_scale);
  if (scale.defined()) scale = scale.scalar_type() == at::kFloat ? scale.flatten() : scale.t();
  return dequantizing_matmul(
      {.x = input.data, .weight = o.tensor(weight), .x_scale = input.scale, .scale = scale});
}

Tensor rms_normalized(In values, In gamma, double epsilon) {
  return values * (values.square().mean(-1, /*keepdim=*/true) + epsilon).rsqrt_() * gamma;
}

// Applies RoPE to [tokens, heads, size]. The input has each pair interleaved, and the output has
// all first elements before all second ones.
Tensor apply_rope(Operands& o, In values) {
  const auto angles = [&](ParameterName name) {
    return o.floats(name).flatten(0, -2).unsqueeze(1);
  };
  const Tensor first = values.slice(-1, 0, std::nullopt, 2);
  const Tensor second = values.slice(-1, 1, std::nullopt, 2);
  return at::cat({first, second}, -1) * angles("ropeCos") +
         at::cat({-second, first}, -1) * angles("ropeSin");
}

ScaledTensor mx_quantized(In values, ScalarType dtype) {
  constexpr int kBias = 127;
  const Tensor blocks =
      widened(values.to(at::kBFloat16)).unflatten(1, {values.size(1) / kMxGroup, kMxGroup});
  const Tensor exponents =
      (blocks.abs().amax(-1, /*keepdim=*/true).log2_().floor_() - std::ilogb(largest_of(dtype)))
          .clamp_(-kBias, kBias);
  const Tensor codes = (exponents.squeeze(-1) + kBias).nan_to_num_(2 * kBias + 1).to(at::kByte);
  return {encoded((blocks * (-exponents).exp2_()).flatten(1), dtype),
          codes.view(at::kFloat8_e8m0fnu)};
}

// Returns the low-rank query, in the dtype of the weight that it is multiplied by next.
ScaledTensor compressed_query(Operands& o, const ScaledTensor& x) {
  const Tensor values = rms_normalized(projected(o, x, "weightDq", "dequantScaleWDq"),
                                       o.floats("rmsnormGammaCq"), o.real("rmsnormEpsilonCq")) *
                        o.real("qcQrScale") * or_else(o.floats("smoothScalesCq"), 1);
  constexpr std::array kDtypes{at::kBFloat16,      at::kChar,          at::kChar,
                               at::kFloat8_e4m3fn, at::kFloat8_e4m3fn, kHiFloat8};
  const int64_t mode = o.integer("weightQuantMode");
  if (mode == 0) return {values.to(at::kBFloat16), {}};
  if (mode == 3) return mx_quantized(values, kDtypes.at(mode));
  const Tensor data = at::empty(values.sizes(), kDtypes.at(mode));
  return {data, quantize_rows(data, values)};
}

void store_queries(Operands& o, const ScaledTensor& x) {
  const ScaledTensor compressed = compressed_query(o, x);
  o.store("queryNorm", decoded(compressed.data));
  o.store("dequantScaleQNorm", decoded(compressed.scale));
  const Tensor up = o.tensor("weightUk");
  const int64_t size = up.size(1);
  const Tensor flat = projected(o, compressed, "weightUqQr", "dequantScaleWUqQr");
  const Tensor heads = flat.unflatten(1, {up.size(0), flat.size(1) / up.size(0)});
  const Tensor query =
      cube_matmul(heads.slice(2, 0, size).to(at::kBFloat16).transpose(0, 1), up).transpose(0, 1);
  Tensor rope = apply_rope(o, heads.slice(2, size));
  if (o.integer("queryQuantMode") == 0) {
    o.store("query", query);
  } else {
    const Tensor scale = quantize_rows(o.tensor("query"), widened(query.to(at::kBFloat16)));
    o.store("dequantScaleQNope", scale);
    // Attention adds the two parts' scores before it dequantizes them.
    rope *= o.floats("quantScaleCkv").flatten()[0] / scale.masked_fill(scale == 0, 1);
  }
  o.store("queryRope", rope);
}

// Returns each token's row in the cache. A negative slot means that the token is skipped.
std::vector<int64_t> slots_of_tokens(Operands& o, int64_t tokens, int64_t block) {
  const std::string_view mode = o.text("cacheMode", "PA_BSND");
  std::vector<int64_t> index = o.integers("cacheIndex");
  std::vector<int64_t> lengths = o.integers("actualSeqLen");
  if (!mode.starts_with("PA")) {
    index.resize(tokens);
    std::iota(index.begin(), index.end(), 0);
  }
  if (!mode.starts_with("PA_BLK")) return index;
  const Tensor x = o.tensor("tokenX");
  if (x.dim() == 3) lengths.assign(x.size(0), x.size(1));
  const GroupList type = x.dim() == 3 ? GroupList::kSizes : GroupList::kEnds;
  std::vector<int64_t> slots;
  size_t blocks_used = 0;
  for (const Group& sequence : parse_group_list(lengths, type, std::ssize(lengths), tokens)) {
    for (int64_t i = 0; i < sequence.size; ++i) {
      if (i % block == 0) ++blocks_used;
      TORCH_CHECK(blocks_used <= index.size(), "cacheIndex has too few blocks for actualSeqLen");
      slots.push_back(std::clamp<int64_t>(index[blocks_used - 1], -1, INT32_MAX) * block +
                      i % block);
    }
  }
  return slots;
}

// In the NZ modes a block holds 32 bytes of each of its rows, then the next 32, and so on.
void write_cache(Operands& o, In cache, In rows) {
  const Tensor bytes = rows.view(at::kByte);
  const int64_t block = cache.size(1);
  const int64_t strip = o.text("cacheMode", "PA_BSND").ends_with("NZ") ? 32 : bytes.size(1);
  const int64_t strips = bytes.size(1) / strip;
  const std::vector<int64_t> slots = slots_of_tokens(o, rows.size(0), block);
  if (slots.empty()) return;
  const Tensor places = cache.view(at::kByte).view({cache.size(0), strips, block, strip});
  for (int64_t token = 0; token < std::ssize(slots); ++token) {
    const int64_t slot = slots[token];
    if (slot < 0) continue;
    TORCH_CHECK(slot < cache.size(0) * block, "cacheIndex names row ", slot, " of a cache with ",
                cache.size(0) * block);
    places[slot / block].select(1, slot % block).copy_(bytes[token].view({strips, strip}));
  }
}

// Returns a row of bytes for each token: its quantized tiles, its rotated key, and the tiles'
// scales.
Tensor tiled_rows(Operands& o, In latent, In rope, ScalarType dtype) {
  const int64_t tile = o.integer("tileSize");
  const Tensor tiles = latent.unflatten(1, {latent.size(1) / tile, tile});
  const Tensor bound =
      tiles.abs().amax(-1, /*keepdim=*/true) * or_else(o.floats("kNopeClipAlpha"), 1);
  const Tensor scales = bound / largest_of(dtype);
  const Tensor data =
      encoded(tiles.clamp(-bound, bound) / scales.masked_fill(scales == 0, 1), dtype);
  const auto bytes = [](In part) { return part.contiguous().view(at::kByte).flatten(1); };
  return at::cat({bytes(data), bytes(rope.to(at::kBFloat16)), bytes(scales)}, 1);
}

void store_keys(Operands& o, const ScaledTensor& x) {
  const Tensor gamma = o.floats("rmsnormGammaCkv");
  const Tensor both = projected(o, x, "weightDkvKr", "dequantScaleWDkvKr");
  const Tensor latent =
      rms_normalized(both.slice(1, 0, gamma.size(0)), gamma, o.real("rmsnormEpsilonCkv")) *
      o.real("kcScale");
  const Tensor rope = apply_rope(o, both.slice(1, gamma.size(0)).unsqueeze(1)).squeeze(1);
  const Tensor kv = o.tensor("kvCache");
  if (o.integer("kvCacheQuantMode") == 3)
    return write_cache(o, kv, tiled_rows(o, latent, rope, kv.scalar_type()));
  const Tensor kr = o.tensor("krCache");
  write_cache(o, kv, encoded(latent * or_else(o.floats("quantScaleCkv"), 1), kv.scalar_type()));
  write_cache(o, kr, encoded(rope * or_else(o.floats("quantScaleCkr"), 1), kr.scalar_type()));
}

}  // namespace

NAMED_KERNEL(MlaPrologV3WeightNz, [](Operands& o) {
  const ScaledTensor x{o.tensor("tokenX").flatten(0, -2), o.tensor("dequantScaleX")};
  store_keys(o, x);
  store_queries(o, x);
});

}  // namespace emu
