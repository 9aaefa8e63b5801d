#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(InplaceQuantScatter, INOUT aclTensor* selfRef, const aclTensor* indices,
      const aclTensor* updates, const aclTensor* quantScales, OPT const aclTensor* quantZeroPoints,
      int64_t axis, int64_t quantAxis, int64_t reduction);
ACLNN(InplaceQuantScatterV2, INOUT aclTensor* selfRef, const aclTensor* indices,
      const aclTensor* updates, const aclTensor* quantScales, OPT const aclTensor* quantZeroPoints,
      int64_t axis, int64_t quantAxis, int64_t reduction, const char* roundMode);
ACLNN(InplaceScatterUpdate, INOUT aclTensor* data, const aclTensor* indices,
      const aclTensor* updates, int64_t axis);
ACLNN(ScatterNdUpdate, INOUT aclTensor* varRef, const aclTensor* indices, const aclTensor* updates);

}  // namespace aclnn
