// The layers of linear attention: the gated delta rule, and the short causal convolution before it.
#include "abi/aclnn/recurrent.h"

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/argument_checks.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

void require(Arguments& a, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) a.check(a.given(name), name, " must be given");
}

Tensor advance(Arguments& a, Out state) {
  require(a, {"beta", "scale", "actual_seq_lengths", "ssm_state_indices"});
  Tensor out = a.result_like(a.tensor("value"), at::kBFloat16);
  a.launch(aclnn::RecurrentGatedDeltaRule, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("beta"), state, a.tensor("actual_seq_lengths"), a.tensor("ssm_state_indices"),
           a.tensor("g"), a.tensor("gk"), a.tensor("num_accepted_tokens"),
           static_cast<float>(a.real("scale")), out);
  return out;
}

Results recurrent_rule(Arguments& a) { return {advance(a, a.tensor("state"))}; }

Results recurrent_rule_functional(Arguments& a) {
  const Tensor state = a.tensor("state").clone(at::MemoryFormat::Contiguous);
  return {advance(a, state), state};
}

Results chunked_rule(Arguments& a) {
  require(a, {"beta", "initial_state", "actual_seq_lengths"});
  const Tensor out = a.result_like(a.tensor("value"), at::kBFloat16);
  const Tensor state = a.result_like(a.tensor("initial_state"));
  a.launch(aclnn::ChunkGatedDeltaRule, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("beta"), a.tensor("initial_state"), a.tensor("actual_seq_lengths"),
           a.tensor("g"), static_cast<float>(a.real("scale", 1)), out, state);
  return {out, state};
}

// [taps, channels]
In filter_for(Arguments& a, In input) {
  a.check_rank("weight", 2, 2);
  a.check(a.tensor("weight").sym_size(0) > 0, "weight is empty");
  return expect(a, "weight", dtype_of(input), {a.tensor("weight").sym_size(0), input.sym_size(-1)});
}

struct MaskedConvolution {
  explicit MaskedConvolution(Arguments& a) : input(expect(a, "input", kHalves)) {
    a.check_rank("input", 3, 3);
    weight = filter_for(a, input);
    mask = expect(a, "mask", kBoolean, {input.sym_size(1), input.sym_size(0)});
  }

  Tensor masked(In values) const {
    return mask.defined() ? values.masked_fill(mask.t().logical_not().unsqueeze(2), 0) : values;
  }

