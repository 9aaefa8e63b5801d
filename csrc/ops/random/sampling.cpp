// Sampling the next token, and advancing a batch's decoding state by one step.
#include "abi/aclnn/random.h"

#include <cmath>

#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

constexpr Schema kTopKTopP(R"(
    npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor)");

Results top_k_top_p(Arguments<kTopKTopP> a) {
  a.check(a.given("p") || a.given("k"), "p or k must be given");
  const Tensor out = a.result_like(a.tensor("logits"));
  a.launch(aclnn::ApplyTopKTopP, a.tensor("logits"), a.tensor("p"), a.tensor("k"), out);
  return {out};
}

constexpr Schema kTopKTopPFilter(R"(
    _npu_top_k_top_p_filter(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None,
        float? eps=None, bool? is_need_logits=None, int? top_k_guess=None, Tensor? min_ps=None,
        int? ks_max=None, bool? input_is_logits=None, bool lists_survivors=False)
        -> (Tensor, Tensor, Tensor, Tensor))");

// The deterministic part of top-k and top-p sampling.
Results top_k_top_p_filter(Arguments<kTopKTopPFilter> a) {
  a.check_rank("logits", 2, 2);
  In logits = a.tensor("logits");
  const Tensor chosen = a.result({logits.sym_size(0)}, at::kLong);
  const Tensor filtered = a.result_like(logits, at::kFloat);
  const Tensor survivors = a.result_like(logits, at::kLong);
  const Tensor probabilities = a.result_like(filtered);
  // CANN takes one value for each row only as a vector.
  const auto as_vector = [](In values) {
    return values.defined() && values.dim() == 2 ? values.squeeze(1) : values;
  };
  a.launch(aclnn::TopKTopPSampleV2, logits, as_vector(a.tensor("top_k")),
           as_vector(a.tensor("top_p")), a.tensor("q"), as_vector(a.tensor("min_ps")),
           a.real("eps", 1e-8), a.flag("is_need_logits"), a.integer("top_k_guess", 32),
           a.integer("ks_max", 1024), a.flag("input_is_logits", true), a.flag("lists_survivors"),
           chosen, filtered, survivors, probabilities);
  // CANN does not write the outputs that were not asked for.
  if (!a.is_meta()) {
    if (!a.flag("is_need_logits")) filtered.zero_();
    if (a.flag("lists_survivors")) {
      chosen.zero_();
    } else {
      survivors.zero_();
      probabilities.zero_();
    }
  }
  return {chosen, filtered, survivors, probabilities};
}

constexpr Schema kTopKTopPSample(Randomness::kSeeded, R"(
    npu_top_k_top_p_sample(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None,
        float? eps=1e-8, bool? is_need_logits=False, int? top_k_guess=32, Tensor? min_ps=None,
        int? ks_max=1024, bool? input_is_logits=True, str? post_sample='qSample',
        Generator? generator=None) -> (Tensor, Tensor))");

Results top_k_top_p_sample(Arguments<kTopKTopPSample> a) {
  enum Method : uint8_t { kByQ, kMultinomial, kGreedy };
  const int64_t method = a.choice("post_sample", {"qSample", "multiNomial", "None"});
  const auto generator = a.generator();
  In q = a.tensor("q");
  a.check(method != kMultinomial || !q.defined(),
          "multiNomial takes its seed from generator, and not from q");
  const Results found = a.call<kTopKTopPFilter>(
      {{"q", method == kByQ ? q : Tensor()}, {"lists_survivors", method == kMultinomial}});
  if (method != kMultinomial) return {found[0], found[1]};
  const Tensor drawn = found[3].toTensor().multinomial(1, /*replacement=*/true, generator);
  return {found[2].toTensor().gather(1, drawn).squeeze(1), found[1]};
}

constexpr Schema kSimExponentialInPlace(Randomness::kSeeded, R"(
    npu_sim_exponential_(Tensor(a!) self, float lambd=1, *, Generator? generator=None)
        -> Tensor(a!))");

