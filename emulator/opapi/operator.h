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

// emulator/ops/README.md explains the fields of ParameterLimits and Operator.
struct ParameterLimits {
  std::array<uint64_t, kFamilies> dtypes;  // a bit for each aclDataType
  uint8_t min_rank;
  uint8_t max_rank;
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
  // Runs the rules of the .ini files, and then the CHECK_ARGUMENTS. May be null.
  void (*check)(const Word* arguments);
};

aclnnStatus plan(const Operator& op, const Word* arguments, uint64_t* workspace_size,
                 aclOpExecutor** executor) noexcept;

aclnnStatus launch(const Operator& op, void* workspace, uint64_t workspace_size,
                   aclOpExecutor* executor, aclrtStream stream) noexcept;

// Returns the emulator's settings, or throws if one of them is invalid.
const Settings& operator_settings();

}  // namespace emu
