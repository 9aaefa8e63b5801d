// npu_fusion_attention: CANN's flash attention for training.
#include "csrc/ops/custom/fusion_attention.h"

#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "csrc/cann/aclnn/attention.h"
#include "csrc/cann/aclnn/random.h"
#include "csrc/ops/custom/autograd.h"
#include "csrc/ops/launch.h"
#include "csrc/ops/seeds.h"

namespace npu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Integers = at::OptionalIntArrayRef;

bool is_packed(const AttentionOptions& options) { return options.layout == "TND"; }

IntArrayRef view_of(const AttentionOptions::Integers& values) {
  return values ? IntArrayRef(*values) : IntArrayRef();
}

AttentionOptions::Integers copy_of(Integers values) {
  return values ? std::optional(values->vec()) : std::nullopt;
}

// CANN checks the rest, and says what is wrong.
void check_layout(In query, In key, In value, const AttentionOptions& options) {
  const std::string& layout = options.layout;
  TORCH_CHECK(
      layout == "BSH" || layout == "SBH" || layout == "BSND" || layout == "BNSD" || layout == "TND",
      "npu_fusion_attention: input_layout is '", layout,
      "', but must be BSH, SBH, BSND, BNSD or TND");
  TORCH_CHECK(options.heads > 0, "npu_fusion_attention: head_num must be positive, not ",
              options.heads);
  for (const Tensor* tensor : {&query, &key, &value}) {
    TORCH_CHECK(tensor->dim() == std::ssize(layout) && tensor->numel() > 0,
                "npu_fusion_attention: a tensor of shape ", tensor->sizes(),
                " is empty or not laid out as ", layout);
  }
  const auto lengths = [](const AttentionOptions::Integers& ends) {
    return ends ? ends->size() : 0;
  };
  const bool has_lengths = lengths(options.query_ends) > 0 || lengths(options.key_ends) > 0;
  TORCH_CHECK(
      is_packed(options) == has_lengths && lengths(options.query_ends) == lengths(options.key_ends),
      "npu_fusion_attention: actual_seq_qlen and actual_seq_kvlen, of equal lengths, go with the "
      "layout TND "
      "and with no other");
}

int64_t size_along(In tensor, char letter, const AttentionOptions& options) {
  return tensor.size(static_cast<int64_t>(options.layout.find(letter)));
}

int64_t count_scores(In query, In key, const AttentionOptions& options) {
  if (!options.query_ends || !options.key_ends || !is_packed(options)) {
    return size_along(query, 'B', options) * options.heads * size_along(query, 'S', options) *
           size_along(key, 'S', options);
  }
  const auto length = [](IntArrayRef ends, size_t i) {
    return std::max<int64_t>(ends[i] - (i > 0 ? ends[i - 1] : 0), 0);
  };
  int64_t count = 0;
  for (size_t i = 0; i < options.query_ends->size(); ++i) {
    count += length(*options.query_ends, i) * length(*options.key_ends, i);
  }
  return count * options.heads;
}

bool drops(const AttentionOptions& options) {
  return options.keep_probability > 0 && options.keep_probability < 1;
}

Tensor draw_mask(auto& entry, In query, In key, const AttentionOptions& options,
                 const auto&... seed) {
  const std::array shape{count_scores(query, key, options)};
  Tensor mask = empty_on(query, {(shape[0] + 127) / 128 * 16}, at::kByte);
  launch(entry, shape, 1 - options.keep_probability, seed..., at::kFloat, mask);
  return mask;
}

// The gradient makes the mask again from the seed, since it takes a bit for every score.
Tensor dropout_mask(In query, In key, const AttentionOptions& options) {
  if (!drops(options) || options.kept_dropout_mask.defined()) return options.kept_dropout_mask;
  return draw_mask(aclnn::DropoutGenMaskV2, query, key, options, options.seed, options.offset);
}

