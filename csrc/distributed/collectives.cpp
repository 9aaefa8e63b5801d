// Checks each collective's arguments, and maps it to HCCL's operations.
#include <numeric>

#include "csrc/core/errors.h"
#include "csrc/distributed/buffers.h"
#include "csrc/distributed/process_group.h"

namespace npu::hccl {
namespace {

using c10d::OpType;

template <class T>
const T& only(const std::vector<T>& items, const char* name) {
  TORCH_CHECK_VALUE(items.size() == 1, name, " takes one tensor or list on each rank, not ",
                    items.size(), ".");
  return items[0];
}

void check_dtype(const char* name, In tensor, In model) {
  TORCH_CHECK_TYPE(tensor.scalar_type() == model.scalar_type(), name,
                   " needs the same dtype in all its tensors, but has ", tensor.scalar_type(),
                   " and ", model.scalar_type(), ".");
}

void check_count(const char* name, In tensor, In model, int64_t times) {
  check_dtype(name, tensor, model);
  TORCH_CHECK_VALUE(tensor.numel() == times * model.numel(), name, " needs ", times * model.numel(),
                    " elements in the tensor of shape ", tensor.sizes(), ": ", times,
                    " x as many as in that of shape ", model.sizes(), ".");
}

void check_list(const char* name, TensorList list, In model, int ranks) {
  TORCH_CHECK_VALUE(std::ssize(list) == ranks, name, " needs a tensor for each of the ", ranks,
                    " ranks, but has ", list.size(), ".");
  for (In tensor : list) check_dtype(name, tensor, model);
}

std::vector<uint64_t> counts_of(TensorList tensors) {
  std::vector<uint64_t> counts;
  for (In tensor : tensors) counts.push_back(tensor.numel());
  return counts;
}

bool are_even(TensorList tensors) {
  return std::ranges::all_of(tensors, [&](In one) { return one.numel() == tensors[0].numel(); });
}

// Converts split sizes from rows to elements. Without split sizes, the rows are divided equally.
std::vector<uint64_t> counts_of_rows(In tensor, std::vector<int64_t> rows, int ranks) {
  TORCH_CHECK_VALUE(tensor.dim() > 0, "all_to_all_single needs tensors with a dimension to split.");
  if (rows.empty()) rows.assign(ranks, tensor.size(0) / ranks);
  TORCH_CHECK_VALUE(std::ssize(rows) == ranks && std::ranges::min(rows) >= 0 &&
                        std::reduce(rows.begin(), rows.end()) == tensor.size(0),
                    "all_to_all_single cannot split ", tensor.size(0), " rows among ", ranks,
                    " ranks as ", IntArrayRef(rows), ".");
  std::vector<uint64_t> counts(rows.begin(), rows.end());
  for (uint64_t& count : counts) count *= c10::multiply_integers(tensor.sizes().slice(1));
  return counts;
}

// The vendor's reduce_scatter accepts a list of any length, and treats it as one flat tensor.
Tensor pad_or_truncate(In elements, int64_t count) {
  if (elements.numel() == count) return elements;
  warn(c10::str("reduce_scatter needs ", count, " elements but has ", elements.numel(), ", so it ",
                elements.numel() < count ? "pads them with zeros." : "leaves the last ones out."));
  return at::constant_pad_nd(elements.flatten(), {0, count - elements.numel()});
}

}  // namespace

using Result = ProcessGroupHCCL::Result;

Result ProcessGroupHCCL::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  Out tensor = only(tensors, "broadcast");
  check_rank(options.rootRank, "source");
  return run({OpType::BROADCAST, "broadcast", tensors, tensors, options.timeout,
              /*reduction=*/nullptr, /*writes_outputs=*/rank_ != options.rootRank},
             [&](const Ranks& ranks) { ranks.broadcast(tensor, options.rootRank); });
}

Result ProcessGroupHCCL::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  Out tensor = only(tensors, "all_reduce");
  check_reduction(options.reduceOp, tensor);
  return run(
      {OpType::ALLREDUCE, "all_reduce", tensors, tensors, options.timeout, &options.reduceOp},
      [&](const Ranks& ranks) { ranks.all_reduce(tensor, options.reduceOp); });
}

Result ProcessGroupHCCL::allreduce_coalesced(Tensors& tensors,
                                             const c10d::AllreduceCoalescedOptions& options) {
  for (In tensor : tensors) check_reduction(options.reduceOp, tensor);
  return run({OpType::ALLREDUCE_COALESCED, "allreduce_coalesced", tensors, tensors, options.timeout,
              &options.reduceOp},
             [&](const Ranks& ranks) {
               for (Out tensor : tensors) ranks.all_reduce(tensor, options.reduceOp);
             });
}

