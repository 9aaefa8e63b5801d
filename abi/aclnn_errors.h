// The statuses that aclnn entries forward from CANN's lower layers. acl_types.h has the others.
#pragma once

#include "abi/acl_types.h"

inline constexpr aclnnStatus ACLNN_ERR_RUNTIME_ERROR = 361001;
inline constexpr aclnnStatus ACLNN_ERR_INNER = 561000;
inline constexpr aclnnStatus ACLNN_ERR_INNER_INFERSHAPE_ERROR = 561001;
