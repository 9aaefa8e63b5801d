// CANN's rules for promoting and casting dtypes, from opbase's data_type_utils.h.
#pragma once

#include "abi/acl_types.h"

namespace emu {

constexpr bool is_complex(aclDataType dtype) {
  return dtype == ACL_COMPLEX32 || dtype == ACL_COMPLEX64 || dtype == ACL_COMPLEX128;
}

constexpr bool is_floating(aclDataType dtype) {
  return dtype == ACL_FLOAT || dtype == ACL_FLOAT16 || dtype == ACL_BF16 || dtype == ACL_DOUBLE ||
         (dtype >= ACL_HIFLOAT8 && dtype <= ACL_FLOAT4_E1M2);
}

// Neither bool nor int4 counts.
constexpr bool is_integer(aclDataType dtype) { return dtype >= ACL_INT8 && dtype <= ACL_UINT64; }

constexpr bool can_cast(aclDataType from, aclDataType to) {
  return (is_complex(to) || !is_complex(from)) && !(is_floating(from) && is_integer(to)) &&
         (from == ACL_BOOL || to != ACL_BOOL);
}

// Returns ACL_DT_UNDEFINED if the two have no common dtype.
aclDataType promote(aclDataType first, aclDataType second);

// PyTorch's rule, which many entries follow: a scalar matters only if its category is higher.
aclDataType promote_scalar(aclDataType tensor, aclDataType scalar);

}  // namespace emu
