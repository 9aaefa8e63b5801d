// The layers of linear attention: the gated delta rule, and the short causal convolution before it.
#include "abi/aclnn/recurrent.h"

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/argument_checks.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

void require_given(std::initializer_list<NamedArgument> arguments) {
  for (const NamedArgument& argument : arguments)
    argument.check(argument.given(), " must be given");
}

constexpr Schema kRecurrentGatedDeltaRule(R"(
    npu_recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor(a!) state, *,
        Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None,
        Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None,
        Tensor? gk=None) -> Tensor)");

constexpr Schema kRecurrentGatedDeltaRuleFunctional(R"(
    npu_recurrent_gated_delta_rule_functional(Tensor query, Tensor key, Tensor value, Tensor state,
        *, Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None,
        Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None,
        Tensor? gk=None) -> (Tensor, Tensor))");

Tensor run_recurrent_rule(Arguments<kRecurrentGatedDeltaRule, kRecurrentGatedDeltaRuleFunctional> a,
                          Out state) {
  require_given(
      {a.arg("beta"), a.arg("scale"), a.arg("actual_seq_lengths"), a.arg("ssm_state_indices")});
  Tensor out = a.result_like(a.tensor("value"), at::kBFloat16);
  a.launch(aclnn::RecurrentGatedDeltaRule, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("beta"), state, a.tensor("actual_seq_lengths"), a.tensor("ssm_state_indices"),
           a.tensor("g"), a.tensor("gk"), a.tensor("num_accepted_tokens"),
           static_cast<float>(a.real("scale")), out);
  return out;
}

Results recurrent_rule(Arguments<kRecurrentGatedDeltaRule> a) {
  return {run_recurrent_rule(a, a.tensor("state"))};
}

Results recurrent_rule_functional(Arguments<kRecurrentGatedDeltaRuleFunctional> a) {
  const Tensor state = a.tensor("state").clone(at::MemoryFormat::Contiguous);
  return {run_recurrent_rule(a, state), state};
}

constexpr Schema kChunkGatedDeltaRule(R"(
    npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None,
        Tensor? initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None,
        Tensor? g=None) -> (Tensor, Tensor))");

Results chunked_rule(Arguments<kChunkGatedDeltaRule> a) {
  require_given({a.arg("beta"), a.arg("initial_state"), a.arg("actual_seq_lengths")});
  const Tensor out = a.result_like(a.tensor("value"), at::kBFloat16);
  const Tensor state = a.result_like(a.tensor("initial_state"));
  a.launch(aclnn::ChunkGatedDeltaRule, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("beta"), a.tensor("initial_state"), a.tensor("actual_seq_lengths"),
           a.tensor("g"), static_cast<float>(a.real("scale", 1)), out, state);
  return {out, state};
}

// Checks and returns the convolution's weight, of the shape [taps, channels].
In convolution_weight(NamedArgument weight, In input) {
  const SymInt taps = weight.check_rank(2, 2).sym_size(0);
  weight.check(taps > 0, " is empty");
  return expect(weight, dtype_of(input), {taps, input.sym_size(-1)});
}

constexpr Schema kMaskedCausalConv1d(R"(
    npu_masked_causal_conv1d(Tensor input, Tensor weight, *, Tensor? mask=None) -> Tensor)");

constexpr Schema kMaskedCausalConv1dBackward(R"(
    npu_masked_causal_conv1d_backward(Tensor grad_output, Tensor input, Tensor weight, *,
        Tensor? mask=None) -> (Tensor, Tensor))");

struct MaskedConvolution {
  explicit MaskedConvolution(Arguments<kMaskedCausalConv1d, kMaskedCausalConv1dBackward> a)
      : input(expect(a.arg("input"), kHalves)) {
    a.check_rank("input", 3, 3);
    weight = convolution_weight(a.arg("weight"), input);
    mask = expect(a.arg("mask"), kBoolean, {input.sym_size(1), input.sym_size(0)});
  }

  Tensor masked(In values) const {
    return mask.defined() ? values.masked_fill(mask.t().logical_not().unsqueeze(2), 0) : values;
  }

  // Calls work(tap, read, written) for each tap. `read` and `written` slice the input tokens and
  // the output tokens that the tap connects out of a tensor.
  void for_each_tap(const auto& work) const {
    for (int64_t delay = 0; delay < std::min(weight.size(0), input.size(0)); ++delay) {
      const int64_t count = input.size(0) - delay;
      work(
          weight.size(0) - 1 - delay, [&](In tokens) { return tokens.narrow(0, 0, count); },
          [&](In tokens) { return tokens.narrow(0, delay, count); });
    }
  }

