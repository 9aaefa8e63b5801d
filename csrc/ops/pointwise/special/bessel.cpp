// Bessel and Airy functions.
#include "csrc/ops/pointwise/special/special.h"

namespace npu {
namespace {

// The sum over k of (sign x^2 / 4)^k (x / 2)^v / (k! Gamma(k + v + 1)): J for -1, and I for +1.
Tensor power_series(In x, double order, int sign, int terms) {
  const Tensor sum =
      series(x.square() * (sign / 4.0), terms, [&](int k) { return 1 / (k * (k + order)); });
  return sum * (x / 2).pow(order) / std::tgamma(order + 1);
}

// The mean of (1 + u w)^(v - 1/2), where u has a gamma distribution of shape v + 1/2. With w = 1 /
// 2x this is K divided by its leading asymptotic term, and with w = i / 2x the same for the Hankel
// function. The trapezoid rule in log u converges geometrically for every x.
Tensor laplace_integral(In w, double order) {
  constexpr double kStep = 0.3;
  const Tensor logs = at::arange(-90 / (2 * order + 1), 4, kStep, w.options().dtype(at::kDouble));
  const Tensor nodes = logs.exp();
  const Tensor weights = (logs * (order + 0.5) - nodes).exp_() * (kStep / std::tgamma(order + 0.5));
  std::vector<Tensor> parts = w.reshape({-1, 1}).split(items_per_chunk(nodes.numel()));
  for (Tensor& part : parts) part = ((part * nodes + 1).pow(order - 0.5) * weights).sum(-1);
  return at::cat(parts).view(w.sizes());
}

// For order 0, the quadrature nodes do not reach far enough for a tiny x. Below this threshold the
// first term of the series is exact.
constexpr double kTiny = 1e-9;

// K0(x) for x below kTiny.
Tensor logarithmic_pole(In x) { return (std::numbers::ln2 - std::numbers::egamma) - x.log(); }

// K(x) exp(x)
Tensor scaled_k(In x, double order) {
  Tensor value = (pi / 2 / x).sqrt_() * laplace_integral(0.5 / x, order);
  if (order == 0) value = at::where(x < kTiny, logarithmic_pole(x) * (x + 1), value);
  return value.masked_fill_(x == 0, INFINITY).masked_fill_(x < 0, NAN);
}

// J(x) + i Y(x)
Tensor hankel(In x, double order) {
  const Tensor integral = laplace_integral(at::complex(at::zeros_like(x), 0.5 / x), order);
  const c10::complex<double> phase_shift = c10::polar(1.0, -(order / 2 + 0.25) * pi);
  return at::polar((2 / pi / x).sqrt_(), x) * integral * phase_shift;
}

// I(x) exp(-|x|). Order 1 is an odd function.
template <int kOrder>
Tensor scaled_i(In x) {
  const Tensor size = x.abs();
  const Tensor asymptotic =
      series(size.reciprocal(), 20,
             [](int k) { return ((2 * k - 1) * (2 * k - 1) - 4 * kOrder) / (8.0 * k); }) /
      (size.sqrt() * std::sqrt(2 * pi));
  const Tensor value =
      at::where(size < 20, power_series(size, kOrder, 1, 40) * (-size).exp_(), asymptotic);
  return kOrder == 1 ? at::copysign(value, x) : value;
}

template <int kOrder>
Tensor bessel_i(In x) {
  return scaled_i<kOrder>(x) * x.abs().exp_();
}

template <int kOrder, bool kScaled>
Tensor bessel_k(In x) {
  return kScaled ? scaled_k(x, kOrder) : scaled_k(x, kOrder) * (-x).exp_();
}

template <int kOrder>
Tensor bessel_j(In x) {
  const Tensor asymptotic = at::real(hankel(x.abs(), kOrder));
  return at::where(x.abs() < 2, power_series(x, kOrder, -1, 14),
                   kOrder == 1 ? asymptotic * x.sign() : asymptotic);
}

template <int kOrder>
Tensor bessel_y(In x) {
  const Tensor value = at::imag(hankel(x, kOrder));
  if (kOrder == 0) return at::where(x < kTiny, logarithmic_pole(x) * (-2 / pi), value);
  return value.masked_fill(x == 0, -INFINITY);
}

Tensor spherical_j0(In x) {
  return (x.sin() / x).masked_fill_(x == 0, 1).masked_fill_(x.isinf(), 0);
}

Tensor airy(In x) {
  constexpr double kThird = 1.0 / 3;
  const Tensor size = x.abs();
  const Tensor phase = size.pow(1.5) * (2 * kThird);
  const Tensor decaying = scaled_k(phase, kThird) * (-phase).exp_() / pi;
  const Tensor oscillating = at::real(hankel(phase, kThird) * c10::polar(1.0, pi / 6));
  // Near 0 the integrals have a pole, and the function's linear approximation is accurate.
  const Tensor linear_part =
      1 / (std::cbrt(9) * std::tgamma(2 * kThird)) - x / (std::cbrt(3) * std::tgamma(kThird));
  return at::where(size < 1e-5, linear_part,
                   at::where(x > 0, decaying, oscillating) * (size * kThird).sqrt_())
      .masked_fill_(x.isinf(), NAN);
}

}  // namespace

ATEN_KERNELS {
  SPECIAL(i0, bessel_i<0>);
  SPECIAL(special_i1, bessel_i<1>);
  SPECIAL(special_i0e, scaled_i<0>);
  SPECIAL(special_i1e, scaled_i<1>);
  SPECIAL(special_modified_bessel_i0, bessel_i<0>);
  SPECIAL(special_modified_bessel_k0, bessel_k<0, false>);
  SPECIAL(special_scaled_modified_bessel_k0, bessel_k<0, true>);
  SPECIAL(special_bessel_j0, bessel_j<0>);
  SPECIAL(special_bessel_y0, bessel_y<0>);
  SPECIAL(special_modified_bessel_i1, bessel_i<1>);
  SPECIAL(special_modified_bessel_k1, bessel_k<1, false>);
  SPECIAL(special_scaled_modified_bessel_k1, bessel_k<1, true>);
  SPECIAL(special_bessel_j1, bessel_j<1>);
  SPECIAL(special_bessel_y1, bessel_y<1>);
  SPECIAL(special_spherical_bessel_j0, spherical_j0);
  SPECIAL(special_airy_ai, airy);
}

}  // namespace npu
