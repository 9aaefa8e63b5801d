// One call of an aclnn operator, and the handles that it owns.
#pragma once

#include <string>
#include <vector>

#include "csrc/launch/launch.h"
#include "csrc/stream/stream.h"

namespace npu {

// Interns a string, since CANN gets a pointer that must outlive the call. Only a few strings, such
// as layouts and the names of kernels, ever occur.
const char* intern(std::span<const char> text);

// A call is trivially copyable, so that the task queue can carry it. Its last holder must call
// release().
struct Call {
  // Creates the handles. The tensors must be on the stream's device, with dtypes that CANN has.
  Call(aclnn::Declaration& entry, detail::Planner planner, const Argument* arguments,
       aclrtStream stream);

  aclnnStatus plan(void* first_phase);
  aclnnStatus try_run();
  void run();
  // Runs as a queued task: the first phase if it has not run yet, then the second, then release().
  void operator()();
  void release() noexcept;

  std::vector<int64_t> shape_of(size_t position) const;
  // Returns the operator's name, with the dtypes and shapes of its tensors.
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
