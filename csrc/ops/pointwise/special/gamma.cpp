// The gamma function, the error function, and their relatives.
#include "csrc/ops/pointwise/special/special.h"

namespace npu {
namespace {

// The Bernoulli numbers B(2), B(4), ...
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

// Recurrences shift an argument up by this much, where the asymptotic series are accurate to the
// last digit.
constexpr int kShift = 10;

// The sum over k from 1 of B(2k) / (divisor(k) x^2k).
template <class Divisor>
Tensor bernoulli_series(In x, const Divisor& divisor) {
  const Tensor inverse_square = x.pow(-2);
  Tensor sum = at::zeros_like(x);
  for (int k = kBernoulli.size(); k > 0; --k)
    sum.add_(kBernoulli[k - 1] / divisor(k)).mul_(inverse_square);
  return sum;
}

// Returns x, x + 1, ... as [..., kShift].
Tensor steps_from(In x) { return x.unsqueeze(-1) + arange_on(kShift, x); }

Tensor is_pole(In x) { return (x <= 0) & (x == x.floor()); }

// Returns pi (x - round(x)). Reducing x first avoids the rounding error of pi x.
Tensor reduced_pi_times(In x) { return (x - x.round()) * pi; }

// Stirling's series would cancel within this distance of the zeros of log Gamma, 1 and 2.
constexpr double kNearZero = 0.05;

// log Gamma(2 + t) for |t| < kNearZero, by its Taylor series.
Tensor log_gamma_near_two(In t) {
  Tensor sum = at::zeros_like(t);
  for (int k = 11; k >= 2; --k)
    sum.add_((std::riemann_zeta(k) - 1) / (k % 2 == 0 ? k : -k)).mul_(t);
  return sum.add_(1 - std::numbers::egamma).mul_(t);
}

Tensor log_gamma(In x) {
  const Tensor positive = at::where(x < 0, 1 - x, x);
  const Tensor z = positive + kShift;
  const Tensor stirling = (z - 0.5) * z.log() - z + std::log(2 * pi) / 2 +
                          z * bernoulli_series(z, [](int k) { return 2 * k * (2 * k - 1); });
  const Tensor is_low = positive < 1.5;
  const Tensor offset = at::where(is_low, positive - 1, positive - 2);
  const Tensor direct =
      at::where(offset.abs() < kNearZero, log_gamma_near_two(offset) - offset.log1p() * is_low,
                stirling - steps_from(positive).log_().sum(-1));
  return at::where(x < 0, std::log(pi) - reduced_pi_times(x).sin().abs().log() - direct, direct)
      .masked_fill_(x.isinf() | is_pole(x), INFINITY);
}

Tensor digamma(In x) {
  const Tensor positive = at::where(x < 0, 1 - x, x);
  const Tensor z = positive + kShift;
  const Tensor direct = z.log() - 0.5 / z - bernoulli_series(z, [](int k) { return 2 * k; }) -
                        steps_from(positive).reciprocal_().sum(-1);
  return at::where(x < 0, (direct - pi / reduced_pi_times(x).tan()).masked_fill_(is_pole(x), NAN),
                   at::where(x == 0, -1 / x, direct));
}

// The Hurwitz zeta function, by Euler-Maclaurin summation. Terms are first added until q is
// positive.
Tensor zeta(In exponent, In q) {
  const Tensor s = exponent.clamp_max(1e30);  // as good as infinite, but its square is finite
  constexpr int64_t kMostNegative = 1000;
  const auto negative_terms =
      (-q).nan_to_num(0, 0, 0).clamp(0, kMostNegative + 1).ceil_().max().item<int64_t>();
  if (negative_terms > kMostNegative)
    throw Refusal("the series is too long for so negative an argument");
  Tensor sum = at::zeros_like(q);
  Tensor z = q;
  for (int64_t taken = 0; taken < negative_terms + kShift; taken += kShift, z = z + kShift)
    sum.add_(steps_from(z).pow(-s.unsqueeze(-1)).sum(-1));
  Tensor term = z.pow(-s);
  sum.add_(z.pow(1 - s) / (s - 1) + term / 2);
  term = term * s / (z * 2);
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    sum.add_(term, kBernoulli[k - 1]);
    term = term * (s + (2 * k - 1)) * (s + 2 * k) / (z * z * ((2 * k + 1) * (2 * k + 2)));
  }
  return sum.masked_fill_((q <= 0) & (s != s.floor()), NAN)
      .masked_fill_(is_pole(q), INFINITY)
      .masked_fill_(s < 1, NAN)
      .masked_fill_(s == 1, INFINITY);
}

Tensor polygamma(int64_t order, In x) {
  if (order == 0) return npu::digamma(x);
  if (order == 1) {
    const Tensor direct = zeta(at::full_like(x, 2), at::where(x < 0, 1 - x, x));
    return at::where(x < 0, (pi / reduced_pi_times(x).sin()).square_() - direct, direct);
  }
  const double factorial = std::tgamma(static_cast<double>(order) + 1);
  return zeta(at::full_like(x, order + 1), x) * (order % 2 == 1 ? factorial : -factorial);
}

// The upper incomplete gamma function for a near 0 and x < a + 1. The lower one is nearly 1 there,
// so subtracting it from 1 would cancel.
Tensor upper_gamma_near_zero(In a, In x) {
  const Tensor logarithm = a * x.log() - (log_gamma_near_two(a) - a.log1p());
  Tensor sum = at::zeros_like(x);
  for (int k = 20; k > 0; --k) sum.add_((a + k).reciprocal_()).mul_(x).div_(-k);
  return -logarithm.expm1() - logarithm.exp() * a * sum;
}

// A series gives the lower function for a small x, and a continued fraction gives the upper one for
// a large x.
template <bool kUpper>
Tensor incomplete_gamma(In a, In x) {
  constexpr double kLargest = 1e5;
  const auto largest = a.nan_to_num(0, 0, 0).max().item<double>();
  if (largest > kLargest) throw Refusal("the series is too long for so large an argument");
  const Tensor by_series = x < a + 1;
  Tensor lower = at::ones_like(x);
  Tensor fraction = at::zeros_like(x);
  for (int k = 90 + static_cast<int>(9 * std::sqrt(std::max(largest, 0.0))); k > 0; --k) {
    lower = lower * x / (a + k) + 1;
    fraction = (a - k) * k / (x - a + (2 * k + 1) + fraction);
  }
  const Tensor part = (a * x.log() - x - log_gamma(a)).exp_() *
                      at::where(by_series, lower / a, (x - a + 1 + fraction).reciprocal_());
  const Tensor none_below = (x == 0) | (a == INFINITY);
  const Tensor all_below = (a == 0) | (x == INFINITY);
  Tensor result = at::where(by_series == kUpper, 1 - part, part);
  if (kUpper) result = at::where(by_series & (a < kNearZero), upper_gamma_near_zero(a, x), result);
  return result.masked_fill_(none_below, kUpper ? 1 : 0)
      .masked_fill_(all_below, kUpper ? 0 : 1)
      .masked_fill_(~((a >= 0) & (x >= 0)) | (none_below & all_below & (a == x)), NAN);
}

Tensor scaled_erfc(In x) {
  const Tensor far = series(x.pow(-2), 10, [](int k) { return 0.5 - k; }) / (x * std::sqrt(pi));
  return at::where(x < 20, x.square().exp_() * x.erfc(), far);
}

// Newton's method on the logarithm of the lower tail, which is concave.
Tensor normal_quantile(In p) {
  const Tensor target = at::minimum(p, 1 - p).log_();
  Tensor x = -(target * -2).sqrt_();
  for (int round = 0; round < 7; ++round) {
    const Tensor tail = scaled_erfc(x / -std::numbers::sqrt2) / 2;  // over exp(-x^2 / 2)
    x = x - (tail.log() - x * x / 2 - target) * tail * std::sqrt(2 * pi);
  }
  x.masked_fill_(target.isinf(), -INFINITY);
  x = at::where(p > 0.5, -x, x);
  // The logarithm loses the digits of a result near 0. One more Newton step, on erf, recovers them.
  const Tensor excess = (x / std::numbers::sqrt2).erf() / 2 - (p - 0.5);
  return at::where(x.abs() < 0.5, x - excess * (x * x / 2).exp() * std::sqrt(2 * pi), x)
      .masked_fill_(p == 0.5, 0);
}

}  // namespace

ATEN_KERNELS {
  SPECIAL(lgamma, log_gamma);
  SPECIAL(digamma, digamma);
  define_structured<at::meta::structured_polygamma>("polygamma", InFloat64<polygamma>());
  SPECIAL(igamma, incomplete_gamma<false>);
  SPECIAL(igammac, incomplete_gamma<true>);
  SPECIAL(special_zeta, zeta);
  SPECIAL(special_erfcx, scaled_erfc);
  SPECIAL(special_ndtri, normal_quantile);
  define(
      "mvlgamma.out", +[](In self, int64_t order, Tensor& out) -> Tensor& {
        return copy_to_out(self.mvlgamma(order), out);
      });
}

}  // namespace npu
