// Promotes two dtypes as CANN does.
#include "emulator/opapi/dtype_promotion.h"

#include <algorithm>
#include <array>

namespace emu {
namespace {

// Apart from the exceptions in promote(), the later of two dtypes in this order holds both.
constexpr std::array kPromotionOrder{
    ACL_BOOL, ACL_UINT8, ACL_INT8,   ACL_INT16,     ACL_INT32,     ACL_INT64,     ACL_FLOAT16,
    ACL_BF16, ACL_FLOAT, ACL_DOUBLE, ACL_COMPLEX32, ACL_COMPLEX64, ACL_COMPLEX128};

aclDataType complex_of(aclDataType real) {
  if (real == ACL_DOUBLE) return ACL_COMPLEX128;
  return real == ACL_FLOAT || real == ACL_BF16 ? ACL_COMPLEX64 : ACL_COMPLEX32;
}

}  // namespace

aclDataType promote(aclDataType first, aclDataType second) {
  if (first == second) return first;
  // The wide unsigned integers promote only as the first operand of a complex number.
  if (second == ACL_COMPLEX64 || second == ACL_COMPLEX128) {
    if (first == ACL_UINT16 || first == ACL_UINT32) return second;
    if (first == ACL_UINT64) return ACL_COMPLEX128;
  }
  const auto* one = std::ranges::find(kPromotionOrder, first);
  const auto* other = std::ranges::find(kPromotionOrder, second);
  if (std::max(one, other) == kPromotionOrder.end()) return ACL_DT_UNDEFINED;
  const aclDataType lower = *std::min(one, other);
  const aclDataType higher = *std::max(one, other);
  if (lower == ACL_UINT8 && higher == ACL_INT8) return ACL_INT16;
  if (lower == ACL_FLOAT16 && higher == ACL_BF16) return ACL_FLOAT;
  return is_complex(higher) && !is_complex(lower) ? promote(complex_of(lower), higher) : higher;
}

aclDataType promote_scalar(aclDataType tensor, aclDataType scalar) {
  if (is_complex(tensor)) return tensor;
  if (is_complex(scalar)) return is_floating(tensor) ? complex_of(tensor) : ACL_COMPLEX64;
  if (is_floating(tensor)) return tensor;
  if (is_floating(scalar)) return promote(tensor, ACL_FLOAT);
  return tensor == ACL_BOOL ? promote(tensor, scalar) : tensor;
}

}  // namespace emu
