// The bytecode of fused pointwise programs. Each instruction yields one float32 value per element,
// and later instructions refer to that value by the instruction's index. A boolean is 0 or 1.
#pragma once

#include <array>
#include <cstdint>

namespace bytecode {

// The opcodes are sorted by their number of operands.
enum class Op : uint8_t {
  kLoad,      // loads the input with the index `number`
  kConstant,  // the float32 whose bits are `number`

  kStore,  // stores to the output with the index `number`, after all loads
  kRoundToHalf,
  kRoundToBFloat16,
  kNeg,
  kAbs,
  kSqrt,
  kRsqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kErf,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh,

  kAdd,
  kSub,
  kMul,
  kDiv,
  kMax,
  kMin,
  kEq,
  kNe,
  kLt,
  kLe,
  kSiluBackward,
  kTanhBackward,
  kSigmoidBackward,

  kWhere,
  kAddProduct,
};

constexpr int arity(Op op) {
  return op < Op::kStore ? 0 : op < Op::kAdd ? 1 : op < Op::kWhere ? 2 : 3;
}

using Place = uint8_t;

// An instruction is passed as one element of an aclIntArray.
struct Instruction {
  Op op;
  std::array<Place, 3> operands{};
  uint32_t number = 0;
};
static_assert(sizeof(Instruction) == sizeof(int64_t));

}  // namespace bytecode
