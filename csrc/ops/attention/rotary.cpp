// What happens to queries and keys before attention: rotary embedding, and the KV cache.
#include "abi/aclnn/attention.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

int64_t rotary_mode(Arguments& a) {
  return a.choice("rotary_mode", {"half", "interleave", "quarter", "interleave-half"});
}

Results rotary_mul(Arguments& a) {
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

Results rotary_mul_backward(Arguments& a) {
  In x = a.tensor("self");
  const auto operand = [&](const char* name) { return a.tensor(name).to(x.scalar_type()); };
  const Tensor grad_x = a.result_like(x);
  const Tensor grad_cos = a.result_like(a.tensor("r1"), x.scalar_type());
  const Tensor grad_sin = a.result_like(grad_cos);
  a.launch(aclnn::RotaryPositionEmbeddingGrad, operand("grad"), operand("r1"), operand("r2"), x,
           rotary_mode(a), grad_x, grad_cos, grad_sin);
  return {grad_x, grad_cos, grad_sin};
}

// CANN's gradient knows nothing of a rotation matrix.
constexpr Derivative kRotaryDerivative{
    .by = "self r1 r2", .keeps = "self r1 r2 rotate", .compute = [](Backward& b) -> Results {
      In grad = b.grads[0];
      if (!b.given("rotate")) return b.call("npu_rotary_mul_backward", {{"grad", grad}});
      In x = b.tensor("self");
      In matrix = b.tensor("rotate");
      return {grad * b.tensor("r1") + (grad * b.tensor("r2")).to(matrix.dtype()).matmul(matrix.t()),
              (grad * x).sum_to_size_symint(b.input_shape("r1")),
              (grad * x.matmul(matrix)).sum_to_size_symint(b.input_shape("r2"))};
    }};

Results apply_rotary_pos_emb(Arguments& a) {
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

Results interleave_rope(Arguments& a) {
  const Tensor y = a.result_like(a.tensor("x"));
  a.launch(aclnn::InterleaveRope, a.tensor("x"), a.tensor("cos"), a.tensor("sin"), y);
  return {y};
}

// A cache with a row for each token, whose frequencies take turns among the three axes.
Tensor interleaved_axes(Arguments& a, IntArrayRef sections) {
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

Results mrope(Arguments& a) {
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

Results kv_rmsnorm_rope_cache(Arguments& a) {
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
  define_operator(library, R"(
      npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half',
          Tensor? rotate=None) -> Tensor)",
                  rotary_mul, kRotaryDerivative);
  define_operator(library, R"(
      npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2,
          str rotary_mode='half') -> (Tensor, Tensor, Tensor))",
                  rotary_mul_backward);
  define_operator(library, R"(
      npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin,
          str layout='BSND', str rotary_mode='half') -> (Tensor, Tensor))",
                  apply_rotary_pos_emb, Writes{"query key", "query key"});
  define_operator(library, R"(
      npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor)",
                  interleave_rope);
  define_operator(library, R"(
      npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size,
          *, int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default')
          -> (Tensor, Tensor))",
                  mrope);
  define_operator(library, R"(
      npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index,
          Tensor k_cache, Tensor ckv_cache, *, Tensor? k_rope_scale=None,
          Tensor? c_kv_scale=None, Tensor? k_rope_offset=None, Tensor? c_kv_offset=None,
          Tensor? v=None, float epsilon=1e-5, str cache_mode='Norm', bool is_output_kv=False)
          -> (Tensor, Tensor, Tensor, Tensor))",
                  kv_rmsnorm_rope_cache, Writes{"k_cache ckv_cache", "k_cache ckv_cache * *"});
}

}  // namespace npu
