// The emulator's description of an aclnn entry, and the two phases that all entries share.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "abi/aclnn_entry.h"
#include "emulator/runtime/settings.h"

namespace emu {

using aclnn::Kind;
using aclnn::Word;

// A decoded argument: a plain value, or the address and length of ATen's objects.
struct Value {
  Word word;
  size_t size;
};

struct Kernel {
  void (*compute)(Value* arguments);
};

// A bit for each aclFormat but the private ones: NC1HWC0, FRACTAL_Z, FRACTAL_NZ and their variants.
inline constexpr uint64_t kPlainFormats = ~uint64_t{0x7c'0003'2000'1018};

class Rules;

// emulator/ops/README.md explains the fields of ParameterLimits and Operator.
struct ParameterLimits {
  std::array<uint64_t, kFamilies> dtypes;  // a bit for each aclDataType
  uint8_t min_rank;
  uint8_t max_rank;
  uint64_t formats = kPlainFormats;
};

enum class Shapes : uint8_t { kAny, kSame, kBroadcast, kMatmul, kStrided, kFromDevice };

struct Operator {
  const aclnn::Declaration& declaration;
  const Kernel& kernel;
  std::span<const ParameterLimits> limits;
  uint8_t families;  // a bit for each Family
  Shapes shapes;
  aclnn::ParameterSet same_dtype;
  aclnn::ParameterSet tagged_by_rank;
  bool waits_for_peers;
  // Each of these may be null. The order is: early returns, limits, rules, check.
  void (*check)(const Word* arguments);  // the CHECK_ARGUMENTS
  void (*rules)(Rules& rules) = nullptr;
  void (*early_returns)(Rules& rules) = nullptr;
};

aclnnStatus plan(const Operator& op, const Word* arguments, uint64_t* workspace_size,
                 aclOpExecutor** executor) noexcept;

aclnnStatus launch(const Operator& op, void* workspace, uint64_t workspace_size,
                   aclOpExecutor* executor, aclrtStream stream) noexcept;

// Returns the emulator's settings, or throws if one of them is invalid.
const Settings& operator_settings();

}  // namespace emu
