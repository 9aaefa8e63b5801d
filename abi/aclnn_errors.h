// The statuses that aclnn entries pass on from the layers below them. acl_types.h has the others.
#pragma once

#include "abi/acl_types.h"

inline constexpr aclnnStatus ACLNN_ERR_RUNTIME_ERROR = 361001;
inline constexpr aclnnStatus ACLNN_ERR_INNER = 561000;
inline constexpr aclnnStatus ACLNN_ERR_INNER_INFERSHAPE_ERROR = 561001;
