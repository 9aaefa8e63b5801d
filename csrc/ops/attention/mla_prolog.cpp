// The projections, norms and cache update that precede multi-head latent attention (MLA).
#include "abi/aclnn/attention.h"
#include "csrc/cann/loader.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/fractal.h"

namespace npu {
namespace {

Tensor fractal_weight(NamedArgument argument, NamedArgument dtype) {
  In weight = argument.check_rank(2, 2);
  const bool ready =
      argument.call().is_meta() || (is_whole_fractal(weight) && weight.is_contiguous());
  return reinterpreted(ready ? weight : to_fractal(weight), dtype.dtype(weight.scalar_type()));
}

// CANN releases before 8.5.0 may export the entry with different parameters.
bool has_released_prolog() {
  static const std::string version = cann::version();
  return !version.starts_with("8.") ||
         (version >= "8.5" && !version.starts_with("8.5.0.alpha001") &&
          !version.starts_with("8.5.0.alpha002"));
}

constexpr Schema kMlaPrologV3(R"(
    npu_mla_prolog_v3(Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk,
        Tensor weight_dkv_kr, Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, Tensor rope_sin,
        Tensor rope_cos, Tensor(a!) kv_cache, Tensor(b!) kr_cache, *, Tensor? cache_index=None,
        Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None,
        Tensor? dequant_scale_w_uq_qr=None, Tensor? dequant_scale_w_dkv_kr=None,
        Tensor? quant_scale_ckv=None, Tensor? quant_scale_ckr=None, Tensor? smooth_scales_cq=None,
        Tensor? actual_seq_len=None, Tensor? k_nope_clip_alpha=None, float rmsnorm_epsilon_cq=1e-05,
        float rmsnorm_epsilon_ckv=1e-05, str cache_mode="PA_BSND", bool query_norm_flag=False,
        int weight_quant_mode=0, int kv_cache_quant_mode=0, int query_quant_mode=0,
        int ckvkr_repo_mode=0, int quant_scale_repo_mode=0, int tile_size=128,
        float qc_qr_scale=1.0, float kc_scale=1.0, int? token_x_dtype=None,
        int? weight_dq_dtype=None, int? weight_uq_qr_dtype=None, int? weight_dkv_kr_dtype=None,
        int? kv_cache_dtype=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

Results mla_prolog(Arguments<kMlaPrologV3> a) {
  a.check(a.is_meta() || has_released_prolog(), "it needs CANN 8.5.0 or later");
  a.check_rank("token_x", 2, 3);
  a.check_rank("weight_uk", 3, 3);
  a.check_rank("rope_sin", 2, 3);
  const Tensor x = a.typed("token_x");
  const Tensor down = fractal_weight(a.arg("weight_dq"), a.arg("weight_dq_dtype"));
  const Tensor up = fractal_weight(a.arg("weight_uq_qr"), a.arg("weight_uq_qr_dtype"));
  In absorbed = a.tensor("weight_uk");
  const int64_t mode = a.integer("weight_quant_mode");
  const bool mx = mode == 3;
  const bool quantizes_query = mode >= 2 && a.integer("kv_cache_quant_mode") == 1;
  const bool returns_norm = a.flag("query_norm_flag");

  const auto by_head = [&](const SymInt& size, ScalarType dtype) {
    Shape shape = with_size(x, -1, absorbed.sym_size(0));
    shape.push_back(size);
    return a.result(shape, dtype);
  };
  const ScalarType query_dtype = quantizes_query ? x.scalar_type() : at::kBFloat16;
  const Tensor query = by_head(absorbed.sym_size(2), storage_dtype_of(query_dtype));
  const Tensor rope = by_head(a.tensor("rope_sin").sym_size(-1), at::kBFloat16);
  const Tensor query_scale =
      quantizes_query ? a.result({row_count(x), absorbed.sym_size(0), SymInt(1)}, at::kFloat)
                      : a.no_result();
  const ScalarType norm_dtype = storage_dtype_of(up.scalar_type());
  const Tensor norm = returns_norm ? a.result(with_size(x, -1, down.sym_size(1)), norm_dtype)
                                   : a.no_result(norm_dtype);
  const ScalarType scale_dtype = mx ? kE8M0 : at::kFloat;
  const bool scales_norm = returns_norm && mode > 0;
  const Tensor norm_scale =
      scales_norm ? a.result({row_count(x), mx ? down.sym_size(1) / 32 : SymInt(1)}, scale_dtype)
                  : a.no_result(scale_dtype);

  a.launch(aclnn::MlaPrologV3WeightNz, x, down, up, absorbed,
           fractal_weight(a.arg("weight_dkv_kr"), a.arg("weight_dkv_kr_dtype")),
           a.tensor("rmsnorm_gamma_cq"), a.tensor("rmsnorm_gamma_ckv"), a.tensor("rope_sin"),
           a.tensor("rope_cos"), a.typed("kv_cache"), a.tensor("kr_cache"), a.tensor("cache_index"),
           a.tensor("dequant_scale_x"), a.tensor("dequant_scale_w_dq"),
           a.tensor("dequant_scale_w_uq_qr"), a.tensor("dequant_scale_w_dkv_kr"),
           a.tensor("quant_scale_ckv"), a.tensor("quant_scale_ckr"), a.tensor("smooth_scales_cq"),
           a.tensor("actual_seq_len"), a.tensor("k_nope_clip_alpha"), a.real("rmsnorm_epsilon_cq"),
           a.real("rmsnorm_epsilon_ckv"), a.text("cache_mode"), mode,
           a.integer("kv_cache_quant_mode"), a.integer("query_quant_mode"),
           a.integer("ckvkr_repo_mode"), a.integer("quant_scale_repo_mode"), a.integer("tile_size"),
           a.real("qc_qr_scale"), a.real("kc_scale"), reinterpreted(query, query_dtype), rope,
           quantizes_query ? query_scale : Tensor(),
           returns_norm ? reinterpreted(norm, up.scalar_type()) : Tensor(),
           scales_norm ? norm_scale : Tensor());
  return {query, rope, query_scale, norm, norm_scale};
}

}  // namespace

NPU_OPERATORS { define_operator<kMlaPrologV3, mla_prolog>(library); }

}  // namespace npu
