// The grouped matmul of a rank's experts, fused with the all-to-all that delivers or returns their
// tokens. The token counts are ordered by rank, and then by expert.
#include <ATen/ops/cat.h>

#include <numeric>

#include "abi/aclnn/collective.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/collective/all_to_all_schema.h"
#include "csrc/ops/collective/comm_mode.h"
#include "csrc/ops/matmul/quant_matmul_schema.h"

namespace npu {
namespace {

int64_t sum_of(IntArrayRef counts) { return std::reduce(counts.begin(), counts.end()); }

constexpr Schema kAlltoallvGmm(R"(
    npu_alltoallv_gmm(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size,
        int[] send_counts, int[] recv_counts, *, Tensor? send_counts_tensor=None,
        Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
        bool trans_gmm_weight=False, bool trans_mm_weight=False, bool permute_out_flag=False,
        str? comm_mode=None) -> (Tensor, Tensor, Tensor))");

constexpr Schema kGmmAlltoallv(R"(
    npu_gmm_alltoallv(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size,
        int[] send_counts, int[] recv_counts, *, Tensor? send_counts_tensor=None,
        Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
        bool trans_gmm_weight=False, bool trans_mm_weight=False, str? comm_mode=None)
        -> (Tensor, Tensor))");

constexpr Schema kAlltoallvQuantGmm(R"(
    npu_alltoallv_quant_gmm(Tensor gmm_x, Tensor gmm_weight, Tensor gmm_x_scale,
        Tensor gmm_weight_scale, str hcom, int ep_world_size, int[] send_counts, int[] recv_counts,
        int gmm_y_dtype, *, Tensor? send_counts_tensor=None, Tensor? recv_counts_tensor=None,
        Tensor? mm_x=None, Tensor? mm_weight=None, Tensor? mm_x_scale=None,
        Tensor? mm_weight_scale=None, int? gmm_x_quant_mode=None, int? gmm_weight_quant_mode=None,
        int? mm_x_quant_mode=None, int? mm_weight_quant_mode=None, bool permute_out_flag=False,
        int[]? group_size=None, int? gmm_x_dtype=None, int? gmm_weight_dtype=None,
        int? gmm_x_scale_dtype=None, int? gmm_weight_scale_dtype=None, int? mm_x_dtype=None,
        int? mm_weight_dtype=None, int? mm_x_scale_dtype=None, int? mm_weight_scale_dtype=None,
        int? mm_y_dtype=None, str? comm_mode=None) -> (Tensor, Tensor, Tensor))");

using ExpertMatmulArguments = Arguments<kAlltoallvGmm, kGmmAlltoallv, kAlltoallvQuantGmm>;

// Checks the arguments, and returns the number of rows that this rank receives.
int64_t received_rows(ExpertMatmulArguments a) {
  a.check_rank("gmm_x", 2, 2);
  a.check_rank("gmm_weight", 3, 3);
  a.check_rank("mm_x", 2, 2);
  a.check_rank("mm_weight", 2, 2);
  a.check(a.given("mm_x") == a.given("mm_weight"), "mm_x and mm_weight go together");
  accept_comm_mode(a.arg("comm_mode"));
  const SymInt count = a.tensor("gmm_weight").sym_size(0) * a.integer("ep_world_size");
  for (const NamedArgument argument : {a.arg("send_counts"), a.arg("recv_counts")}) {
    const IntArrayRef counts = *argument.integers();
    argument.check(!counts.empty() && count == std::ssize(counts) && std::ranges::min(counts) >= 0,
                   " needs a count for each of the ", count, " experts of all ranks, but is ",
                   counts);
  }
  return sum_of(*a.integers("recv_counts"));
}

// The all-to-all runs before the experts' matmuls in one operator, and after them in the other.
Results experts_with_all_to_all(Arguments<kAlltoallvGmm, kGmmAlltoallv> a) {
  const int64_t rows = received_rows(a);
  In x = a.tensor("gmm_x");
  In mm_x = a.tensor("mm_x");
  const bool transposed = a.flag("trans_gmm_weight");
  const bool mm_transposed = a.flag("trans_mm_weight");
  const Tensor y =
      a.result({rows, a.tensor("gmm_weight").sym_size(transposed ? 1 : 2)}, x.scalar_type());
  const Tensor mm_y =
      mm_x.defined()
          ? a.result({mm_x.sym_size(0), a.tensor("mm_weight").sym_size(mm_transposed ? 0 : 1)},
                     mm_x.scalar_type())
          : Tensor();
  const auto run = [&](auto& entry, const auto&... rest) {
    a.launch<Launch::kAlways>(entry, x, a.tensor("gmm_weight"), a.tensor("send_counts_tensor"),
                              a.tensor("recv_counts_tensor"), mm_x, a.tensor("mm_weight"),
                              a.text("hcom"), a.integer("ep_world_size"), a.integers("send_counts"),
                              a.integers("recv_counts"), transposed, mm_transposed, rest...);
  };
  if (!a.has("permute_out_flag")) {
    run(aclnn::GroupedMatMulAlltoAllv, y, mm_y);
    return {y, mm_y};
  }
  const bool returns_permuted = a.flag("permute_out_flag");
  const Tensor permuted =
      returns_permuted ? a.result(with_size(x, 0, rows), x.scalar_type()) : Tensor();
  run(aclnn::AlltoAllvGroupedMatMul, returns_permuted, y, mm_y, permuted);
  return {y, mm_y, permuted};
}

// Runs the all-to-all through the process group. Returns the received rows, sorted by expert.
Tensor exchange_rows(Arguments<kAlltoallvQuantGmm> a, In rows) {
  const int64_t ranks = a.integer("ep_world_size");
  const IntArrayRef received = *a.integers("recv_counts");
  const size_t experts = received.size() / ranks;
  const auto by_rank = [&](IntArrayRef counts) {
    std::vector<int64_t> totals(ranks);
    for (size_t i = 0; i < counts.size(); ++i) totals[i / experts] += counts[i];
    return totals;
  };
  const Results exchanged = a.call<kAllToAll>({{"rows", rows.view(at::kByte)},
                                               {"sent", by_rank(*a.integers("send_counts"))},
                                               {"received", by_rank(received)}});
  const std::vector<Tensor> pieces = exchanged[0].toTensor().split_with_sizes(received);
  std::vector<Tensor> ordered(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) ordered[i % experts * ranks + i / experts] = pieces[i];
  return at::cat(ordered).view(rows.scalar_type());
}

// The arguments that describe one quantized operand.
struct QuantizedOperand {
  NamedArgument tensor, dtype, scale, scale_dtype, quant_mode;
};

// The quantized matmul of the routed experts, or that of the shared expert.
class ExpertMatmul {
 public:
  ExpertMatmul(Arguments<kAlltoallvQuantGmm> a, const QuantizedOperand& x,
               const QuantizedOperand& weight, NamedArgument y_dtype)
      : a_(a), x_(x), weight_(weight), y_dtype_(y_dtype) {
    constexpr int64_t kPerTensorMode = 1;
    constexpr int64_t kMxMode = 6;
    for (const QuantizedOperand& operand : {x, weight}) {
      In scale = operand.scale.tensor();
      operand.tensor.check(scale.defined(), " needs a scale");
      const int64_t mode = is_mx() ? kMxMode : kPerTensorMode;
      operand.quant_mode.check(
          operand.quant_mode.integer(mode) == mode && (is_mx() || scale.sym_numel() == 1),
          " must be 1 with one scale for each tensor, or 6 with MX scales");
      operand.dtype.accept();
      operand.scale_dtype.accept();
    }
  }

