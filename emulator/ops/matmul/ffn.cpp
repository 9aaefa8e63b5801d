// The fused feed-forward network: two matmuls with an activation between them, for each expert.
#include "abi/aclnn/matmul.h"
#include "emulator/numerics/dequantizing_matmul.h"
#include "emulator/numerics/group_list.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/ops/matmul/grouped_matmul.h"
#include "generated/matmul.h"

namespace emu {
namespace {

// The gated activations apply their function to the second half, and multiply by the first.
Tensor ffn_activation(In values, std::string_view name) {
  if (name == "relu") return values.relu();
  if (name == "silu") return at::silu(values);
  if (name == "gelu") return at::gelu(values);
  if (name == "fastgelu") return fast_gelu_of(values);
  const std::vector<Tensor> halves = values.chunk(2, -1);
  return halves[0] * ffn_activation(halves[1], name == "reglu"   ? "relu"
                                               : name == "geglu" ? "gelu"
                                                                 : "silu");
}

void feed_forward(Operands& o) {
  const Tensor x = o.tensor("x").flatten(0, -2);
  const Tensor result = o.tensor("y");
  const Tensor y = at::empty(x.sizes(), result.scalar_type());
  const std::vector<int64_t> tokens = o.integers("expertTokens");
  const int64_t rows = x.size(0);
  const std::vector<Group> groups =
      tokens.empty()
          ? std::vector<Group>{{0, 0, rows}}
          : parse_group_list(tokens,
                             o.integer("tokensIndexFlag") ? GroupList::kEnds : GroupList::kSizes,
                             std::ssize(tokens), rows);
  TORCH_CHECK(groups.back().start + groups.back().size == rows, "expertTokens does not cover the ",
              rows, " rows of x");
  for (const Group& group : groups) {
    if (group.size == 0 && rows > 0) continue;
    const auto of_expert = [&](ParameterName name) {
      const Tensor all = o.tensor(name);
      return all.defined() && !tokens.empty() ? all[group.index] : all;
    };
    Tensor hidden = dequantizing_matmul({.x = x.narrow(0, group.start, group.size),
                                         .weight = of_expert("weight1"),
                                         .bias = of_expert("bias1"),
                                         .scale = of_expert("deqScale1"),
                                         .antiquant_scale = of_expert("antiquantScale1"),
                                         .antiquant_offset = of_expert("antiquantOffset1")});
    // Between two int8 matmuls the card works in float16, if that is the output's dtype.
    const bool quantized = x.scalar_type() == at::kChar;
    const ScalarType working = quantized && y.scalar_type() == at::kHalf ? at::kHalf : at::kFloat;
    hidden = ffn_activation(hidden.to(working), o.text("activation"));
    if (quantized)
      hidden = hidden * of_expert("scale").to(working) + of_expert("offset").to(working);
    y.narrow(0, group.start, group.size)
        .copy_(dequantizing_matmul({.x = encoded(hidden, x.scalar_type()),
                                    .weight = of_expert("weight2"),
                                    .bias = of_expert("bias2"),
                                    .scale = of_expert("deqScale2"),
                                    .antiquant_scale = of_expert("antiquantScale2"),
                                    .antiquant_offset = of_expert("antiquantOffset2")}));
  }
  encode(result, y);
}

}  // namespace

NAMED_KERNEL(FFNV2, feed_forward);

}  // namespace emu
