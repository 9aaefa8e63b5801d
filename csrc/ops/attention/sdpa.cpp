// scaled_dot_product_attention, which uses CANN's flash attention where that supports the call.
//
// This replaces ATen's composite instead of implementing its "overrideable" hook. That hook gets a
// boolean mask already converted to an additive one, which CANN accepts only at full size.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/scaled_dot_product_attention_compositeimplicitautograd_dispatch.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>

#include "csrc/dispatch/plain_tensor.h"
#include "csrc/dispatch/registration.h"
#include "csrc/ops/attention/fusion_attention_schemas.h"

namespace npu {
namespace {

// CANN takes a causal mask of this size in place of any larger one.
constexpr int64_t kCompressedSize = 2048;
constexpr int64_t kUnlimitedWindow = 2147483647;

// Whether this is a fake tensor of a compiler's trace, whose sizes may be symbolic.
bool is_traced(In tensor) {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE) &&
         is_npu(tensor) && !tensor.is_nested() && !tensor._fw_grad(0).defined() &&
         !tensor.key_set().has_any(c10::functorch_transforms_ks);
}

// Only Python can tell a DTensor from other subclasses, which do not know the fused operator. The
// operator that asks it is defined once DTensor has been imported.
bool is_dtensor(In tensor) {
  if (!tensor.key_set().has(c10::DispatchKey::Python) || !is_npu(tensor)) return false;
  const auto op = c10::Dispatcher::singleton().findSchema({"npu_dtensor::is_dtensor", ""});
  return op && op->typed<bool(In)>().redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU), tensor);
}

// Whether the fused operator would be called through Python, where a refusal cannot be caught.
bool is_wrapped(In tensor) { return is_traced(tensor) || is_dtensor(tensor); }

// CANN's first phase and tiling accept any head size up to 768. The vendor's adapter keeps to these
// sizes, so only they are known to work on a card.
bool is_proven_head_size(In tensor) {
  const SymInt size = tensor.sym_size(3);
  return size <= 512 && (tensor.scalar_type() != at::kFloat || size % 4 == 0);
}

// All other calls, including those with invalid arguments, go to ATen's composite.
bool can_use_flash(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
                   bool grouped, bool traces_dropout) {
  const at::Context& context = at::globalContext();
  if (!context.userEnabledFlashSDP() && !context.userEnabledMemEfficientSDP()) return false;
  // With dropout, a call that is not captured returns its seed on the CPU, although the traced seed
  // is on the device. Only the portable backends of torch.compile allow for that.
  const auto is_supported = [&](In tensor) {
    return (is_plain(tensor) || (dropout == 0 && is_wrapped(tensor)) ||
            (traces_dropout && is_traced(tensor))) &&
           tensor.device() == query.device();
  };
  for (const Tensor* tensor : {&query, &key, &value}) {
    if (!is_supported(*tensor) || tensor->dtype() != query.dtype() || tensor->dim() != 4)
      return false;
    if (tensor->sym_numel() == 0 || tensor->sym_size(0) != query.sym_size(0)) return false;
  }
  const c10::SymIntArrayRef q = query.sym_sizes();
  const c10::SymIntArrayRef k = key.sym_sizes();
  const c10::SymIntArrayRef v = value.sym_sizes();
  const bool shapes_fit = (grouped ? q[1] % k[1] == 0 : q[1] == k[1]) && q[1] <= 256 &&
                          k[1] == v[1] && k[2] == v[2] && q[3] == k[3] && k[3] >= v[3] &&
                          is_proven_head_size(key) && is_proven_head_size(value);
  if (!shapes_fit || accumulation_type(query) != at::kFloat || !(dropout >= 0 && dropout < 1))
    return false;
  return !is_given(mask) ||
         (!causal && is_supported(*mask) && mask->scalar_type() == at::kBool && mask->dim() >= 2 &&
          at::is_expandable_to(mask->sym_sizes(), Shape{q[0], q[1], q[2], k[2]}));
}

// CANN's mask is true where a score is excluded. It may be broadcast over the heads, or over both
// the heads and the batch.
Tensor exclusion_mask(In kept, In query, In key) {
  const bool by_head = kept.dim() >= 3 && kept.sym_size(-3) > 1;
  const bool by_batch = by_head || (kept.dim() == 4 && kept.sym_size(0) > 1);
  const SymInt one = 1;
  return kept
      .expand_symint({by_batch ? query.sym_size(0) : one, by_head ? query.sym_size(1) : one,
                      query.sym_size(2), key.sym_size(2)})
      .logical_not();
}