  bool is_mx() const { return x_.scale.tensor().dim() > 1; }

  Tensor result(const SymInt& rows) const {
    In weight = weight_.tensor.tensor();
    const ScalarType dtype = y_dtype_.dtype(at::kByte);
    y_dtype_.check(dtype == at::kHalf || dtype == at::kBFloat16, " must be float16 or bfloat16");
    return a_.result(
        {rows, unpacked_size(weight, -1, weight_.dtype.dtype(logical_dtype_of(weight)))}, dtype);
  }

  Tensor operator()(In x, In x_scale, In weight, In weight_scale) const {
    const Results results = a_.call<kQuantMatmul>({{"x1", x},
                                                   {"x2", weight},
                                                   {"scale", weight_scale},
                                                   {"pertoken_scale", x_scale},
                                                   {"output_dtype", y_dtype_.value()},
                                                   {"x1_dtype", x_.dtype.value()},
                                                   {"x2_dtype", weight_.dtype.value()},
                                                   {"pertoken_scale_dtype", x_.scale_dtype.value()},
                                                   {"scale_dtype", weight_.scale_dtype.value()},
                                                   {"group_sizes", a_["group_size"]}});
    return results[0].toTensor();
  }

 private:
  Arguments<kAlltoallvQuantGmm> a_;
  QuantizedOperand x_, weight_;
  NamedArgument y_dtype_;
};

Results all_to_all_then_quantized_experts(Arguments<kAlltoallvQuantGmm> a) {
  const int64_t rows = received_rows(a);
  a.accept({"hcom", "group_size"});
  In x = a.tensor("gmm_x");
  In weights = a.tensor("gmm_weight");
  In x_scale = a.tensor("gmm_x_scale");
  In weight_scale = a.tensor("gmm_weight_scale");
  a.check(x.sym_size(0) == sum_of(*a.integers("send_counts")),
          "send_counts must add up to the rows of gmm_x");
  const ExpertMatmul routed(
      a,
      {a.arg("gmm_x"), a.arg("gmm_x_dtype"), a.arg("gmm_x_scale"), a.arg("gmm_x_scale_dtype"),
       a.arg("gmm_x_quant_mode")},
      {a.arg("gmm_weight"), a.arg("gmm_weight_dtype"), a.arg("gmm_weight_scale"),
       a.arg("gmm_weight_scale_dtype"), a.arg("gmm_weight_quant_mode")},
      a.arg("gmm_y_dtype"));
  const Tensor y = routed.result(rows);
  Tensor mm_y;
  if (In mm_x = a.tensor("mm_x"); mm_x.defined()) {
    const ExpertMatmul shared(
        a,
        {a.arg("mm_x"), a.arg("mm_x_dtype"), a.arg("mm_x_scale"), a.arg("mm_x_scale_dtype"),
         a.arg("mm_x_quant_mode")},
        {a.arg("mm_weight"), a.arg("mm_weight_dtype"), a.arg("mm_weight_scale"),
         a.arg("mm_weight_scale_dtype"), a.arg("mm_weight_quant_mode")},
        a.arg("mm_y_dtype"));
    mm_y = shared.result(mm_x.sym_size(0));
    if (!a.is_meta())
      mm_y =
          shared(mm_x, a.tensor("mm_x_scale"), a.tensor("mm_weight"), a.tensor("mm_weight_scale"));
  }
  const bool returns_permuted = a.flag("permute_out_flag");
  a.refuse_unread();
  if (a.is_meta())
    return {y, mm_y,
            returns_permuted ? a.result(with_size(x, 0, rows), x.scalar_type()) : Tensor()};

  const bool is_mx = routed.is_mx();
  const Tensor permuted = exchange_rows(a, x);
  const Tensor scales = is_mx ? exchange_rows(a, x_scale) : x_scale;
  const IntArrayRef received = *a.integers("recv_counts");
  for (int64_t expert = 0, start = 0; expert < weights.size(0); ++expert) {
    int64_t count = 0;
    for (size_t i = expert; i < received.size(); i += weights.size(0)) count += received[i];
    if (count == 0) continue;
    const auto expert_rows = [&](In tensor) { return tensor.narrow(0, start, count); };
    expert_rows(y).copy_(routed(expert_rows(permuted), is_mx ? expert_rows(scales) : scales,
                                weights[expert], is_mx ? weight_scale[expert] : weight_scale));
    start += count;
  }
  return {y, mm_y, returns_permuted ? permuted : Tensor()};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kAlltoallvGmm, experts_with_all_to_all>(library);
  define_operator<kGmmAlltoallv, experts_with_all_to_all>(library);
  define_operator<kAlltoallvQuantGmm, all_to_all_then_quantized_experts>(library);
}

}  // namespace npu
