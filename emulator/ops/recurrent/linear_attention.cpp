// The gated delta rule of linear attention, a token at a time.
#include "abi/aclnn/recurrent.h"

#include "emulator/numerics/operands.h"
#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vectorized.h"
#include "generated/recurrent.h"

namespace emu {
namespace {

// Decays a row of the state, and applies the delta rule, which moves row . key towards the value.
// Returns the new row . query.
VECTORIZED float update_row(float* row, const float* decay, const float* key, const float* query,
                            float value, float beta, int64_t width) {
  float predicted = 0;
#pragma omp simd reduction(+ : predicted)
  for (int64_t i = 0; i < width; ++i) {
    row[i] *= decay[i];
    predicted += row[i] * key[i];
  }
  const float delta = (value - predicted) * beta;
  float output = 0;
#pragma omp simd reduction(+ : output)
  for (int64_t i = 0; i < width; ++i) {
    row[i] += delta * key[i];
    output += row[i] * query[i];
  }
  return output;
}

// Returns the first token of each sequence, followed by the total number of tokens.
std::vector<int64_t> sequence_starts(Operands& o, int64_t longest) {
  std::vector<int64_t> starts{0};
  for (const int64_t length : o.integers("actualSeqLengths")) {
    TORCH_CHECK(length >= 1 && length <= longest, "actualSeqLengths holds ", length,
                ", but a sequence must have 1 to ", longest, " tokens");
    starts.push_back(starts.back() + length);
  }
  const int64_t tokens = o.tensor("query").size(0);
  TORCH_CHECK(starts.back() == tokens, "actualSeqLengths adds up to ", starts.back(),
              ", but there are ", tokens, " tokens");
  return starts;
}

// Advances each sequence's float32 state through its tokens. If `history` is defined, it receives
// the state after each token.
void advance(Operands& o, IntArrayRef starts, In states, In history) {
  const int64_t heads = states.size(1);
  const int64_t height = states.size(2);
  const int64_t width = states.size(3);
  const Tensor query = (o.floats("query") * o.real("scaleValue")).contiguous();
  const Tensor key = o.floats("key").contiguous();
  const Tensor value = o.floats("value").contiguous();
  const Tensor beta = o.floats("beta").contiguous();
  const Tensor decay = at::zeros({value.size(0), heads, width}, at::kFloat);
  if (const Tensor g = o.tensor("g"); g.defined()) decay.add_(g.unsqueeze(-1));
  if (const Tensor gk = o.tensor("gk"); gk.defined()) decay.add_(gk);
  decay.exp_();
  const Tensor out = at::empty_like(value);
  const int64_t group = heads / key.size(1);
  const auto in = [](In tensor) { return tensor.const_data_ptr<float>(); };

  parallel_for(states.size(0) * heads, 1, [&](int64_t first, int64_t last) {
    for (int64_t job = first; job < last; ++job) {
      float* state = states.data_ptr<float>() + job * height * width;
      for (int64_t token = starts[job / heads]; token < starts[job / heads + 1]; ++token) {
        const int64_t head = token * heads + job % heads;
        const float* decays = in(decay) + head * width;
        const float* keys = in(key) + head / group * width;
        const float* queries = in(query) + head / group * width;
        const float* values = in(value) + head * height;
        const float strength = in(beta)[head];
        float* outputs = out.data_ptr<float>() + head * height;
        for (int64_t row = 0; row < height; ++row) {
          outputs[row] =
              update_row(state + row * width, decays, keys, queries, values[row], strength, width);
        }
        if (!history.defined()) continue;
        std::copy_n(state, height * width, history.data_ptr<float>() + head * height * width);
      }
    }
  });
  o.store("out", out);
}

void recurrent_rule(Operands& o) {
  const std::vector<int64_t> starts = sequence_starts(o, /*longest=*/8);
  const std::vector<int64_t> blocks = o.integers("ssmStateIndices");
  const std::vector<int64_t> accepted = o.integers("numAcceptedTokens");
  const Tensor cache = o.tensor("state");
  for (const int64_t block : blocks) {
    TORCH_CHECK(block >= 0 && block < cache.size(0), "ssmStateIndices holds ", block,
                ", but there are ", cache.size(0), " states");
  }
  const auto allocate_states = [&](int64_t count) {
    return at::empty({count, cache.size(1), cache.size(2), cache.size(3)}, at::kFloat);
  };
  const Tensor states = allocate_states(std::ssize(starts) - 1);
  for (int64_t i = 0; i < states.size(0); ++i) {
    const int64_t count = accepted.empty() ? 1 : accepted[i];
    TORCH_CHECK(count >= 1 && count <= starts[i + 1] - starts[i], "numAcceptedTokens holds ", count,
                " for a sequence of ", starts[i + 1] - starts[i], " tokens");
    states[i].copy_(cache[blocks[starts[i] + count - 1]]);
  }
  const Tensor history = allocate_states(starts.back());
  advance(o, starts, states, history);
  for (int64_t token = 0; token < starts.back(); ++token)
    cache[blocks[token]].copy_(history[token]);
}

void chunked_rule(Operands& o) {
  const Tensor initial = o.tensor("initialState");
  const Tensor states = at::empty(initial.sizes(), at::kFloat).copy_(initial);
  advance(o, sequence_starts(o, o.tensor("query").size(0)), states, {});
  o.store("finalState", states);
}

}  // namespace

NAMED_KERNEL(RecurrentGatedDeltaRule, recurrent_rule);
NAMED_KERNEL(ChunkGatedDeltaRule, chunked_rule);

}  // namespace emu