  Tensor input, weight, mask;
};

Results masked_convolution(Arguments<kMaskedCausalConv1d> a) {
  const MaskedConvolution layer(a);
  const Tensor out = a.result_like(layer.input);
  if (a.is_meta()) return {out};
  const Tensor x = layer.input.to(at::kFloat);
  const Tensor weight = layer.weight.to(at::kFloat);
  const Tensor sum = at::zeros_like(x);
  layer.for_each_tap([&](int64_t tap, const auto& read, const auto& written) {
    written(sum).addcmul_(read(x), weight[tap]);
  });
  return {out.copy_(layer.masked(sum))};
}

Results masked_convolution_backward(Arguments<kMaskedCausalConv1dBackward> a) {
  const MaskedConvolution layer(a);
  In given = expect(a.arg("grad_output"), dtype_of(layer.input), layer.input.sym_sizes());
  const Tensor grad_input = a.result_like(layer.input);
  const Tensor grad_weight = a.result_like(layer.weight);
  if (a.is_meta()) return {grad_input, grad_weight};
  const Tensor grad = layer.masked(given).to(at::kFloat);
  const Tensor weight = layer.weight.to(at::kFloat);
  const Tensor sum = at::zeros_like(grad);
  grad_weight.zero_();
  layer.for_each_tap([&](int64_t tap, const auto& read, const auto& written) {
    read(sum).addcmul_(written(grad), weight[tap]);
    grad_weight[tap].copy_((written(grad) * read(layer.input)).sum(at::IntArrayRef{0, 1}));
  });
  return {grad_input.copy_(sum), grad_weight};
}

constexpr Derivative<kMaskedCausalConv1d> kMaskedConvolutionDerivative{
    .wrt = {"input", "weight"},
    .saved = {"input", "weight", "mask"},
    .compute = [](Backward<kMaskedCausalConv1d> b) {
      return b.call<kMaskedCausalConv1dBackward>({{"grad_output", b.grads[0]}});
    }};

// Sets cache[lines, slots] = pool[rows] where `wanted` is true. Dropping the other writes would
// need a synchronization to count them. So they repeat a wanted write instead, or, if there is
// none, store the value that is already there.
void store_where(In wanted, Out cache, In lines, In slots, In pool, In rows) {
  const Tensor chosen = wanted.flatten();
  const Tensor source =
      at::where(chosen, at::arange(chosen.numel(), rows.options()), chosen.to(at::kFloat).argmax());
  const auto redirected = [&](In index) {
    return (index * wanted).flatten().index_select(0, source);
  };
  // A negative line must fail instead of wrapping around.
  const c10::List<std::optional<Tensor>> indices(
      {redirected(lines.masked_fill(lines < 0, cache.size(0))), redirected(slots)});
  const Tensor fresh = pool.index_select(0, redirected(rows));
  cache.index_put_(indices, at::where(chosen.any(), fresh, at::index(cache, indices)));
}

constexpr Schema kFusedCausalConv1d(R"(
    npu_fused_causal_conv1d(Tensor x, Tensor weight, Tensor(a!) conv_states, *,
        Tensor? query_start_loc=None, Tensor? cache_indices=None, Tensor? initial_state_mode=None,
        Tensor? bias=None, Tensor? num_accepted_tokens=None, str? activation="None",
        int? pad_slot_id=-1, int? run_mode=0, int? residual_connection=0, int? max_query_len=-1,
        Tensor? num_computed_tokens=None, Tensor? block_idx_first_scheduled_token=None,
        Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None,
        int? block_size=128, str? conv_mode="default") -> Tensor)");

constexpr Schema kFusedCausalConv1dV2(R"(
    npu_fused_causal_conv1d_v2(Tensor(a!) x, Tensor weight, Tensor(b!) conv_states, *,
        Tensor? query_start_loc=None, Tensor? cache_indices=None, Tensor? initial_state_mode=None,
        Tensor? bias=None, Tensor? num_accepted_tokens=None, str? activation="None",
        int? pad_slot_id=-1, int? run_mode=0, int? residual_connection=0, int? max_query_len=-1,
        Tensor? num_computed_tokens=None, Tensor? block_idx_first_scheduled_token=None,
        Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None,
        int? block_size=128, str? conv_mode="default") -> ())");

using CausalConv1dArguments = Arguments<kFusedCausalConv1d, kFusedCausalConv1dV2>;

