// Saying in bytecode what a pointwise aclnn entry computes.
#pragma once

#include "abi/bytecode.h"
#include "csrc/launch/request.h"

namespace npu {

// What a translation writes to.
class CodeWriter {
 public:
  virtual bytecode::Place load(In tensor) = 0;
  virtual bytecode::Place append(bytecode::Instruction instruction) = 0;

 protected:
  ~CodeWriter() = default;
};

inline constexpr size_t kLongestTranslation = 12;  // instructions, with the loads

// Whether the call has a translation that gives the entry's own results.
bool can_translate(const detail::Request& request);

// Gives the place of the result's value, rounded to its dtype.
bytecode::Place translate(const detail::Request& request, CodeWriter& writer);

}  // namespace npu
