// Translates a pointwise aclnn call into bytecode.
#pragma once

#include "abi/bytecode.h"
#include "csrc/launch/request.h"

namespace npu {

// Receives the instructions of a translation.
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

// Returns the place that holds the call's result, rounded to the output's dtype.
bytecode::Place translate(const detail::Request& request, CodeWriter& writer);

}  // namespace npu