// A causal convolution of packed sequences, each of which continues from the tokens in one line of
// a state cache. Per-sequence values are int64 column vectors on the device.
class CachedConvolution {
 public:
  explicit CachedConvolution(CausalConv1dArguments a)
      : x_(expect(a.arg("x"), kHalves)),
        cache_(a.tensor("conv_states")),
        padding_(a.integer("pad_slot_id", -1)),
        block_(a.integer("block_size", 128)),
        residual_(a.integer("residual_connection")),
        zeroes_start_(a.choice("conv_mode", {"default", "pangu"}) == 1) {
    a.check_rank("x", 2, 3);
    a.check_rank("conv_states", 3, 3);
    a.check_rank("query_start_loc", 1, 1);
    a.check_rank("cache_indices", 1, 2);
    weight_ = convolution_weight(a.arg("weight"), x_);
    expect(a.arg("conv_states"), dtype_of(x_), with_size(cache_, 2, x_.sym_size(-1)));
    a.check(cache_.sym_size(1) >= weight_.sym_size(0) - 1,
            "conv_states holds fewer tokens than the weight looks back");
    a.check(residual_ == 0 || residual_ == 1, "residual_connection must be 0 or 1");
    if (x_.dim() == 2) require_given({a.arg("query_start_loc")});
    bounds_ = expect(a.arg("query_start_loc"), kInt32);
    const SymInt batch = bounds_.defined() ? bounds_.sym_size(0) - 1 : x_.sym_size(0);
    a.check(batch > 0 && x_.sym_numel() > 0 && cache_.sym_numel() > 0,
            "there must be a sequence, a token and a line of conv_states");
    lines_ = a.tensor("cache_indices");
    if (lines_.defined()) expect(a.arg("cache_indices"), kInt32, with_size(lines_, 0, batch));
    accepted_ = expect(a.arg("num_accepted_tokens"), kInt32, {batch});
    computed_ = expect(a.arg("num_computed_tokens"), kInt32, {batch});
    if (zeroes_start_) require_given({a.arg("num_computed_tokens")});
    if (lines_.defined() && lines_.dim() == 2) {
      require_given({a.arg("num_computed_tokens"), a.arg("initial_state_idx"),
                     a.arg("block_idx_first_scheduled_token"),
                     a.arg("block_idx_last_scheduled_token")});
      a.check(block_ >= 2, "block_size must be at least 2");
      initial_block_ = expect(a.arg("initial_state_idx"), kInt32, {batch});
      first_block_ = expect(a.arg("block_idx_first_scheduled_token"), kInt32, {batch});
      last_block_ = expect(a.arg("block_idx_last_scheduled_token"), kInt32, {batch});
    }
    // The first is a performance hint. The vendor documents the other two as having no effect.
    a.accept({"max_query_len", "run_mode", "initial_state_mode"});
    a.refuse_unread();
  }

  // Also updates the cache. For skipped sequences, `out` keeps its values.
  void run(Out out) {
    load();
    const Tensor tokens = long_range(x_.numel() / x_.size(-1));
    const Tensor sequence = at::searchsorted((start_ + length_).flatten(), tokens,
                                             /*out_int32=*/false, /*right=*/true)
                                .clamp_max(start_.size(0) - 1);
    const auto by_token = [&](In values) { return values.index_select(0, sequence); };
    const Tensor position = tokens.unsqueeze(1) - by_token(start_);
    const Tensor live = by_token(active_) & (position >= 0) & (position < by_token(length_));
    const auto past = [&](int64_t delay) {
      const Tensor rows = rows_at(sequence.unsqueeze(1), by_token(start_), position - delay) * live;
      return pool_.index_select(0, rows.flatten()).to(at::kFloat);
    };
    const Tensor present = past(0);
    const Tensor sum = present * weight_[lookback()];
    for (int64_t delay = 1; delay <= lookback(); ++delay) {
      sum.add_(past(delay) * weight_[lookback() - delay]);
    }
    if (zeroes_start_) sum.masked_fill_(position + by_token(column(computed_)) < lookback(), 0);
    if (residual_ != 0) sum.add_(present);
    save();
    out.copy_(at::where(live, sum.to(out.dtype()), out.flatten(0, -2)).view(out.sizes()));
  }

 private:
  static Tensor column(In values) { return values.to(at::kLong).unsqueeze(1); }
  Tensor long_range(int64_t end) const { return at::arange(end, x_.options().dtype(at::kLong)); }
  int64_t lookback() const { return weight_.size(0) - 1; }
  int64_t capacity() const { return cache_.size(1); }

  Tensor line_of(In block) const {
    if (block.defined()) return lines_.gather(1, column(block)).to(at::kLong);
    return column(lines_.defined() ? lines_ : long_range(start_.size(0)));
  }