  // Calls work(tap, read, written), where each of the last two selects tokens from a tensor.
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

Results masked_convolution(Arguments& a) {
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

Results masked_convolution_backward(Arguments& a) {
  const MaskedConvolution layer(a);
  In given = expect(a, "grad_output", dtype_of(layer.input), layer.input.sym_sizes());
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

constexpr Derivative kMaskedConvolutionDerivative{
    .by = "input weight", .keeps = "input weight mask", .compute = [](Backward& b) {
      return b.call("npu_masked_causal_conv1d_backward", {{"grad_output", b.grads[0]}});
    }};

// cache[lines, slots] = pool[rows] where `wanted`. To leave the others out, the host would have to
// count them, so they repeat a wanted write instead, or store what is there already.
void store_where(In wanted, Out cache, In lines, In slots, In pool, In rows) {
  const Tensor chosen = wanted.flatten();
  const Tensor source =
      at::where(chosen, at::arange(chosen.numel(), rows.options()), chosen.to(at::kFloat).argmax());
  const auto redirected = [&](In index) {
    return (index * wanted).flatten().index_select(0, source);
  };
  // A negative line is an error, and not one from the end.
  const c10::List<std::optional<Tensor>> places(
      {redirected(lines.masked_fill(lines < 0, cache.size(0))), redirected(slots)});
  const Tensor fresh = pool.index_select(0, redirected(rows));
  cache.index_put_(places, at::where(chosen.any(), fresh, at::index(cache, places)));
}

// A convolution of packed sequences, each of which continues from tokens in a line of a cache.
// What differs between sequences is a column of int64 on the device.
class CachedConvolution {
 public:
  explicit CachedConvolution(Arguments& a)
      : x_(expect(a, "x", kHalves)),
        cache_(a.tensor("conv_states")),
        padding_(a.integer("pad_slot_id", -1)),
        block_(a.integer("block_size", 128)),
        residual_(a.integer("residual_connection")),
        silences_start_(a.choice("conv_mode", {"default", "pangu"}) == 1) {
    a.check_rank("x", 2, 3);
    a.check_rank("conv_states", 3, 3);
    a.check_rank("query_start_loc", 1, 1);
    a.check_rank("cache_indices", 1, 2);
    weight_ = filter_for(a, x_);
    expect(a, "conv_states", dtype_of(x_), with_size(cache_, 2, x_.sym_size(-1)));
    a.check(cache_.sym_size(1) >= weight_.sym_size(0) - 1,
            "conv_states holds fewer tokens than the weight looks back");
    a.check(residual_ == 0 || residual_ == 1, "residual_connection must be 0 or 1");
    if (x_.dim() == 2) require(a, {"query_start_loc"});
    bounds_ = expect(a, "query_start_loc", kInt32);
    const SymInt batch = bounds_.defined() ? bounds_.sym_size(0) - 1 : x_.sym_size(0);
    a.check(batch > 0 && x_.sym_numel() > 0 && cache_.sym_numel() > 0,
            "there must be a sequence, a token and a line of conv_states");
    lines_ = a.tensor("cache_indices");
    if (lines_.defined()) expect(a, "cache_indices", kInt32, with_size(lines_, 0, batch));
    accepted_ = expect(a, "num_accepted_tokens", kInt32, {batch});
    computed_ = expect(a, "num_computed_tokens", kInt32, {batch});
    if (silences_start_) require(a, {"num_computed_tokens"});
    if (lines_.defined() && lines_.dim() == 2) {
      require(a, {"num_computed_tokens", "initial_state_idx", "block_idx_first_scheduled_token",
                  "block_idx_last_scheduled_token"});
      a.check(block_ >= 2, "block_size must be at least 2");
      initial_block_ = expect(a, "initial_state_idx", kInt32, {batch});
      first_block_ = expect(a, "block_idx_first_scheduled_token", kInt32, {batch});
      last_block_ = expect(a, "block_idx_last_scheduled_token", kInt32, {batch});
    }
    // A hint for speed, and two that the vendor documents as without effect.
    a.accept({"max_query_len", "run_mode", "initial_state_mode"});
    a.refuse_unread();
  }

  // Updates the cache. The tokens of skipped sequences keep what `out` holds.
  void run(Out out) {
    load();
    const Tensor tokens = count_to(x_.numel() / x_.size(-1));
    const Tensor sequence = at::searchsorted((start_ + length_).flatten(), tokens,
                                             /*out_int32=*/false, /*right=*/true)
                                .clamp_max(start_.size(0) - 1);
    const auto by_token = [&](In values) { return values.index_select(0, sequence); };
    const Tensor place = tokens.unsqueeze(1) - by_token(start_);
    const Tensor live = by_token(active_) & (place >= 0) & (place < by_token(length_));
    const auto past = [&](int64_t delay) {
      const Tensor rows = rows_at(sequence.unsqueeze(1), by_token(start_), place - delay) * live;
      return pool_.index_select(0, rows.flatten()).to(at::kFloat);
    };
    const Tensor present = past(0);
    const Tensor sum = present * weight_[reach()];
    for (int64_t delay = 1; delay <= reach(); ++delay) {
      sum.add_(past(delay) * weight_[reach() - delay]);
    }
    if (silences_start_) sum.masked_fill_(place + by_token(column(computed_)) < reach(), 0);
    if (residual_ != 0) sum.add_(present);
    save();
    out.copy_(at::where(live, sum.to(out.dtype()), out.flatten(0, -2)).view(out.sizes()));
  }

 private:
  static Tensor column(In values) { return values.to(at::kLong).unsqueeze(1); }
  Tensor count_to(int64_t end) const { return at::arange(end, x_.options().dtype(at::kLong)); }
  int64_t reach() const { return weight_.size(0) - 1; }
  int64_t capacity() const { return cache_.size(1); }

  Tensor line_of(In block) const {
    if (block.defined()) return lines_.gather(1, column(block)).to(at::kLong);
    return column(lines_.defined() ? lines_ : count_to(start_.size(0)));
  }

  // Where in the pool a sequence's tokens are. The cached ones have negative places.
  Tensor rows_at(In sequence, In start, In place) const {
    return place +
           at::where(place < 0, (sequence + 1) * capacity(), start + start_.size(0) * capacity());
  }

  void load() {
    const Tensor bounds =
        column(bounds_.defined() ? bounds_ : count_to(x_.size(0) + 1) * x_.size(1));
    start_ = bounds.slice(0, 0, -1);
    length_ = bounds.slice(0, 1) - start_;
    const Tensor line = line_of(initial_block_);
    active_ = line != padding_;
    // The cached tokens after the last accepted one are dropped.
    const bool speculates = accepted_.defined() && capacity() > reach();
    known_ = speculates ? column(accepted_) + (reach() - 1) : at::full_like(line, capacity());
    const Tensor is_new = computed_.defined() ? column(computed_) == 0 : active_.logical_not();
    known_.masked_fill_(is_new, reach());
    // After a bad call the cache is as it was.
    Tensor sound =
        is_between(line, 0, cache_.size(0) - 1) & is_between(known_, reach() - 1, capacity());
    if (computed_.defined()) sound &= column(computed_) >= 0;
    sound = (sound | ~active_).all() & (length_ >= 0).all() &
            is_between(bounds, 0, x_.numel() / x_.size(-1)).all();
    assert_all(sound,
               "npu_fused_causal_conv1d: query_start_loc must rise within the tokens of x, "
               "cache_indices and num_accepted_tokens must fit conv_states, and "
               "num_computed_tokens must not be negative");
    active_ = active_ & sound;
    const Tensor slots = (known_ - capacity() + count_to(capacity())).clamp_min(0);
    const c10::List<std::optional<Tensor>> places({line * active_, slots * active_});
    const Tensor cached = at::index(cache_, places).masked_fill(is_new.unsqueeze(2), 0);
    pool_ = at::cat({cached.flatten(0, 1), x_.flatten(0, -2)});
  }

  void save() const {
    const Tensor sequence = column(count_to(start_.size(0)));
    const Tensor slots = count_to(capacity());
    const Tensor last = length_ - capacity() + slots;
    store_where(active_ & (last >= -known_), cache_, line_of(last_block_), slots, pool_,
                rows_at(sequence, start_, last));
    if (!last_block_.defined()) return;

    // With prefix caching, each block that was completed keeps its last tokens too.
    const Tensor back = count_to(x_.numel() / x_.size(-1) / block_ + 1);
    const Tensor block = column(last_block_) - 1 - back;
    const Tensor lines = lines_.gather(1, block.clamp_min(0)).to(at::kLong);
    const Tensor end = length_ - ((length_ + column(computed_) - 1) % block_ + 1) - back * block_;
    for (int64_t delay = 1; delay <= reach(); ++delay) {
      store_where(active_ & (block >= column(first_block_)), cache_, lines,
                  at::full_like(lines, capacity() - delay), pool_,
                  rows_at(sequence, start_, end - delay));
    }
  }

  Tensor x_, cache_, weight_;
  int64_t padding_, block_, residual_;
  bool silences_start_;
  Tensor bounds_, lines_, accepted_, computed_, initial_block_, first_block_, last_block_;
  Tensor start_, length_, active_, known_;
  Tensor pool_;  // each sequence's cached tokens, and then x
};

Results cached_convolution(Arguments& a) {
  CachedConvolution layer(a);
  const Tensor out = a.result_like(a.tensor("x"));
  if (!a.is_meta()) layer.run(out.zero_());
  return {out};
}

Results cached_convolution_in_place(Arguments& a) {
  CachedConvolution layer(a);
  if (!a.is_meta()) layer.run(a.tensor("x"));
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor(a!) state,
          *, Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None,
          Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None,
          Tensor? gk=None) -> Tensor)",
                  recurrent_rule);
  define_operator(library, R"(
      npu_recurrent_gated_delta_rule_functional(Tensor query, Tensor key, Tensor value,
          Tensor state, *, Tensor? beta=None, float? scale=None,
          Tensor? actual_seq_lengths=None, Tensor? ssm_state_indices=None,
          Tensor? num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None) -> (Tensor, Tensor))",
                  recurrent_rule_functional);
  define_operator(library, R"(
      npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None,
          Tensor? initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None,
          Tensor? g=None) -> (Tensor, Tensor))",
                  chunked_rule);
  define_operator(library, R"(
      npu_masked_causal_conv1d(Tensor input, Tensor weight, *, Tensor? mask=None) -> Tensor)",
                  masked_convolution, kMaskedConvolutionDerivative);
  define_operator(library, R"(
      npu_masked_causal_conv1d_backward(Tensor grad_output, Tensor input, Tensor weight, *,
          Tensor? mask=None) -> (Tensor, Tensor))",
                  masked_convolution_backward);
  define_operator(library, R"(
      npu_fused_causal_conv1d(Tensor x, Tensor weight, Tensor(a!) conv_states, *,
          Tensor? query_start_loc=None, Tensor? cache_indices=None,
          Tensor? initial_state_mode=None, Tensor? bias=None, Tensor? num_accepted_tokens=None,
          str? activation="None", int? pad_slot_id=-1, int? run_mode=0,
          int? residual_connection=0, int? max_query_len=-1, Tensor? num_computed_tokens=None,
          Tensor? block_idx_first_scheduled_token=None,
          Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None,
          int? block_size=128, str? conv_mode="default") -> Tensor)",
                  cached_convolution);
  define_operator(library, R"(
      npu_fused_causal_conv1d_v2(Tensor(a!) x, Tensor weight, Tensor(b!) conv_states, *,
          Tensor? query_start_loc=None, Tensor? cache_indices=None,
          Tensor? initial_state_mode=None, Tensor? bias=None, Tensor? num_accepted_tokens=None,
          str? activation="None", int? pad_slot_id=-1, int? run_mode=0,
          int? residual_connection=0, int? max_query_len=-1, Tensor? num_computed_tokens=None,
          Tensor? block_idx_first_scheduled_token=None,
          Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None,
          int? block_size=128, str? conv_mode="default") -> ())",
                  cached_convolution_in_place);
}

}  // namespace npu
