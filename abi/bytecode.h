// Programs of pointwise steps. Each instruction gives one float32 value for each element, and later
// ones name that value by the instruction's place. A truth is 0 or 1.
#pragma once

#include <array>
#include <cstdint>

namespace bytecode {

// In the order of the number of values that they take.
enum class Op : uint8_t {
  kLoad,      // from the input `number`
  kConstant,  // whose bits are `number`

  kStore,  // in the result `number`, after all loads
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

// One item of an aclIntArray.
struct Instruction {
  Op op;
  std::array<Place, 3> operands{};
  uint32_t number = 0;
};
static_assert(sizeof(Instruction) == sizeof(int64_t));

}  // namespace bytecode