  // Maps positions within a sequence to rows of the pool. Cached tokens have negative positions.
  Tensor rows_at(In sequence, In start, In position) const {
    return position + at::where(position < 0, (sequence + 1) * capacity(),
                                start + start_.size(0) * capacity());
  }

  void load() {
    const Tensor bounds =
        column(bounds_.defined() ? bounds_ : long_range(x_.size(0) + 1) * x_.size(1));
    start_ = bounds.slice(0, 0, -1);
    length_ = bounds.slice(0, 1) - start_;
    const Tensor line = line_of(initial_block_);
    active_ = line != padding_;
    // The cached tokens after the last accepted one are dropped.
    const bool speculates = accepted_.defined() && capacity() > lookback();
    known_ = speculates ? column(accepted_) + (lookback() - 1) : at::full_like(line, capacity());
    const Tensor is_new = computed_.defined() ? column(computed_) == 0 : active_.logical_not();
    known_.masked_fill_(is_new, lookback());
    // An invalid call leaves the cache unchanged.
    Tensor valid =
        is_between(line, 0, cache_.size(0) - 1) & is_between(known_, lookback() - 1, capacity());
    if (computed_.defined()) valid &= column(computed_) >= 0;
    valid = (valid | ~active_).all() & (length_ >= 0).all() &
            is_between(bounds, 0, x_.numel() / x_.size(-1)).all();
    assert_all(valid,
               "npu_fused_causal_conv1d: query_start_loc must rise within the tokens of x, "
               "cache_indices and num_accepted_tokens must fit conv_states, and "
               "num_computed_tokens must not be negative");
    active_ = active_ & valid;
    const Tensor slots = (known_ - capacity() + long_range(capacity())).clamp_min(0);
    const c10::List<std::optional<Tensor>> indices({line * active_, slots * active_});
    const Tensor cached = at::index(cache_, indices).masked_fill(is_new.unsqueeze(2), 0);
    pool_ = at::cat({cached.flatten(0, 1), x_.flatten(0, -2)});
  }

  void save() const {
    const Tensor sequence = column(long_range(start_.size(0)));
    const Tensor slots = long_range(capacity());
    const Tensor last = length_ - capacity() + slots;
    store_where(active_ & (last >= -known_), cache_, line_of(last_block_), slots, pool_,
                rows_at(sequence, start_, last));
    if (!last_block_.defined()) return;

    // With prefix caching, each completed block also stores its last tokens.
    const Tensor back = long_range(x_.numel() / x_.size(-1) / block_ + 1);
    const Tensor block = column(last_block_) - 1 - back;
    const Tensor lines = lines_.gather(1, block.clamp_min(0)).to(at::kLong);
    const Tensor end = length_ - ((length_ + column(computed_) - 1) % block_ + 1) - back * block_;
    for (int64_t delay = 1; delay <= lookback(); ++delay) {
      store_where(active_ & (block >= column(first_block_)), cache_, lines,
                  at::full_like(lines, capacity() - delay), pool_,
                  rows_at(sequence, start_, end - delay));
    }
  }

  Tensor x_, cache_, weight_;
  int64_t padding_, block_, residual_;
  bool zeroes_start_;
  Tensor bounds_, lines_, accepted_, computed_, initial_block_, first_block_, last_block_;
  Tensor start_, length_, active_, known_;
  Tensor pool_;  // each sequence's cached tokens, and then x
};

Results cached_convolution(Arguments<kFusedCausalConv1d> a) {
  CachedConvolution layer(a);
  const Tensor out = a.result_like(a.tensor("x"));
  if (!a.is_meta()) layer.run(out.zero_());
  return {out};
}

Results cached_convolution_in_place(Arguments<kFusedCausalConv1dV2> a) {
  CachedConvolution layer(a);
  if (!a.is_meta()) layer.run(a.tensor("x"));
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kRecurrentGatedDeltaRule, recurrent_rule>(library);
  define_operator<kRecurrentGatedDeltaRuleFunctional, recurrent_rule_functional>(library);
  define_operator<kChunkGatedDeltaRule, chunked_rule>(library);
  define_operator<kMaskedCausalConv1d, masked_convolution>(library, kMaskedConvolutionDerivative);
  define_operator<kMaskedCausalConv1dBackward, masked_convolution_backward>(library);
  define_operator<kFusedCausalConv1d, cached_convolution>(library);
  define_operator<kFusedCausalConv1dV2, cached_convolution_in_place>(library);
}

}  // namespace npu