// The output, and the maximum and the sum of each softmax.
variable_list attend(In query, In key, In value, const AttentionOptions& o) {
  at::DimVector sizes(query.sizes());
  sizes.back() = query.size(-1) * value.size(-1) / key.size(-1);
  const auto statistics_sizes = is_packed(o) ? at::DimVector{query.size(0), o.heads, 8}
                                             : at::DimVector{size_along(query, 'B', o), o.heads,
                                                             size_along(query, 'S', o), 8};
  const Tensor out = empty_on(query, sizes);
  const Tensor maxima = empty_on(query, statistics_sizes, at::kFloat);
  const Tensor sums = empty_as(maxima);
  const auto run = [&](auto& entry, auto... ends) {
    launch<Launch::kExactly>(entry, query, key, value, o.shift, dropout_mask(query, key, o),
                             std::nullopt, o.mask, view_of(o.prefix), ends..., o.scale,
                             o.keep_probability, o.tokens_before, o.tokens_after, o.heads,
                             std::string_view(o.layout), o.precision, o.sparse_mode, maxima, sums,
                             empty_on(query, {0}), out);
  };
  if (is_packed(o)) {
    run(aclnn::FlashAttentionVarLenScore, view_of(o.query_ends), view_of(o.key_ends));
  } else {
    run(aclnn::FlashAttentionScore);
  }
  return {out, maxima, sums};
}

// `forward` is what attend() gave.
variable_list attend_backward(In query, In key, In value, In grad, TensorList forward,
                              const AttentionOptions& o) {
  variable_list grads{empty_on(query, query.sizes()), empty_on(key, key.sizes()),
                      empty_on(value, value.sizes())};
  const auto run = [&](auto& entry, auto... ends) {
    launch<Launch::kExactly>(entry, query, key, value, grad, o.shift, dropout_mask(query, key, o),
                             std::nullopt, o.mask, forward[1], forward[2], empty_on(query, {0}),
                             forward[0], view_of(o.prefix), ends..., o.scale, o.keep_probability,
                             o.tokens_before, o.tokens_after, o.heads, std::string_view(o.layout),
                             o.precision, o.sparse_mode, grads[0], grads[1], grads[2],
                             empty_on(query, {0}));
  };
  if (is_packed(o)) {
    run(aclnn::FlashAttentionUnpaddingScoreGrad, view_of(o.query_ends), view_of(o.key_ends));
  } else {
    run(aclnn::FlashAttentionScoreGrad);
  }
  return grads;
}

struct SavedOptions : torch::CustomClassHolder {
  explicit SavedOptions(AttentionOptions options) : options(std::move(options)) {}
  AttentionOptions options;
};

struct Attention : torch::autograd::Function<Attention> {
  static variable_list forward(AutogradContext* context, In query, In key, In value,
                               AttentionOptions options) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    variable_list results = attend(query, key, value, options);
    context->save_for_backward({query, key, value, results[0], results[1], results[2],
                                std::exchange(options.shift, {}), std::exchange(options.mask, {}),
                                std::exchange(options.kept_dropout_mask, {})});
    context->saved_data["options"] =
        c10::IValue::make_capsule(c10::make_intrusive<SavedOptions>(std::move(options)));
    context->mark_non_differentiable({results[1], results[2]});
    context->set_materialize_grads(false);
    return results;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    if (!grads[0].defined()) return variable_list(4);
    const variable_list saved = context->get_saved_variables();
    auto options = static_cast<SavedOptions&>(*context->saved_data["options"].toCapsule()).options;
    options.shift = saved[6];
    options.mask = saved[7];
    options.kept_dropout_mask = saved[8];
    variable_list results = attend_backward(saved[0], saved[1], saved[2], grads[0],
                                            TensorList(saved).slice(3, 3), options);
    results = differentiable_only_once(std::move(results), "npu_fusion_attention");
    results.emplace_back();
    return results;
  }
};

// Fills in the seed of the dropout.
variable_list attend_with_autograd(In query, In key, In value, AttentionOptions& options) {
  check_layout(query, key, value, options);
  TORCH_CHECK(
      !options.shift.defined() || !options.shift.requires_grad() || !at::GradMode::is_enabled(),
      "npu_fusion_attention gives no gradient for pse. Pass pse.detach(), or use "
      "scaled_dot_product_attention.");
  if (options.keep_probability < 1 && options.seed == 0) {
    with_seed(aclnn::DropoutGenMaskV2, aclnn::DropoutGenMaskV2Tensor, std::nullopt,
              query.device().index(), [&](auto& entry, const auto&... seed) {
                if constexpr (sizeof...(seed) == 2) {
                  std::tie(options.seed, options.offset) = std::tuple(seed...);
                } else if (drops(options)) {
                  options.kept_dropout_mask = draw_mask(entry, query, key, options, seed...);
                }
              });
  }
  return Attention::apply(query, key, value, options);
}

void refuse_unsupported(MaybeIn padding_mask, std::string_view softmax_layout, MaybeIn sink,
                        MaybeIn given_mask) {
  const auto refuse = [](bool given, const char* name) {
    TORCH_CHECK_NOT_IMPLEMENTED(!given, "npu_fusion_attention does not support the argument ", name,
                                ". Leave it out.");
  };
  refuse(is_given(padding_mask), "padding_mask");
  refuse(!softmax_layout.empty(), "softmax_layout");
  refuse(is_given(sink), "sink");
  refuse(is_given(given_mask), "dropout_mask");
}

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

