// Tells `torch-npu check` of the collectives that work here only because buffers.h adapts them, and
// that raise or give wrong values under the vendor's wheel. Where that wheel also copies or casts,
// nothing is reported.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "csrc/launch/tensors.h"

namespace npu::hccl {

struct Collective {
  c10d::OpType type;
  std::string_view name;
  TensorList inputs;
  TensorList outputs;
  int ranks;
  const c10d::ReduceOp* reduction = nullptr;
};

// Call this with no lock held. See Note [Hooks, locks and the GIL].
void report_workarounds(const Collective& collective);

}  // namespace npu::hccl
