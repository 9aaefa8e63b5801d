#pragma once

#include <string>
#include <vector>

#include "csrc/launch/launch.h"
#include "csrc/stream/stream.h"

namespace npu {

// One call of an aclnn operator, from its handles to its second phase. It is plain data, so that
// the task queue can carry it; whoever holds it last calls release().
struct Call {
  // Makes the handles. The tensors are on the stream's device, and CANN knows their dtypes.
  Call(aclnn::Declaration& entry, detail::Planner planner, const Argument* arguments,
       aclrtStream stream);

  aclnnStatus plan(void* first_phase);
  aclnnStatus try_run();
  void run();
  // As a task: the first phase if it has not run, the second, and release().
  void operator()();
  void release() noexcept;

  std::vector<int64_t> shape_of(size_t position) const;
  // The operator, with the dtypes and shapes of its tensors.
  std::string describe() const;
  size_t used_bytes() const {
    return offsetof(Call, words) + entry->kinds.size() * sizeof(aclnn::Word);
  }

  aclnn::Declaration* entry;
  detail::Planner planner;
  aclrtStream stream;
  aclOpExecutor* executor = nullptr;
  void* workspace = nullptr;
  uint64_t workspace_size = 0;
  std::array<aclnn::Word, aclnn::kMaxParameters> words;
};

}  // namespace npu