Result ProcessGroupHCCL::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  Out tensor = only(tensors, "reduce");
  check_reduction(options.reduceOp, tensor);
  check_rank(options.rootRank, "destination");
  return run({OpType::REDUCE, "reduce", tensors, tensors, options.timeout, &options.reduceOp,
              /*writes_outputs=*/rank_ == options.rootRank},
             [&](const Ranks& ranks) {
               ranks.reduce(tensor, tensor, options.reduceOp, options.rootRank);
             });
}

Result ProcessGroupHCCL::allgather(Lists& outputs, Tensors& inputs,
                                   const c10d::AllgatherOptions& options) {
  In input = only(inputs, "all_gather");
  const Tensors& list = only(outputs, "all_gather");
  check_list("all_gather", list, input, size_);
  check_count("all_gather", list[rank_], input, 1);
  return run({OpType::ALLGATHER, "all_gather", inputs, list, options.timeout},
             [&](const Ranks& ranks) {
               if (are_even(list)) {
                 const Tensor all = empty_on(input, {size_ * input.numel()});
                 ranks.all_gather(all, input);
                 return copy_pieces(all, list);
               }
               list[rank_].copy_(input.reshape(list[rank_].sizes()));
               for (int root = 0; root < size_; ++root) ranks.broadcast(list[root], root);
             });
}

Result ProcessGroupHCCL::gather_each(const char* name, const Tensors& outputs,
                                     const Tensors& inputs, const c10d::AllgatherOptions& options) {
  TORCH_CHECK_VALUE(outputs.size() == inputs.size(), name, " needs an output for each input.");
  for (size_t i = 0; i < inputs.size(); ++i)
    check_count("all_gather", outputs[i], inputs[i], size_);
  return run({OpType::_ALLGATHER_BASE, name, inputs, outputs, options.timeout},
             [&](const Ranks& ranks) {
               for (size_t i = 0; i < inputs.size(); ++i) ranks.all_gather(outputs[i], inputs[i]);
             });
}

Result ProcessGroupHCCL::_allgather_base(Tensor& output, Tensor& input,
                                         const c10d::AllgatherOptions& options) {
  return gather_each("_all_gather_base", {output}, {input}, options);
}

Result ProcessGroupHCCL::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                         const c10d::AllgatherOptions& options) {
  return gather_each("all_gather_into_tensor_coalesced", outputs, inputs, options);
}

Result ProcessGroupHCCL::gather(Lists& outputs, Tensors& inputs,
                                const c10d::GatherOptions& options) {
  In input = only(inputs, "gather");
  check_rank(options.rootRank, "destination");
  const bool is_root = rank_ == options.rootRank;
  const Tensors list = is_root ? only(outputs, "gather") : Tensors();
  std::vector<Transfer> transfers;
  if (is_root) {
    check_list("gather", list, input, size_);
    check_count("gather", list[rank_], input, 1);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) transfers.push_back({/*sends=*/false, list[peer], peer});
    }
  } else {
    transfers.push_back({/*sends=*/true, input, static_cast<int>(options.rootRank)});
  }
  return run({OpType::GATHER, "gather", inputs, list, options.timeout}, [&](const Ranks& ranks) {
    ranks.transfer_together(transfers);
    if (is_root) list[rank_].copy_(input.reshape(list[rank_].sizes()));
  });
}

Result ProcessGroupHCCL::scatter(Tensors& outputs, Lists& inputs,
                                 const c10d::ScatterOptions& options) {
  Out output = only(outputs, "scatter");
  check_rank(options.rootRank, "source");
  const bool is_root = rank_ == options.rootRank;
  const Tensors list = is_root ? only(inputs, "scatter") : Tensors();
  if (is_root) check_list("scatter", list, output, size_);
  for (In piece : list) check_count("scatter", piece, output, 1);
  return run({OpType::SCATTER, "scatter", list, outputs, options.timeout}, [&](const Ranks& ranks) {
    ranks.scatter(output, is_root ? flatten_and_concat(list) : Tensor(), options.rootRank);
  });
}