Results sim_exponential(Arguments<kSimExponentialInPlace> a) {
  In self = a.tensor("self");
  const double rate = a.real("lambd");
  const auto generator = a.generator();
  TORCH_CHECK(rate > 0, "npu_sim_exponential_ expects lambd > 0.0, but it is ", rate);
  if (a.is_meta()) return {};
  const DeviceIndex device = self.device().index();
  if (std::isinf(rate)) {
    self.zero_();
  } else if (is_capturing(device)) {
    self.exponential_(rate, generator);  // See Note [Random numbers in graphs].
  } else {
    const RandomState state = next_random_state(generator, device);
    a.launch(aclnn::SimThreadExponential, self, self.numel(), rate, state.seed, state.offset);
  }
  return {};
}

constexpr Schema kAdvanceStepFlashattn(R"(
    npu_advance_step_flashattn(Tensor(a!) input_tokens, Tensor sampled_token_ids,
        Tensor(b!) input_positions, Tensor(c!) seq_lens, Tensor(d!) slot_mapping,
        Tensor block_tables, int num_seqs, int num_queries, int block_size, *,
        Tensor? spec_token=None, Tensor? accepted_num=None) -> ())");

// Without speculation, CANN advances only as many sequences as the chip has vector cores, and
// resets only one in that many of the padding. This does the rest.
void finish_advance_step(Arguments<kAdvanceStepFlashattn> a) {
  In tokens = a.tensor("input_tokens");
  In positions = a.tensor("input_positions");
  In slots = a.tensor("slot_mapping");
  static const int64_t cores = device_properties(tokens.device().index()).vector_cores;
  const int64_t queries = a.integer("num_queries");
  if (a.integer("num_seqs") > queries + 1) {
    tokens.slice(0, queries).zero_();
    positions.slice(0, queries).zero_();
    slots.slice(0, queries).fill_(-1);
  }
  if (queries <= cores) return;
  const auto rest = [&](In tensor) { return tensor.slice(0, cores, queries); };
  const int64_t block_size = a.integer("block_size");
  In tables = a.tensor("block_tables");
  const Tensor lengths = rest(a.tensor("seq_lens"));
  const Tensor blocks = tables.take(lengths.floor_divide(block_size)) +
                        at::arange(cores, queries, lengths.options()) * tables[0].numel();
  rest(tokens).copy_(rest(a.tensor("sampled_token_ids")).squeeze(1));
  rest(slots).copy_(blocks * block_size + lengths % block_size);
  rest(positions).copy_(lengths);
  lengths.add_(1);
}

Results advance_step(Arguments<kAdvanceStepFlashattn> a) {
  const auto run = [&](auto& entry, const auto&... speculation) {
    a.launch(entry, a.tensor("input_tokens"), a.tensor("sampled_token_ids"),
             a.tensor("input_positions"), a.tensor("seq_lens"), a.tensor("slot_mapping"),
             a.tensor("block_tables"), speculation..., a.integer("num_seqs"),
             a.integer("num_queries"), a.integer("block_size"));
  };
  a.check(a.given("spec_token") == a.given("accepted_num"),
          "spec_token and accepted_num must be given together");
  if (a.given("spec_token")) {
    a.check(a.integer("num_queries") == a.integer("num_seqs"),
            "with speculation, num_queries must equal num_seqs");
    run(aclnn::AdvanceStepV2, a.tensor("spec_token"), a.tensor("accepted_num"));
  } else {
    run(aclnn::AdvanceStep);
    if (!a.is_meta()) finish_advance_step(a);
  }
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kTopKTopP, top_k_top_p>(library);
  define_operator<kTopKTopPFilter, top_k_top_p_filter>(library);
  define_composite<kTopKTopPSample, top_k_top_p_sample>(library);
  define_operator<kSimExponentialInPlace, sim_exponential>(library, {.writes = {"self"}});
  define_operator<kAdvanceStepFlashattn, advance_step>(library);
}

}  // namespace npu
