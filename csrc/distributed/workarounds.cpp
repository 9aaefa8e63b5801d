// The layouts, dtypes and reductions that the vendor's process group does not handle.
#include "csrc/distributed/workarounds.h"

#include <algorithm>

#include "csrc/core/hooks.h"
#include "csrc/distributed/buffers.h"

namespace npu::hccl {
namespace {

using c10d::OpType;
using c10d::ReduceOp;

void report_workaround(SlowPath kind, const Collective& call, const auto&... predicate) {
  report_slow_path(kind, call.name, c10::str("The vendor's wheel ", predicate..., "."));
}

std::string_view dtype_name(In tensor) { return c10::getDtypeNames(tensor.scalar_type()).first; }

bool have_one_shape(TensorList tensors) {
  return std::ranges::all_of(tensors, [&](In one) { return one.sizes() == tensors[0].sizes(); });
}

bool is_uneven_reduce_scatter(const Collective& call) {
  return call.type == OpType::REDUCE_SCATTER && !have_one_shape(call.inputs);
}

// Some arguments may be permuted, as long as they have no gaps.
void report_views(const Collective& call, TensorList tensors, bool may_be_permuted) {
  for (In tensor : tensors) {
    if (may_be_permuted ? tensor.is_non_overlapping_and_dense()
                        : tensor.is_contiguous(tensor.suggest_memory_format())) {
      continue;
    }
    return report_workaround(SlowPath::kStagedView, call,
                             "raises or gives wrong values if a tensor is not contiguous. One has "
                             "the shape ",
                             tensor.sizes(), " and the strides ", tensor.strides());
  }
}

bool vendor_moves(const Collective& call, ScalarType dtype) {
  switch (dtype) {
    case at::kFloat8_e4m3fn:
    case at::kFloat8_e5m2:
      return chip().is_950;
    case at::kUInt16:
    case at::kUInt32:
    case at::kUInt64: {
      // It concatenates these lists, and only the 950 can concatenate these dtypes.
      const bool concatenates = call.type == OpType::ALLTOALL ||
                                (call.type == OpType::ALLGATHER && !have_one_shape(call.outputs));
      return chip().is_950 || !concatenates;
    }
    case at::kHalf:
    case at::kBFloat16:
    case at::kFloat:
    case at::kDouble:
      return true;
    default:
      return c10::isIntegralType(dtype, /*includeBool=*/true);
  }
}

// An uneven reduce-scatter is HcclReduceScatterV there, which takes less than the other reductions.
bool hccl_reduces_unevenly(ScalarType dtype, const ReduceOp& reduction) {
  if (is_310p()) {
    return (dtype == at::kShort || dtype == at::kHalf || dtype == at::kFloat) &&
           reduction != ReduceOp::PRODUCT && reduction != ReduceOp::MIN &&
           reduction != ReduceOp::MAX;
  }
  if (dtype == at::kLong && chip().name.starts_with("Ascend910B")) return false;
  return dtype != at::kDouble && (reduction != ReduceOp::PRODUCT || chip().is_950);
}

void report_reduction(const Collective& call, In tensor) {
  const ReduceOp& reduction = *call.reduction;
  const ScalarType dtype = tensor.scalar_type();
  const bool scatters =
      call.type == OpType::REDUCE_SCATTER || call.type == OpType::_REDUCE_SCATTER_BASE;
  const auto refuses = [&](SlowPath kind, const char* what) {
    report_workaround(kind, call, "cannot ", what, " ", dtype_name(tensor), " tensors on ",
                      chip().name);
  };
  if (tensor.is_complex() || (dtype == at::kDouble && !chip().is_950) ||
      (dtype == at::kLong && is_310p())) {
    refuses(SlowPath::kRefused, "reduce");
  } else if (scatters && (dtype == at::kBool || dtype == at::kByte)) {
    refuses(SlowPath::kWidened, "reduce and scatter");
  } else if (reduction == ReduceOp::PRODUCT && (dtype == at::kShort || dtype == at::kBFloat16)) {
    refuses(SlowPath::kWidened, "multiply");
  } else if (dtype == at::kShort && is_310p() &&
             (reduction == ReduceOp::MIN || reduction == ReduceOp::MAX)) {
    refuses(SlowPath::kWidened, "take the minimum or maximum of");
  } else if (reduction == ReduceOp::AVG && chip().is_950 && call.name.ends_with("coalesced") &&
             !tensor.is_floating_point()) {
    refuses(SlowPath::kRefused, "average coalesced");
  } else if (is_uneven_reduce_scatter(call) && !hccl_reduces_unevenly(dtype, reduction)) {
    refuses(SlowPath::kRefused, "do this reduction of unevenly split");
  }
}

}  // namespace

void report_workarounds(const Collective& call) {
  if (hooks::slow_path == nullptr) return;
  const bool is_rooted = call.type == OpType::BROADCAST || call.type == OpType::REDUCE;
  if (is_310p() && is_rooted && call.ranks > 1) {
    return report_workaround(SlowPath::kRefused, call, "calls HCCL's ", call.name,
                             ", which reports success and moves no data on the 310P");
  }
  if (is_310p() && call.type == OpType::SCATTER)
    return report_workaround(SlowPath::kRefused, call, "cannot scatter on the 310P");

  const bool is_coalesced_in_place = call.type == OpType::ALLREDUCE_COALESCED;
  report_views(call, call.inputs, is_coalesced_in_place || is_uneven_reduce_scatter(call));
  if (call.outputs.empty() || call.inputs.empty() || !call.outputs[0].is_same(call.inputs[0]))
    report_views(call, call.outputs, call.type == OpType::ALLGATHER || call.type == OpType::GATHER);
  if (call.type == OpType::ALLTOALL_BASE && call.inputs[0].numel() > 0 &&
      call.inputs[0].const_data_ptr() == call.outputs[0].const_data_ptr()) {
    report_workaround(SlowPath::kStagedView, call, "needs an output that is not the input");
  }

  for (In tensor : call.inputs.empty() ? call.outputs : call.inputs) {
    if (call.reduction != nullptr) {
      report_reduction(call, tensor);
    } else if (!vendor_moves(call, tensor.scalar_type())) {
      report_workaround(SlowPath::kMovedAsIntegers, call, "cannot move ", dtype_name(tensor),
                        " tensors on ", chip().name);
    }
    if (!call.name.ends_with("coalesced")) break;  // Other lists have one dtype.
  }
}

}  // namespace npu::hccl
