// Rotary position embedding, alone and fused with RMSNorm and a KV cache update.
#include "abi/aclnn/attention.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kRotaryMul(R"(
    npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None)
        -> Tensor)");

constexpr Schema kRotaryMulBackward(R"(
    npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, str rotary_mode='half')
        -> (Tensor, Tensor, Tensor))");

int64_t rotary_mode(Arguments<kRotaryMul, kRotaryMulBackward> a) {
  return a.choice("rotary_mode", {"half", "interleave", "quarter", "interleave-half"});
}

Results rotary_mul(Arguments<kRotaryMul> a) {
  In x = a.tensor("self");
  const Tensor y = a.result_like(x);
  const Tensor cos = a.tensor("r1").to(x.scalar_type());
  const Tensor sin = a.tensor("r2").to(x.scalar_type());
  if (a.given("rotate")) {
    a.launch(aclnn::RotaryPositionEmbeddingV2, x, cos, sin, rotary_mode(a), a.tensor("rotate"), y);
  } else {
    a.launch(aclnn::RotaryPositionEmbedding, x, cos, sin, rotary_mode(a), y);
  }
  return {y};
}

Results rotary_mul_backward(Arguments<kRotaryMulBackward> a) {
  In x = a.tensor("self");
  const auto operand = [&](In tensor) { return tensor.to(x.scalar_type()); };
  const Tensor grad_x = a.result_like(x);
  const Tensor grad_cos = a.result_like(a.tensor("r1"), x.scalar_type());
  const Tensor grad_sin = a.result_like(grad_cos);
  a.launch(aclnn::RotaryPositionEmbeddingGrad, operand(a.tensor("grad")), operand(a.tensor("r1")),
           operand(a.tensor("r2")), x, rotary_mode(a), grad_x, grad_cos, grad_sin);
  return {grad_x, grad_cos, grad_sin};
}

// CANN's backward entry takes no rotation matrix, so that case is computed with ATen operators.
constexpr Derivative<kRotaryMul> kRotaryDerivative{
    .wrt = {"self", "r1", "r2"},
    .saved = {"self", "r1", "r2", "rotate"},
    .compute = [](Backward<kRotaryMul> b) -> Results {
      In grad = b.grads[0];
      if (!b.given("rotate")) return b.call<kRotaryMulBackward>({{"grad", grad}});
      In x = b.tensor("self");
      In matrix = b.tensor("rotate");
      return {grad * b.tensor("r1") + (grad * b.tensor("r2")).to(matrix.dtype()).matmul(matrix.t()),
              (grad * x).sum_to_size_symint(b.input_shape("r1")),
              (grad * x.matmul(matrix)).sum_to_size_symint(b.input_shape("r2"))};
    }};

constexpr Schema kApplyRotaryPosEmb(R"(
    npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND',
        str rotary_mode='half') -> (Tensor, Tensor))");

Results apply_rotary_pos_emb(Arguments<kApplyRotaryPosEmb> a) {
  const int64_t layout =
      a.text("layout") == "BSH" ? 1 : 1 + a.choice("layout", {"BSND", "SBND", "BNSD", "TND"});
  const auto run = [&](auto& entry, auto... mode) {
    a.launch(entry, a.tensor("query"), a.tensor("key"), a.tensor("cos"), a.tensor("sin"), layout,
             mode...);
  };
  const std::string_view mode = a.text("rotary_mode");
  mode == "half" ? run(aclnn::ApplyRotaryPosEmb) : run(aclnn::ApplyRotaryPosEmbV2, mode);
  return {};
}

constexpr Schema kInterleaveRope("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor");

Results interleave_rope(Arguments<kInterleaveRope> a) {
  const Tensor y = a.result_like(a.tensor("x"));
  a.launch(aclnn::InterleaveRope, a.tensor("x"), a.tensor("cos"), a.tensor("sin"), y);
  return {y};
}

constexpr Schema kMrope(R"(
    npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *,
        int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default')
        -> (Tensor, Tensor))");

// Builds a cos/sin cache with one row for each token, in which the frequencies alternate among the
// three position axes.
Tensor interleaved_axes(Arguments<kMrope> a, IntArrayRef sections) {
  In positions = a.tensor("positions");
  a.check(sections.size() == 3 && positions.size(0) == 3,
          "cache_mode 'interleave' needs three sections, and three rows of positions");
  const Tensor angles = a.tensor("cos_sin_cache").index({positions}).unflatten(-1, {2, -1});
  for (const int64_t axis : {1, 2}) {
    const Tensor chosen = angles.slice(-1, axis, 3 * sections[axis], 3);
    chosen[0].copy_(chosen[axis].clone());
  }
  return angles[0].flatten(1);
}

Results mrope(Arguments<kMrope> a) {
  constexpr std::array<int64_t, 3> kNoSections{};
  const Tensor query = a.result_like(a.tensor("query"));
  const Tensor key = a.result_like(a.tensor("key"));
  Tensor positions = a.tensor("positions");
  Tensor cache = a.tensor("cos_sin_cache");
  IntArrayRef sections = a.integers("mrope_section").value_or(IntArrayRef(kNoSections));
  if (a.choice("cache_mode", {"default", "interleave"}) == 1 && positions.dim() > 1 &&
      !a.is_meta()) {
    cache = interleaved_axes(a, std::exchange(sections, kNoSections));
    positions = at::arange(positions.size(1), positions.options());
  }
  a.launch(aclnn::RopeWithSinCosCache, positions, a.tensor("query"), a.tensor("key"), cache,
           sections, a.integer("head_size"),
           a.choice("rotary_mode", {"half", "interleave", "interleaved"}) == 0, query, key);
  return {query, key};
}

constexpr Schema kKvRmsnormRopeCache(R"(
    npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index,
        Tensor k_cache, Tensor ckv_cache, *, Tensor? k_rope_scale=None, Tensor? c_kv_scale=None,
        Tensor? k_rope_offset=None, Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5,
        str cache_mode='Norm', bool is_output_kv=False) -> (Tensor, Tensor, Tensor, Tensor))");

Results kv_rmsnorm_rope_cache(Arguments<kKvRmsnormRopeCache> a) {
  a.check_rank("kv", 4, 4);
  In kv = a.tensor("kv");
  const Tensor rope = a.result(with_size(kv, -1, a.tensor("cos").sym_size(-1)), kv.scalar_type());
  const Tensor latent =
      a.result(with_size(kv, -1, a.tensor("gamma").sym_size(-1)), kv.scalar_type());
  a.launch(aclnn::KvRmsNormRopeCache, kv, a.tensor("gamma"), a.tensor("cos"), a.tensor("sin"),
           a.tensor("index"), a.tensor("k_cache"), a.tensor("ckv_cache"), a.tensor("k_rope_scale"),
           a.tensor("c_kv_scale"), a.tensor("k_rope_offset"), a.tensor("c_kv_offset"),
           a.real("epsilon"), a.text("cache_mode"), a.flag("is_output_kv"), rope, latent);
  return {rope, latent};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kRotaryMul, rotary_mul>(library, kRotaryDerivative);
  define_operator<kRotaryMulBackward, rotary_mul_backward>(library);
  define_operator<kApplyRotaryPosEmb, apply_rotary_pos_emb>(library, {.writes = {"query", "key"}});
  define_operator<kInterleaveRope, interleave_rope>(library);
  define_operator<kMrope, mrope>(library);
  define_operator<kKvRmsnormRopeCache, kv_rmsnorm_rope_cache>(library,
                                                              {.writes = {"k_cache", "ckv_cache"}});
}

}  // namespace npu
