// HCCL's operations on tensors. They run on the current stream, which must be the communicator's,
// and use temporary buffers for tensors that HCCL cannot take directly.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "csrc/distributed/communicator.h"
#include "csrc/launch/tensors.h"

namespace npu::hccl {

// On the 310P, HCCL's broadcast and reduce report success and do nothing. It refuses to scatter, to
// reduce int64, and to reduce int16 by anything but a sum.
bool is_310p();

// Throws unless the operation is defined for the tensor.
void check_reduction(const c10d::ReduceOp& operation, In tensor);

// Flattens the tensors and concatenates them. copy_pieces is the inverse.
Tensor flatten_and_concat(TensorList tensors);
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
  // `received` and `sent` give the number of elements for each rank.
  void all_to_all(Out output, In input, std::vector<uint64_t> received,
                  std::vector<uint64_t> sent) const;
  void transfer(const Transfer& transfer) const;
  // Runs the transfers as one batch, so that none waits for another.
  void transfer_together(const std::vector<Transfer>& transfers) const;

  Communicator& communicator;
  int rank;
  int size;
};

}  // namespace npu::hccl
