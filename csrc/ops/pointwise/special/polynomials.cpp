// Orthogonal polynomials, by their recurrences.
#include "csrc/ops/pointwise/special/special.h"

namespace npu {
namespace {

// next(k, p(k), p(k - 1)) gives p(k + 1).
template <class Next>
Tensor three_term_recurrence(In degrees, In first, const Next& next) {
  constexpr int64_t kHighest = 1000;
  const Tensor degree = degrees.nan_to_num(-1).clamp(-1, kHighest + 1).to(at::kLong);
  const auto highest = degree.max().item<int64_t>();
  if (highest > kHighest) throw Refusal("the recurrence is too long for so high a degree");
  Tensor previous = at::ones_like(first);
  Tensor current = first;
  Tensor result = (degree == 0).to(at::kDouble);
  for (int64_t k = 1; k <= highest; ++k) {
    result = at::where(degree == k, current, result);
    previous = std::exchange(current, next(k, current, previous));
  }
  return result;
}

// The four kinds differ in p(1) = kSlope x + kOffset. A shifted one is over [0, 1].
template <int kSlope, int kOffset, bool kShifted>
Tensor chebyshev(In given, In degrees) {
  const Tensor x = kShifted ? given * 2 - 1 : given;
  return three_term_recurrence(
      degrees, x * kSlope + kOffset,
      [&](int64_t /*k*/, In p, In previous) { return x * p * 2 - previous; });
}

// kScale is 2 for the physicists' Hermite polynomials, and 1 for the probabilists'.
template <int kScale>
Tensor hermite(In x, In degrees) {
  return three_term_recurrence(degrees, x * kScale, [&](int64_t k, In p, In previous) {
    return (x * p - previous * k) * kScale;
  });
}

Tensor laguerre(In x, In degrees) {
  return three_term_recurrence(degrees, 1 - x, [&](int64_t k, In p, In previous) {
    return (((2 * k + 1) - x) * p - previous * k) / (k + 1);
  });
}

Tensor legendre(In x, In degrees) {
  return three_term_recurrence(degrees, x, [&](int64_t k, In p, In previous) {
    return (x * p * (2 * k + 1) - previous * k) / (k + 1);
  });
}

}  // namespace

ATEN_KERNELS {
  SPECIAL(special_chebyshev_polynomial_t, chebyshev<1, 0, false>);
  SPECIAL(special_chebyshev_polynomial_u, chebyshev<2, 0, false>);
  SPECIAL(special_chebyshev_polynomial_v, chebyshev<2, -1, false>);
  SPECIAL(special_chebyshev_polynomial_w, chebyshev<2, 1, false>);
  SPECIAL(special_shifted_chebyshev_polynomial_t, chebyshev<1, 0, true>);
  SPECIAL(special_shifted_chebyshev_polynomial_u, chebyshev<2, 0, true>);
  SPECIAL(special_shifted_chebyshev_polynomial_v, chebyshev<2, -1, true>);
  SPECIAL(special_shifted_chebyshev_polynomial_w, chebyshev<2, 1, true>);
  SPECIAL(special_hermite_polynomial_h, hermite<2>);
  SPECIAL(special_hermite_polynomial_he, hermite<1>);
  SPECIAL(special_laguerre_polynomial_l, laguerre);
  SPECIAL(special_legendre_polynomial_p, legendre);
}

}  // namespace npu