// The dropout mask is made in stream order, which satisfies either value of `parallel` and `sync`.
std::tuple<Tensor, Tensor, Tensor, Tensor, int64_t, int64_t, int64_t> forward_kernel(
    In query, In key, In value, int64_t heads, std::string_view layout, MaybeIn shift,
    MaybeIn padding_mask, MaybeIn mask, double scale, double keep, int64_t before, int64_t after,
    int64_t precision, Integers prefix, Integers query_ends, Integers key_ends, int64_t sparse_mode,
    bool /*parallel*/, bool /*sync*/, std::string_view softmax_layout, MaybeIn sink,
    MaybeIn given_mask, int64_t seed, int64_t offset) {
  refuse_unsupported(padding_mask, softmax_layout, sink, given_mask);
  AttentionOptions options{heads,
                           upper(layout),
                           shift.value_or(Tensor()),
                           mask.value_or(Tensor()),
                           scale,
                           keep,
                           before,
                           after,
                           precision,
                           copy_of(prefix),
                           copy_of(query_ends),
                           copy_of(key_ends),
                           sparse_mode,
                           seed,
                           offset};
  const variable_list results = attend_with_autograd(query, key, value, options);
  return {results[0],
          results[1],
          results[2],
          empty_on(query, {0}),
          options.seed,
          options.offset,
          count_scores(query, key, options)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> backward_kernel(
    In query, In key, In value, In grad, int64_t heads, std::string_view layout, MaybeIn shift,
    MaybeIn padding_mask, MaybeIn mask, MaybeIn maxima, MaybeIn sums, MaybeIn /*reserved*/,
    MaybeIn out, double scale, double keep, int64_t before, int64_t after, int64_t precision,
    int64_t seed, int64_t offset, int64_t /*scores*/, Integers prefix, Integers query_ends,
    Integers key_ends, int64_t sparse_mode, bool /*parallel*/, bool /*sync*/,
    std::string_view softmax_layout, MaybeIn sink) {
  refuse_unsupported(padding_mask, softmax_layout, sink, std::nullopt);
  TORCH_CHECK(
      keep == 1 || seed != 0 || !is_capturing(query.device().index()),
      "In a graph, npu_fusion_attention draws a dropout mask for each replay and returns no "
      "seed. Take its gradient with autograd, or pass it a seed.");
  TORCH_CHECK(maxima && sums && out,
              "npu_fusion_attention_grad needs softmax_max, softmax_sum and attention_in");
  const AttentionOptions options{heads,
                                 upper(layout),
                                 shift.value_or(Tensor()),
                                 mask.value_or(Tensor()),
                                 scale,
                                 keep,
                                 before,
                                 after,
                                 precision,
                                 copy_of(prefix),
                                 copy_of(query_ends),
                                 copy_of(key_ends),
                                 sparse_mode,
                                 seed,
                                 offset};
  check_layout(query, key, value, options);
  const variable_list grads =
      attend_backward(query, key, value, grad, {*out, *maxima, *sums}, options);
  return {grads[0], grads[1], grads[2], empty_on(query, {0}), empty_on(query, {0})};
}

}  // namespace

Tensor fusion_attention(In query, In key, In value, const AttentionOptions& options) {
  AttentionOptions seeded = options;
  return attend_with_autograd(query, key, value, seeded)[0];
}

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(
      "npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str "
      "input_layout, "
      "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1., "
      "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, "
      "int inner_precise=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
      "int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
      "bool sync=False, str softmax_layout=\"\", Tensor? sink=None, Tensor? dropout_mask=None, "
      "int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)");
  library.def(
      "npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, "
      "str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, "
      "Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, "
      "Tensor? attention_in=None, float scale_value=1., float keep_prob=1., "
      "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0, "
      "int offset=0, int numels=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
      "int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
      "bool sync=False, str softmax_layout=\"\", Tensor? sink=None) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  library.impl("npu_fusion_attention", c10::DispatchKey::PrivateUse1, forward_kernel);
  library.impl("npu_fusion_attention", c10::DispatchKey::AutogradPrivateUse1, forward_kernel);
  library.impl("npu_fusion_attention_grad", c10::DispatchKey::PrivateUse1, backward_kernel);
}

}  // namespace npu