// Context parallelism recognizes causal attention by the compressed mask's sparse_mode.
bool is_compressed(In query, In key) {
  if (is_dtensor(query)) return true;
  const auto scores = (query.sym_size(2) * key.sym_size(2)).maybe_as_int();
  return !scores || *scores >= kCompressedSize * kCompressedSize;
}

Tensor causal_mask(In query, In key) {
  const Shape sizes = is_compressed(query, key) ? Shape(2, kCompressedSize)
                                                : Shape{query.sym_size(2), key.sym_size(2)};
  return at::empty_symint(sizes, query.options().dtype(at::kBool)).fill_(true).triu_(1);
}

bool is_sequence_major(In tensor) {
  return tensor.sym_stride(1) == tensor.sym_size(3) && tensor.sym_size(1) > 1;
}

template <const Schema& kOperator>
Tensor flash(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
             std::optional<double> scale) {
  const Tensor excluded = causal           ? causal_mask(query, key)
                          : is_given(mask) ? exclusion_mask(*mask, query, key)
                                           : Tensor();
  // Models usually pass transposed views, which CANN would first have to copy.
  const bool swapped =
      is_sequence_major(query) && is_sequence_major(key) && is_sequence_major(value);
  const auto arranged = [&](In tensor) { return swapped ? tensor.transpose(1, 2) : tensor; };
  const Results results = call_operator<kOperator>(
      {{"query", arranged(query)},
       {"key", arranged(key)},
       {"value", arranged(value)},
       {"head_num", query.sym_size(1).guard_int(__FILE__, __LINE__)},
       {"input_layout", swapped ? "BSND" : "BNSD"},
       {"atten_mask", excluded},
       {"scale", scale ? *scale : 1 / std::sqrt(query.sym_size(3).guard_int(__FILE__, __LINE__))},
       {"keep_prob", 1 - dropout},
       {"next_tockens", causal ? 0 : kUnlimitedWindow},
       {"inner_precise", is_given(mask) ? 2 : 0},  // 2: a query that sees no key gives zeros
       {"sparse_mode", causal && is_compressed(query, key) ? 2 : 0}});
  return arranged(results[0].toTensor());
}

// CANN cannot refuse a traced call, so a small real call finds out whether it would.
bool has_flash(In query) {
  using Modes = c10::impl::TorchDispatchModeTLS;
  const auto restore =
      c10::make_scope_exit([modes = Modes::get_state()] { Modes::set_state(modes); });
  Modes::set_state({});
  const c10::impl::ForceDispatchKeyGuard untraced(c10::default_included_set,
                                                  c10::default_excluded_set);
  const Tensor x = empty({1, 1, 16, 16}, query.scalar_type(), query.device().index());
  try {
    return flash<kFusionAttention>(x, x, x, std::nullopt, 0, false, 1).defined();
  } catch (const Refusal&) {
    return false;
  }
}

template <bool kTracesDropout>
Tensor attention(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
                 std::optional<double> scale, bool grouped) {
  if (can_use_flash(query, key, value, mask, dropout, causal, grouped, kTracesDropout) &&
      (!is_wrapped(query) || has_flash(query))) {
    try {
      // Version 1 returns the number of scores as an integer, which would specialize a trace's
      // sizes.
      const auto run = is_traced(query) ? &flash<kFusionAttentionV3> : &flash<kFusionAttention>;
      return run(query, key, value, mask, dropout, causal, scale);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): not every chip has flash attention
    }
  }
  return at::compositeimplicitautograd::scaled_dot_product_attention(
      query, key, value, mask, dropout, causal, scale, grouped);
}

// The compiler has already cast the operands as autocast would.
Tensor compiled_attention(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
                          std::optional<double> scale, bool grouped) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  return attention<true>(query, key, value, mask, dropout, causal, scale, grouped);
}

}  // namespace

ATEN_KERNELS { library.impl("scaled_dot_product_attention", attention<false>); }

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("scaled_dot_product_attention", attention<false>);
}

TORCH_LIBRARY_FRAGMENT(npu_compiler, library) {
  library.def(
      "attention(Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout_p, "
      "bool is_causal, float? scale, bool enable_gqa) -> Tensor",
      compiled_attention);
}

}  // namespace npu
