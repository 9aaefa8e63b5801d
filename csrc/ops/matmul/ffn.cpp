// npu_ffn: a whole feed-forward network in one operator, with or without experts.
#include <numeric>

#include "abi/aclnn/matmul.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kFfn(R"(
    npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *, int[]? expert_tokens=None,
        int[]? expert_tokens_index=None, Tensor? bias1=None, Tensor? bias2=None, Tensor? scale=None,
        Tensor? offset=None, Tensor? deq_scale1=None, Tensor? deq_scale2=None,
        Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None,
        Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, int? inner_precise=None,
        ScalarType? output_dtype=None) -> Tensor)");

Results feed_forward(Arguments<kFfn> a) {
  a.check_rank("x", 2, 8);
  a.check_rank("weight2", 2, 3);
  In x = a.tensor("x");
  const bool is_cumulative = a.given("expert_tokens_index");
  a.check(!is_cumulative || !a.given("expert_tokens"),
          "give expert_tokens or expert_tokens_index, not both");
  const IntArrayRef tokens =
      (is_cumulative ? a.integers("expert_tokens_index") : a.integers("expert_tokens"))
          .value_or(IntArrayRef());
  if (!tokens.empty()) {
    const int64_t total =
        is_cumulative ? tokens.back() : std::accumulate(tokens.begin(), tokens.end(), int64_t{0});
    a.check(std::ranges::min(tokens) >= 0 && (!is_cumulative || std::ranges::is_sorted(tokens)) &&
                row_count(x) == total,
            "the experts' tokens ", tokens, " do not divide up the ", row_count(x), " rows of x");
  }
  const bool quantized = x.scalar_type() == at::kChar;
  const ScalarType dtype = a.dtype("output_dtype", quantized ? at::kHalf : x.scalar_type());
  a.check(quantized || dtype == x.scalar_type(),
          "output_dtype can differ from x's only if x is int8");
  const Tensor y = a.result(with_size(x, -1, a.tensor("weight2").sym_size(-1)), dtype);
  a.launch(aclnn::FFNV2, x, a.tensor("weight1"), a.tensor("weight2"), tokens, a.tensor("bias1"),
           a.tensor("bias2"), a.tensor("scale"), a.tensor("offset"), a.tensor("deq_scale1"),
           a.tensor("deq_scale2"), a.tensor("antiquant_scale1"), a.tensor("antiquant_scale2"),
           a.tensor("antiquant_offset1"), a.tensor("antiquant_offset2"), a.text("activation"),
           a.integer("inner_precise"), is_cumulative, y);
  return {y};
}

}  // namespace

NPU_OPERATORS { define_operator<kFfn, feed_forward>(library); }

}  // namespace npu
