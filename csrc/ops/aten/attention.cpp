// scaled_dot_product_attention, by flash attention where CANN's takes the call.
//
// This replaces ATen's composite instead of answering its "overrideable" hook, because that hook
// gets a boolean mask already turned into an additive one, which CANN takes only at full size.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/scaled_dot_product_attention_compositeimplicitautograd_dispatch.h>

#include "csrc/ops/custom/named_arguments.h"
#include "csrc/ops/plain_tensor.h"
#include "csrc/ops/registration.h"

namespace npu {
namespace {

constexpr int64_t kCompressedSize = 2048;  // of the causal mask that stands for any larger one
constexpr int64_t kAllTokens = 2147483647;

// Anything else, bad arguments too, is left to the composite.
bool suits_flash(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
                 bool grouped) {
  const at::Context& context = at::globalContext();
  if (!context.userEnabledFlashSDP() && !context.userEnabledMemEfficientSDP()) return false;
  for (const Tensor* tensor : {&query, &key, &value}) {
    if (!is_plain(*tensor)) return false;
    if (tensor->dim() != 4 || tensor->numel() == 0 || tensor->size(0) != query.size(0))
      return false;
    if (tensor->device() != query.device() || tensor->dtype() != query.dtype()) return false;
  }
  const int64_t heads = query.size(1);
  const bool shapes_fit = (grouped ? heads % key.size(1) == 0 : heads == key.size(1)) &&
                          heads <= 256 && key.size(1) == value.size(1) &&
                          key.size(2) == value.size(2) && query.size(3) == key.size(3) &&
                          key.size(3) >= value.size(3) && key.size(3) <= 768;
  if (!shapes_fit || accumulation_type(query) != at::kFloat || !(dropout >= 0 && dropout < 1))
    return false;
  return !is_given(mask) ||
         (!causal && is_plain(*mask) && mask->scalar_type() == at::kBool &&
          mask->device() == query.device() && mask->dim() >= 2 &&
          at::is_expandable_to(mask->sizes(), {query.size(0), heads, query.size(2), key.size(2)}));
}

// CANN's mask says what to leave out, and may be broadcast over the heads, or over them and the
// batch.
Tensor exclusions(In kept, In query, In key) {
  const bool by_head = kept.dim() >= 3 && kept.size(-3) > 1;
  const bool by_batch = by_head || (kept.dim() == 4 && kept.size(0) > 1);
  return kept
      .expand(
          {by_batch ? query.size(0) : 1, by_head ? query.size(1) : 1, query.size(2), key.size(2)})
      .logical_not();
}

bool is_compressed(In query, In key) {
  return query.size(2) * key.size(2) >= kCompressedSize * kCompressedSize;
}

Tensor later_keys(In query, In key) {
  const bool compressed = is_compressed(query, key);
  const std::array sizes{compressed ? kCompressedSize : query.size(2),
                         compressed ? kCompressedSize : key.size(2)};
  return empty_on(query, sizes, at::kBool).fill_(true).triu_(1);
}

bool is_sequence_major(In tensor) {
  return tensor.stride(1) == tensor.size(3) && tensor.size(1) > 1;
}

Tensor flash(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
             std::optional<double> scale) {
  const Tensor excluded = causal           ? later_keys(query, key)
                          : is_given(mask) ? exclusions(*mask, query, key)
                                           : Tensor();
  // Models usually pass transposed views, which CANN would first have to copy.
  const bool swapped =
      is_sequence_major(query) && is_sequence_major(key) && is_sequence_major(value);
  const auto arranged = [&](In tensor) { return swapped ? tensor.transpose(1, 2) : tensor; };
  static const c10::FunctionSchema kNoArguments("aten::scaled_dot_product_attention", "", {}, {});
  const Results results =
      Arguments(kNoArguments, {})
          .call("npu_fusion_attention",
                {{"query", arranged(query)},
                 {"key", arranged(key)},
                 {"value", arranged(value)},
                 {"head_num", query.size(1)},
                 {"input_layout", swapped ? "BSND" : "BNSD"},
                 {"atten_mask", excluded},
                 {"scale", scale.value_or(1 / std::sqrt(query.size(3)))},
                 {"keep_prob", 1 - dropout},
                 {"next_tockens", causal ? 0 : kAllTokens},
                 {"inner_precise",
                  is_given(mask) ? 2 : 0},  // 2: a query that sees no key gives zeros
                 {"sparse_mode", causal && is_compressed(query, key) ? 2 : 0}});
  return arranged(results[0].toTensor());
}

Tensor attention(In query, In key, In value, MaybeIn mask, double dropout, bool causal,
                 std::optional<double> scale, bool grouped) {
  if (suits_flash(query, key, value, mask, dropout, causal, grouped)) {
    try {
      return flash(query, key, value, mask, dropout, causal, scale);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): not every chip has flash attention
    }
  }
  return at::compositeimplicitautograd::scaled_dot_product_attention(
      query, key, value, mask, dropout, causal, scale, grouped);
}

}  // namespace

ATEN_KERNELS { library.impl("scaled_dot_product_attention", attention); }

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("scaled_dot_product_attention", attention);
}

}  // namespace npu
