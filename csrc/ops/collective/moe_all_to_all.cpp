// The products of a rank's experts, fused with the all-to-all that brings or returns their tokens.
// Counts go by rank, and then by expert.
#include <ATen/ops/cat.h>

#include <numeric>

#include "abi/aclnn/collective.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/collective/comm_mode.h"

namespace npu {
namespace {

int64_t sum_of(IntArrayRef counts) { return std::reduce(counts.begin(), counts.end()); }

// Checks the arguments too.
int64_t received_rows(Arguments& a) {
  a.check_rank("gmm_x", 2, 2);
  a.check_rank("gmm_weight", 3, 3);
  a.check_rank("mm_x", 2, 2);
  a.check_rank("mm_weight", 2, 2);
  a.check(a.given("mm_x") == a.given("mm_weight"), "mm_x and mm_weight go together");
  accept_engine(a);
  const SymInt count = a.tensor("gmm_weight").sym_size(0) * a.integer("ep_world_size");
  for (const char* name : {"send_counts", "recv_counts"}) {
    const IntArrayRef counts = *a.integers(name);
    a.check(!counts.empty() && count == std::ssize(counts) && std::ranges::min(counts) >= 0, name,
            " needs a count for each of the ", count, " experts of all ranks, but is ", counts);
  }
  return sum_of(*a.integers("recv_counts"));
}

// The exchange comes before the experts' products, or after them.
Results experts_with_all_to_all(Arguments& a) {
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
  const bool keeps = a.flag("permute_out_flag");
  const Tensor permuted = keeps ? a.result(with_size(x, 0, rows), x.scalar_type()) : Tensor();
  run(aclnn::AlltoAllvGroupedMatMul, keeps, y, mm_y, permuted);
  return {y, mm_y, permuted};
}

// Through the process group. Gives the rows that come, in the order of their experts.
Tensor fetch_rows(Arguments& a, In rows) {
  const int64_t ranks = a.integer("ep_world_size");
  const IntArrayRef received = *a.integers("recv_counts");
  const size_t experts = received.size() / ranks;
  const auto by_rank = [&](IntArrayRef counts) {
    std::vector<int64_t> totals(ranks);
    for (size_t i = 0; i < counts.size(); ++i) totals[i / experts] += counts[i];
    return totals;
  };
  const Results came = a.call("_all_to_all", {{"rows", rows.view(at::kByte)},
                                              {"sent", by_rank(*a.integers("send_counts"))},
                                              {"received", by_rank(received)}});
  const std::vector<Tensor> pieces = came[0].toTensor().split_with_sizes(received);
  std::vector<Tensor> ordered(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) ordered[i % experts * ranks + i / experts] = pieces[i];
  return at::cat(ordered).view(rows.scalar_type());
}

// The routed experts' operands, or the shared expert's, by the prefix of their arguments.
class QuantizedProduct {
 public:
  QuantizedProduct(Arguments& a, std::string prefix) : a_(a), prefix_(std::move(prefix)) {
    constexpr int64_t kPerTensor = 1;
    constexpr int64_t kMx = 6;
    for (const char* operand : {"_x", "_weight"}) {
      const std::string name = prefix_ + operand;
      In scale = a.tensor(name + "_scale");
      a.check(scale.defined(), name, " needs a scale");
      const int64_t mode = is_mx() ? kMx : kPerTensor;
      a.check(a.integer(name + "_quant_mode", mode) == mode && (is_mx() || scale.sym_numel() == 1),
              name, "_quant_mode must be 1 with one scale for each tensor, or 6 with MX scales");
      a.accept({name + "_dtype", name + "_scale_dtype"});
    }
  }

  bool is_mx() const { return a_.tensor(prefix_ + "_x_scale").dim() > 1; }

  Tensor result(const SymInt& rows) const {
    In weight = a_.tensor(prefix_ + "_weight");
    const ScalarType dtype = a_.dtype(prefix_ + "_y_dtype", at::kByte);
    a_.check(dtype == at::kHalf || dtype == at::kBFloat16, prefix_,
             "_y_dtype must be float16 or bfloat16");
    return a_.result(
        {rows, unpacked_size(weight, -1, a_.dtype(prefix_ + "_weight_dtype", label_of(weight)))},
        dtype);
  }

