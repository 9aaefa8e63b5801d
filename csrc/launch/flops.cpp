// The FLOP formulas of the aclnn entries that use the cube unit.
#include "csrc/launch/flops.h"

#include <map>

#include "csrc/core/hooks.h"
#include "csrc/launch/request.h"

namespace npu {
namespace {

using detail::Request;

// Returns the argument for the first of these parameter names that the entry has.
Argument find(const Request& request, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (size_t i = 0; i < request.entry.kinds.size(); ++i) {
      if (request.entry.parameter_name(i) == name) return request.arguments[i];
    }
  }
  return {};
}

template <class Item = Tensor>
std::span<const Item> argument(const Request& request,
                               std::initializer_list<std::string_view> names) {
  return find(request, names).items<Item>();
}

std::span<const Tensor> results(const Request& request) {
  return request.arguments[std::countr_zero(request.entry.written.bits)].items<Tensor>();
}

In left_operand(const Request& request) {
  return argument(request, {"mat1", "batch1", "mat", "x1", "self"})[0];
}

int64_t matmul_flops(const Request& request) {
  return 2 * results(request)[0].numel() * left_operand(request).size(-1);
}

// For entries that reduce after the matmul, so that the output has fewer rows than were multiplied.
int64_t reduced_matmul_flops(const Request& request) {
  return 2 * left_operand(request).numel() * results(request)[0].size(-1);
}

int64_t grouped_matmul_flops(const Request& request) {
  const auto outputs = results(request);
  int64_t flops = 0;
  for (size_t group = 0; In rows : argument(request, {"x"}))
    flops += 2 * rows.numel() * outputs[std::min(group++, outputs.size() - 1)].size(-1);
  return flops;
}

int64_t convolution(const Request& request) {
  In weight = argument(request, {"weight"})[0];
  const bool transposed = aclnn::from_word<bool>(find(request, {"transposed"}).word);
  In side = transposed ? argument(request, {"input"})[0]
                       : argument(request, {"gradOutput", "output", "out"})[0];
  const auto gradients =
      std::ssize(argument(request, {"gradInput"})) + std::ssize(argument(request, {"gradWeight"}));
  const int64_t passes = argument(request, {"gradOutput"}).empty() ? 1 : gradients;
  return 2 * passes * side.numel() * (weight.numel() / std::max<int64_t>(weight.size(0), 1));
}

// Masked positions are counted. The scores that the backward pass recomputes are not.
int64_t attention(const Request& request) {
  In query = argument(request, {"query"})[0];
  const bool is_backward = !argument(request, {"dy"}).empty();
  const int64_t width = query.numel() + argument(request, {"dy", "attentionOutOut"})[0].numel();
  const int64_t per_key = (is_backward ? 4 : 2) * width;
  const auto letters = argument<char>(request, {"inputLayout"});
  const auto sequence = std::ranges::find(letters, 'S');
  if (sequence != letters.end())
    return per_key * argument(request, {"key", "keyIn"})[0].size(sequence - letters.begin());
  const auto query_ends = argument<int64_t>(request, {"actualSeqQLenOptional"});
  const auto key_ends = argument<int64_t>(request, {"actualSeqKvLenOptional"});
  int64_t pairs = 0;
  for (size_t i = 0; i < std::min(query_ends.size(), key_ends.size()) && query_ends[i] > 0; ++i) {
    pairs += (query_ends[i] - (i > 0 ? query_ends[i - 1] : 0)) *
             (key_ends[i] - (i > 0 ? key_ends[i - 1] : 0));
  }
  return per_key / std::max<int64_t>(query.size(0), 1) * pairs;
}

using Formula = int64_t (*)(const Request&);

Formula formula_for(std::string_view name) {
  static const auto& formulas =
      *new std::map<std::string_view, Formula>{{"aclnnMm", matmul_flops},
                                               {"aclnnAddmm", matmul_flops},
                                               {"aclnnInplaceAddmm", matmul_flops},
                                               {"aclnnBatchMatMul", matmul_flops},
                                               {"aclnnBaddbmm", matmul_flops},
                                               {"aclnnMatmul", matmul_flops},
                                               {"aclnnMatmulWeightNz", matmul_flops},
                                               {"aclnnAddmmWeightNz", matmul_flops},
                                               {"aclnnMv", matmul_flops},
                                               {"aclnnAddmv", matmul_flops},
                                               {"aclnnAddbmm", reduced_matmul_flops},
                                               {"aclnnMatmulAllReduce", matmul_flops},
                                               {"aclnnMatmulAllReduceV2", matmul_flops},
                                               {"aclnnAllGatherMatmul", matmul_flops},
                                               {"aclnnAllGatherMatmulV2", matmul_flops},
                                               {"aclnnMatmulReduceScatter", reduced_matmul_flops},
                                               {"aclnnMatmulReduceScatterV2", reduced_matmul_flops},
                                               {"aclnnGroupedMatmul", grouped_matmul_flops},
                                               {"aclnnGroupedMatmulV4", grouped_matmul_flops},
                                               {"aclnnGroupedMatmulV5", grouped_matmul_flops},
                                               {"aclnnConvolution", convolution},
                                               {"aclnnConvDepthwise2d", convolution},
                                               {"aclnnConvolutionBackward", convolution}};
  if (name.starts_with("aclnnFlashAttention")) return attention;
  const auto found = formulas.find(name);
  return found != formulas.end() ? found->second : nullptr;
}

}  // namespace

FlopCounter flop_counter;

void FlopCounter::add(int64_t flops) {
  if (!is_observed_by(Observer::kFlops)) return;
  total += flops;
  if (!is_paused) recorded += flops;
}

Launches& launches_of_thread() {
  thread_local Launches launches;
  return launches;
}

void detail::count_launch(const Request& request) {
  // An extension's entry does not declare which of its tensors are outputs.
  const Formula formula = request.entry.write_only.bits != 0 || request.entry.written.bits == 1
                              ? formula_for(request.entry.name)
                              : nullptr;
  const int64_t flops = formula != nullptr ? formula(request) : 0;
  ++launches_of_thread().count;
  launches_of_thread().flops += flops;
  flop_counter.add(flops);
}

}  // namespace npu