Result ProcessGroupHCCL::reduce_scatter(Tensors& outputs, Lists& inputs,
                                        const c10d::ReduceScatterOptions& options) {
  Out output = only(outputs, "reduce_scatter");
  const Tensors& list = only(inputs, "reduce_scatter");
  if (!list.empty() && are_even(list) &&
      (std::ssize(list) != size_ || list[0].numel() != output.numel())) {
    for (In piece : list) check_dtype("reduce_scatter", piece, output);
    return reduce_scatter_each("reduce_scatter", outputs,
                               {pad_or_truncate(flatten_and_concat(list), size_ * output.numel())},
                               options);
  }
  check_list("reduce_scatter", list, output, size_);
  check_count("reduce_scatter", list[rank_], output, 1);
  check_reduction(options.reduceOp, output);
  return run(
      {OpType::REDUCE_SCATTER, "reduce_scatter", list, outputs, options.timeout, &options.reduceOp},
      [&](const Ranks& ranks) {
        if (are_even(list))
          return ranks.reduce_scatter(output, flatten_and_concat(list), options.reduceOp);
        for (int root = 0; root < size_; ++root)
          ranks.reduce(output, list[root], options.reduceOp, root);
      });
}

Result ProcessGroupHCCL::reduce_scatter_each(const char* name, const Tensors& outputs,
                                             const Tensors& inputs,
                                             const c10d::ReduceScatterOptions& options) {
  TORCH_CHECK_VALUE(outputs.size() == inputs.size(), name, " needs an output for each input.");
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_count("reduce_scatter", inputs[i], outputs[i], size_);
    check_reduction(options.reduceOp, inputs[i]);
  }
  return run(
      {OpType::_REDUCE_SCATTER_BASE, name, inputs, outputs, options.timeout, &options.reduceOp},
      [&](const Ranks& ranks) {
        for (size_t i = 0; i < inputs.size(); ++i)
          ranks.reduce_scatter(outputs[i], inputs[i], options.reduceOp);
      });
}

Result ProcessGroupHCCL::_reduce_scatter_base(Tensor& output, Tensor& input,
                                              const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each("_reduce_scatter_base", {output}, {input}, options);
}

Result ProcessGroupHCCL::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each("reduce_scatter_tensor_coalesced", outputs, inputs, options);
}

Result ProcessGroupHCCL::alltoall_base(Tensor& output, Tensor& input,
                                       std::vector<int64_t>& output_rows,
                                       std::vector<int64_t>& input_rows,
                                       const c10d::AllToAllOptions& options) {
  const bool is_even = output_rows.empty() && input_rows.empty();
  check_dtype("all_to_all_single", output, input);
  if (is_even) check_count("all_to_all_single", output, input, 1);
  const auto received = counts_of_rows(output, output_rows, size_);
  const auto sent = counts_of_rows(input, input_rows, size_);
  return run({OpType::ALLTOALL_BASE, "all_to_all", {input}, {output}, options.timeout},
             [&](const Ranks& ranks) {
               if (is_even) return ranks.all_to_all(output, input);
               ranks.all_to_all(output, input, received, sent);
             });
}

Result ProcessGroupHCCL::alltoall(Tensors& outputs, Tensors& inputs,
                                  const c10d::AllToAllOptions& options) {
  TORCH_CHECK_VALUE(!inputs.empty(), "all_to_all needs a tensor for each rank.");
  check_list("all_to_all", inputs, inputs[0], size_);
  check_list("all_to_all", outputs, inputs[0], size_);
  return run(
      {OpType::ALLTOALL, "all_to_all", inputs, outputs, options.timeout}, [&](const Ranks& ranks) {
        const auto received = counts_of(outputs);
        const auto total = static_cast<int64_t>(std::reduce(received.begin(), received.end()));
        const Tensor all = empty_on(inputs[0], {total});
        ranks.all_to_all(all, flatten_and_concat(inputs), received, counts_of(inputs));
        copy_pieces(all, outputs);
      });
}

Result ProcessGroupHCCL::barrier(const c10d::BarrierOptions& options) {
  const int64_t device =
      options.device_ids.empty() ? default_device().index() : options.device_ids[0];
  check_device_index(device);
  const Tensor token = empty({1}, at::kFloat, static_cast<DeviceIndex>(device));
  return run({OpType::BARRIER, "all_reduce_barrier", {token}, {token}, options.timeout},
             [&](const Ranks& ranks) { ranks.all_reduce(token.zero_(), c10d::ReduceOp::SUM); });
}

Result ProcessGroupHCCL::send(Tensors& tensors, int peer, int tag) {
  return transfer({/*sends=*/true, only(tensors, "send"), peer, tag});
}

Result ProcessGroupHCCL::recv(Tensors& tensors, int peer, int tag) {
  return transfer({/*sends=*/false, only(tensors, "recv"), peer, tag});
}

}  // namespace npu::hccl
