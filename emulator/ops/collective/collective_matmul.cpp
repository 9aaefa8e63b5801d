// Matmuls that are fused with an all-reduce, all-gather, reduce-scatter or all-to-all.
#include "abi/aclnn/collective.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/ops/collective/collective_kernel.h"
#include "generated/collective.h"

namespace emu {
namespace {

// Sums over all ranks, in float32, and returns this rank's shard of the rows.
Tensor reduce_scatter(const std::string& name, In rows, const Communicator& comm) {
  const std::string description = c10::str(name, " of ", rows.size(0), " rows");
  return at::stack(comm.all_to_all(description, rows.tensor_split(comm.size)))
      .sum(0, false, at::kFloat);
}

Tensor mx_matmul(In x1, In x2, In left_scale, In right_scale) {
  const Tensor left = left_scale.view(at::kByte).reshape({x1.numel() / x1.size(-1), -1, 2});
  Tensor right = right_scale.view(at::kByte);
  if (right.dim() == 2) right = right.unflatten(1, {-1, 2}).transpose(0, 1);  // [N, groups]
  return mx_dequantized(decoded(x1).flatten(0, -2), left.view(left_scale.scalar_type()), -1)
      .matmul(mx_dequantized(x2, right.view(right_scale.scalar_type()), -2));
}

Tensor block_scaled_matmul(In x1, In x2, In left_scale, In right_scale, GroupSizes block) {
  constexpr int64_t kBlock = 128;
  for (const int64_t size : {block.m, block.n, block.k})
    TORCH_CHECK(size == 0 || size == kBlock, "groupSize must give blocks of 128, not of ", size);
  const auto scaled = [](In operand, In scale) {
    return decoded(operand) *
           expand_blocks(scale, operand.size(-2), operand.size(-1), kBlock, kBlock);
  };
  return scaled(x1, left_scale).matmul(scaled(x2, right_scale)).flatten(0, -2);
}

// Returns this rank's matmul with the bias added, flattened to a matrix.
Tensor local_matmul(Operands& o) {
  const Tensor x1 = o.tensor("x1");
  const Tensor x2 = o.tensor("x2");
  const Tensor bias = o.tensor("bias");
  const auto biased = [&](In y) { return (bias.defined() ? y + bias : y).flatten(0, -2); };
  if (const Tensor scale = o.tensor("antiquantScale"); scale.defined()) {
    const Tensor weight =
        antiquantized(x2, scale, o.tensor("antiquantOffset"), o.integer("antiquantGroupSize"));
    return biased(cube_matmul(x1, weight.to(x1.scalar_type())));
  }
  const Tensor left = o.tensor("pertokenScale|x1Scale");
  const Tensor right = o.tensor("dequantScale|x2Scale");
  if (!right.defined()) return biased(cube_matmul(x1, x2));
  const int64_t group = o.integer("groupSize", 0);
  if (right.scalar_type() == at::kFloat8_e8m0fnu) {
    const GroupSizes sizes(group);
    TORCH_CHECK(sizes.m <= 1 && sizes.n <= 1 && (sizes.k == 0 || sizes.k == kMxGroup),
                "with MX scales, groupSize must give groups of 1, 1 and 32");
    return biased(mx_matmul(x1, x2, left, right));
  }
  if (left.defined() && left.dim() > 1)
    return block_scaled_matmul(x1, x2, left, right, GroupSizes(group));
  TORCH_CHECK(group == 0, "groupSize must be 0 with scales for each token and channel");
  const Tensor y = biased(cube_matmul(x1, x2)) * decoded_scale(right);
  return left.defined() ? y * left.unsqueeze(1) : y;
}

void matmul_all_reduce(Operands& o, Communicator& comm) {
  const ScalarType dtype = o.tensor("output").scalar_type();
  Tensor local = local_matmul(o);
  if (const Tensor x3 = o.floats("x3"); x3.defined()) local.add_(x3.flatten(0, -2));
  if (o.tensor("output").numel() == 0) return;
  // With these scales the values are sent as int8.
  const Tensor first = o.floats("commQuantScale1");
  const Tensor second = o.floats("commQuantScale2");
  const bool sends_int8 = first.defined();
  const Tensor sum = reduce_scatter(
      "an all-reduce", sends_int8 ? encoded(local / first, at::kChar) : local.to(dtype), comm);
  const Tensor all =
      comm.all_gather("an all-reduce's result",
                      sends_int8 ? encoded(sum * (first / second), at::kChar) : sum.to(dtype));
  o.store("output", sends_int8 ? all * second : all);
}

Tensor matmul_with_bias(Operands& o, In rows) {
  const Tensor bias = or_else(o.floats("bias"), 0);
  TORCH_CHECK(operator_settings().chip.family == Family::k950 || !bias.any().item<bool>(),
              "before the 950, bias must hold only zeros");
  return cube_matmul(rows, o.tensor("x2")).add_(bias);
}

void all_gather_matmul(Operands& o, Communicator& comm) {
  const Tensor x = o.tensor("x1");
  const Tensor all = comm.all_gather(c10::str("an all-gather of ", x.size(0), " rows"), x);
  o.store("output", matmul_with_bias(o, all));
  o.store("gather", all);
}

void matmul_reduce_scatter(Operands& o, Communicator& comm) {
  const Tensor x = o.tensor("x1");
  const Tensor local = matmul_with_bias(o, x).to(x.scalar_type());
  o.store("output", reduce_scatter("a reduce-scatter", local, comm));
}

// Treats the items as a row-major matrix with `outer` rows, and transposes it.
template <class Item>
std::vector<Item> transposed(const std::vector<Item>& items, size_t outer) {
  const size_t inner = items.size() / outer;
  std::vector<Item> result;
  result.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) result.push_back(items[i % outer * inner + i / outer]);
  return result;
}

std::vector<Tensor> joined(TensorList pieces, size_t count) {
  const size_t length = pieces.size() / count;
  std::vector<Tensor> result;
  result.reserve(count);
  for (size_t i = 0; i < count; ++i) result.push_back(at::cat(pieces.slice(i * length, length)));
  return result;
}

// Runs the all-to-all. The pieces sent and received are in the order of the counts: by rank, and
// then by expert.
std::vector<Tensor> exchange_pieces(Operands& o, TensorList pieces, const Communicator& comm) {
  const std::vector<int64_t> expected = o.integers("recvCounts");
  const Tensor counts = at::tensor(o.integers("sendCounts")).view({comm.size, -1});
  const Tensor incoming =
      at::cat(comm.all_to_all("an all-to-all's counts", counts.split(1))).flatten();
  TORCH_CHECK(incoming.equal(at::tensor(expected)), "recvCounts is ", IntArrayRef(expected),
              ", but the ranks send ",
              IntArrayRef(incoming.const_data_ptr<int64_t>(), incoming.numel()));
  return at::cat(comm.all_to_all("an all-to-all", joined(pieces, comm.size)))
      .split_with_sizes(expected);
}

// Multiplies rows that are ordered by expert with their experts' weights. Also runs the optional
// matmul of mmX.
Tensor expert_matmuls(Operands& o, TensorList rows) {
  if (const Tensor x = o.tensor("mmX"); x.defined()) {
    const Tensor weight = o.tensor("mmWeight");
    o.store("mmY", cube_matmul(x, o.integer("transMmWeight") != 0 ? weight.t() : weight));
  }
  const Tensor given = o.tensor("gmmWeight");
  const Tensor weights = o.integer("transGmmWeight") != 0 ? given.mT() : given;
  std::vector<Tensor> outputs = joined(rows, weights.size(0));
  for (int64_t expert = 0; expert < weights.size(0); ++expert)
    outputs[expert] = cube_matmul(outputs[expert], weights[expert]).to(given.scalar_type());
  return at::cat(outputs);
}

void all_to_all_then_experts(Operands& o, Communicator& comm) {
  const auto sent = o.tensor("gmmX").split_with_sizes(o.integers("sendCounts"));
  const auto by_expert = transposed(exchange_pieces(o, sent, comm), comm.size);
  o.store("gmmY", expert_matmuls(o, by_expert));
  if (o.integer("permuteOutFlag") != 0) o.store("permute", at::cat(by_expert));
}

void experts_then_all_to_all(Operands& o, Communicator& comm) {
  const auto counts = transposed(o.integers("sendCounts"), comm.size);
  const Tensor outputs = expert_matmuls(o, o.tensor("gmmX").split_with_sizes(counts));
  const auto by_rank = transposed(outputs.split_with_sizes(counts), counts.size() / comm.size);
  o.store("y", at::cat(exchange_pieces(o, by_rank, comm)));
}

}  // namespace

COLLECTIVE_KERNEL(MatmulAllReduce, matmul_all_reduce);
COLLECTIVE_KERNEL(MatmulAllReduceV2, matmul_all_reduce);
COLLECTIVE_KERNEL(QuantMatmulAllReduce, matmul_all_reduce);
COLLECTIVE_KERNEL(QuantMatmulAllReduceV2, matmul_all_reduce);
COLLECTIVE_KERNEL(QuantMatmulAllReduceV3, matmul_all_reduce);
COLLECTIVE_KERNEL(QuantMatmulAllReduceV4, matmul_all_reduce);
COLLECTIVE_KERNEL(WeightQuantMatmulAllReduce, matmul_all_reduce);
COLLECTIVE_KERNEL(AllGatherMatmul, all_gather_matmul);
COLLECTIVE_KERNEL(MatmulReduceScatter, matmul_reduce_scatter);
COLLECTIVE_KERNEL(AlltoAllvGroupedMatMul, all_to_all_then_experts);
COLLECTIVE_KERNEL(GroupedMatMulAlltoAllv, experts_then_all_to_all);

}  // namespace emu
