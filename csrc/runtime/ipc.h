// Device memory in two processes at once.
//
// Note [Loans]
// The owner keeps a lent block from reuse, even after its tensor is gone, until the borrower marks
// the loan as returned in the owner's ledger, a file in /dev/shm with a byte for each loan.
#pragma once

#include <c10/core/Allocator.h>

#include <string>

#include "csrc/runtime/device.h"

namespace npu {

struct Loan {
  std::string handle;  // names the memory, and starts with the version of its format
  size_t offset;
  std::string ledger;
  uint64_t number;
};

// Waits for the current stream, so that the borrower sees what was written.
Loan lend(const c10::DataPtr& data);
c10::DataPtr borrow(const Loan& loan, Device& device);

// Takes back the blocks that were returned, and tells how many.
size_t collect_loans();

}  // namespace npu
