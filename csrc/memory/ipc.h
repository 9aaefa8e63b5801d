// Device memory in two processes at once.
//
// Note [Loans]
// The owner keeps a lent block from reuse, even after its tensor is gone, until the loan has been
// opened and every borrower has returned it. The owner's ledger, in shared memory, counts them.
// Once the owner has taken the block back, opening the loan fails.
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

// Waits for the current stream, so that the borrower sees what was written. A loan that is not for
// a single use can be opened again, by any process, while the owner or a borrower has the tensor.
Loan lend(const c10::DataPtr& data, bool single_use);
c10::DataPtr borrow(const Loan& loan, Device& device);

// Takes back the blocks that were returned, and tells how many.
size_t collect_loans();

}  // namespace npu
