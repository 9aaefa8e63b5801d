// Wrapping, rounding and range checks for scalars.
#include "csrc/launch/scalars.h"

#include <cmath>
#include <limits>

namespace npu {
namespace {

template <class Integer>
c10::Scalar wrapped(const c10::Scalar& value) {
  const uint64_t bits = value.type() == c10::kUInt64 ? value.toUInt64() : value.toLong();
  return static_cast<int64_t>(static_cast<Integer>(bits));
}

template <class Real>
c10::Scalar rounded(const c10::Scalar& value) {
  const double exact = value.toDouble();
  const double nearest = static_cast<float>(static_cast<Real>(static_cast<float>(exact)));
  // A large integer may have been rounded already on its way to float64.
  return nearest == exact && std::abs(exact) < 0x1p53 ? value : nearest;
}

template <class Real>
bool is_abnormal(double value) {
  const double size = std::abs(value);
  return size != 0 && std::isfinite(size) &&
         (size < static_cast<float>(std::numeric_limits<Real>::min()) ||
          size > static_cast<float>(std::numeric_limits<Real>::max()));
}

}  // namespace

c10::Scalar fit(const c10::Scalar& value, c10::ScalarType dtype) {
  switch (dtype) {
#define FIT(type, name)       \
  case c10::ScalarType::name: \
    return value.to<type>();
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(FIT)
#undef FIT
    default:
      return value;
  }
}

c10::Scalar converted(const c10::Scalar& value, c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kByte:
      return wrapped<uint8_t>(value);
    case c10::kChar:
      return wrapped<int8_t>(value);
    case c10::kShort:
      return wrapped<int16_t>(value);
    case c10::kUInt16:
      return wrapped<uint16_t>(value);
    case c10::kInt:
      return wrapped<int32_t>(value);
    case c10::kUInt32:
      return wrapped<uint32_t>(value);
    case c10::kHalf:
      return rounded<c10::Half>(value);
    case c10::kBFloat16:
      return rounded<c10::BFloat16>(value);
    case c10::kFloat:
      return rounded<float>(value);
    case c10::kDouble:
      return value.type() == c10::kUInt64 ? value.toDouble() : value;
    default:
      return value;
  }
}

bool leaves_normal_range(const c10::Scalar& value, c10::ScalarType dtype) {
  if (!is_16_bit_float(dtype) || value.isComplex()) return false;
  return dtype == c10::kHalf ? is_abnormal<c10::Half>(value.toDouble())
                             : is_abnormal<c10::BFloat16>(value.toDouble());
}

}  // namespace npu