  Tensor operator()(In x, In x_scale, In weight, In weight_scale) const {
    return a_
        .call("npu_quant_matmul", {{"x1", x},
                                   {"x2", weight},
                                   {"scale", weight_scale},
                                   {"pertoken_scale", x_scale},
                                   {"output_dtype", a_[prefix_ + "_y_dtype"]},
                                   {"x1_dtype", a_[prefix_ + "_x_dtype"]},
                                   {"x2_dtype", a_[prefix_ + "_weight_dtype"]},
                                   {"pertoken_scale_dtype", a_[prefix_ + "_x_scale_dtype"]},
                                   {"scale_dtype", a_[prefix_ + "_weight_scale_dtype"]},
                                   {"group_sizes", a_["group_size"]}})[0]
        .toTensor();
  }

 private:
  Arguments& a_;
  std::string prefix_;
};

Results all_to_all_then_quantized_experts(Arguments& a) {
  const int64_t rows = received_rows(a);
  a.accept({"hcom", "group_size"});
  In x = a.tensor("gmm_x");
  In weights = a.tensor("gmm_weight");
  In x_scale = a.tensor("gmm_x_scale");
  In weight_scale = a.tensor("gmm_weight_scale");
  a.check(x.sym_size(0) == sum_of(*a.integers("send_counts")),
          "send_counts must add up to the rows of gmm_x");
  const QuantizedProduct routed(a, "gmm");
  const Tensor y = routed.result(rows);
  Tensor mm_y;
  if (In mm_x = a.tensor("mm_x"); mm_x.defined()) {
    const QuantizedProduct shared(a, "mm");
    mm_y = shared.result(mm_x.sym_size(0));
    if (!a.is_meta())
      mm_y =
          shared(mm_x, a.tensor("mm_x_scale"), a.tensor("mm_weight"), a.tensor("mm_weight_scale"));
  }
  const bool keeps = a.flag("permute_out_flag");
  a.refuse_unread();
  if (a.is_meta())
    return {y, mm_y, keeps ? a.result(with_size(x, 0, rows), x.scalar_type()) : Tensor()};

  const bool is_mx = routed.is_mx();
  const Tensor permuted = fetch_rows(a, x);
  const Tensor scales = is_mx ? fetch_rows(a, x_scale) : x_scale;
  const IntArrayRef received = *a.integers("recv_counts");
  for (int64_t expert = 0, start = 0; expert < weights.size(0); ++expert) {
    int64_t count = 0;
    for (size_t i = expert; i < received.size(); i += weights.size(0)) count += received[i];
    if (count == 0) continue;
    const auto own = [&](In tensor) { return tensor.narrow(0, start, count); };
    own(y).copy_(routed(own(permuted), is_mx ? own(scales) : scales, weights[expert],
                        is_mx ? weight_scale[expert] : weight_scale));
    start += count;
  }
  return {y, mm_y, keeps ? permuted : Tensor()};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_alltoallv_gmm(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size,
          int[] send_counts, int[] recv_counts, *, Tensor? send_counts_tensor=None,
          Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
          bool trans_gmm_weight=False, bool trans_mm_weight=False, bool permute_out_flag=False,
          str? comm_mode=None) -> (Tensor, Tensor, Tensor))",
                  experts_with_all_to_all);
  define_operator(library, R"(
      npu_gmm_alltoallv(Tensor gmm_x, Tensor gmm_weight, str hcom, int ep_world_size,
          int[] send_counts, int[] recv_counts, *, Tensor? send_counts_tensor=None,
          Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
          bool trans_gmm_weight=False, bool trans_mm_weight=False, str? comm_mode=None)
          -> (Tensor, Tensor))",
                  experts_with_all_to_all);
  define_operator(library, R"(
      npu_alltoallv_quant_gmm(Tensor gmm_x, Tensor gmm_weight, Tensor gmm_x_scale,
          Tensor gmm_weight_scale, str hcom, int ep_world_size, int[] send_counts,
          int[] recv_counts, int gmm_y_dtype, *, Tensor? send_counts_tensor=None,
          Tensor? recv_counts_tensor=None, Tensor? mm_x=None, Tensor? mm_weight=None,
          Tensor? mm_x_scale=None, Tensor? mm_weight_scale=None, int? gmm_x_quant_mode=None,
          int? gmm_weight_quant_mode=None, int? mm_x_quant_mode=None,
          int? mm_weight_quant_mode=None, bool permute_out_flag=False, int[]? group_size=None,
          int? gmm_x_dtype=None, int? gmm_weight_dtype=None, int? gmm_x_scale_dtype=None,
          int? gmm_weight_scale_dtype=None, int? mm_x_dtype=None, int? mm_weight_dtype=None,
          int? mm_x_scale_dtype=None, int? mm_weight_scale_dtype=None, int? mm_y_dtype=None,
          str? comm_mode=None) -> (Tensor, Tensor, Tensor))",
                  all_to_all_then_quantized_experts);
}

}  // namespace npu
