// Exports the two phases to custom operator libraries.
#include "emulator/opapi/custom.h"

aclnnStatus npuEmuPlan(const emu::Operator* op, const emu::Word* arguments,
                       uint64_t* workspace_size, aclOpExecutor** executor) {
  return emu::plan(*op, arguments, workspace_size, executor);
}

aclnnStatus npuEmuLaunch(const emu::Operator* op, void* workspace, uint64_t workspace_size,
                         aclOpExecutor* executor, aclrtStream stream) {
  return emu::launch(*op, workspace, workspace_size, executor, stream);
}
