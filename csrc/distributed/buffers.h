// HCCL's operations on tensors. They run on the current stream, which must be the communicator's,
// and stage what HCCL cannot take as it is.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "csrc/distributed/communicator.h"
#include "csrc/launch/tensors.h"

namespace npu::hccl {

// Throws unless the operation is defined for the tensor.
void check_reduction(const c10d::ReduceOp& operation, In tensor);

// The tensors' elements, one after another.
Tensor joined(TensorList tensors);
void copy_pieces(In all, TensorList pieces);

struct Transfer {
  bool sends;
  Tensor tensor;
  int peer;
  int tag = 0;
};

struct Ranks {
  void broadcast(Out tensor, int root) const;
  void all_reduce(Out tensor, const c10d::ReduceOp& operation) const;
  // Only the root's `output` is written.
  void reduce(Out output, In input, const c10d::ReduceOp& operation, int root) const;
  void reduce_scatter(Out output, In input, const c10d::ReduceOp& operation) const;
  void all_gather(Out output, In input) const;
  // Only the root's `input` is read.
  void scatter(Out output, In input, int root) const;
  void all_to_all(Out output, In input) const;
  // With the number of elements for each rank.
  void all_to_all(Out output, In input, std::vector<uint64_t> received,
                  std::vector<uint64_t> sent) const;
  void transfer(const Transfer& transfer) const;
  // None waits for another.
  void transfer_together(const std::vector<Transfer>& transfers) const;

  Communicator& communicator;
  int rank;
  int size;
};

}  // namespace npu::hccl
