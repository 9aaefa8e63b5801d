// Shares device memory between processes (IPC).
//
// Note [Loans]
// A loan is a block that its owner has sent to other processes, the borrowers. The owner does not
// reuse the block, even after its tensor is freed, until the loan has been opened and every
// borrower has released it. A table in shared memory holds those reference counts. Once the owner
// has reclaimed the block, opening the loan fails.
#pragma once

#include <c10/core/Allocator.h>

#include <string>

#include "csrc/stream/device.h"

namespace npu {

struct Loan {
  std::string handle;  // names the memory, and starts with the version of its format
  size_t offset;
  std::string ledger;
  uint64_t number;
};

// Waits for the current stream, so that the borrower sees what was written. Unless it is for a
// single use, any process can open the loan again while the owner or a borrower has the tensor.
Loan lend(const c10::DataPtr& data, bool single_use);
c10::DataPtr borrow(const Loan& loan, Device& device);

// Reclaims the blocks that all borrowers have released, and returns their number.
size_t collect_loans();

}  // namespace npu
