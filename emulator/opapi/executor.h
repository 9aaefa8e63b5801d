// The executor that the first phase returns, and the encoding of the arguments that it stores.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/operator.h"
#include "emulator/opapi/validate.h"
#include "emulator/runtime/services.h"

// A validated call, which then serves as the task that runs it. Its arguments follow it in memory.
// Each is one word with its value or its number of items, followed by the items.
struct aclOpExecutor final : emu::Task {
  static constexpr emu::Word kAbsent = UINT64_MAX;

  // The output shapes that a kernel computed, for entries whose shapes depend on data.
  struct FoundShapes {
    std::vector<aclTensor*> handles;
    std::vector<std::vector<int64_t>> sizes;
  };

  static aclOpExecutor* create(const emu::Operator& op, const emu::Word* arguments,
                               const emu::Requirements& requirements);
  void run() override;
  void release() noexcept override;
  const char* name() const override { return op->declaration.name; }
  std::string describe() const override;
  std::span<char> first_result() const override;

  // Calls visit(position, value or count, items) for each argument.
  template <class Visit>
  void for_each_argument(const Visit& visit) const;

  // Calls visit(position, view) for each tensor, including those in lists.
  template <class Visit>
  void for_each_view(const Visit& visit) const;

  emu::Word* stored_arguments() const {
    return std::bit_cast<emu::Word*>(std::bit_cast<uintptr_t>(this) + sizeof(*this));
  }

  bool launchable = true;
  bool pooled = false;
  bool does_nothing = false;
  bool uses_ai_cpu = false;
  uint32_t tensors = 0;
  const emu::Operator* op = nullptr;
  uint64_t workspace_size = 0;
  const void* workspace = nullptr;
  std::shared_ptr<FoundShapes> found_shapes;
  std::exception_ptr late_refusal;
};

namespace emu {

inline const View& view_at(const Word* items) { return *reinterpret_cast<const View*>(items); }

inline const Word* skip_items(Kind kind, Word count, const Word* items) {
  if (count == aclOpExecutor::kAbsent) return items;
  switch (kind) {
    case Kind::kTensor:
    case Kind::kTensorList:
      for (; count > 0; --count) items += view_at(items).words();
      return items;
    case Kind::kScalar:
    case Kind::kScalarList:
      return items + count * sizeof(ScalarValue) / 8;
    case Kind::kIntArray:
      return items + count;
    case Kind::kBoolArray:
    case Kind::kText:
      return items + count / 8 + 1;
    default:
      return items;
  }
}

}  // namespace emu

template <class Visit>
void aclOpExecutor::for_each_argument(const Visit& visit) const {
  const auto* next = stored_arguments();
  const auto kinds = op->declaration.kinds;
  for (size_t position = 0; position < kinds.size(); ++position) {
    visit(position, *next, next + 1);
    next = emu::skip_items(kinds[position], *next, next + 1);
  }
}

template <class Visit>
void aclOpExecutor::for_each_view(const Visit& visit) const {
  for_each_argument([&](size_t position, emu::Word count, const emu::Word* items) {
    if (op->declaration.kinds[position] > emu::Kind::kTensorList || count == kAbsent) return;
    for (; count > 0; --count, items += emu::view_at(items).words()) {
      visit(position, emu::view_at(items));
    }
  });
}
