// Fourier transforms. CANN has no entry for them, so they run as matmuls on the cube unit.
#include <ATen/native/SpectralOpsUtils.h>
#include <numbers>
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/settings.h"

namespace npu {
namespace {

// Up to this length, a transform is a single matmul with the DFT matrix.
constexpr int64_t kLongestDirect = 256;

// Returns exp(sign * 2 pi i * steps / period). The steps are reduced as integers, which is exact.
Tensor twiddle_factors(In steps, int64_t period, int sign, In model) {
  const Tensor centred = (steps + period / 2).remainder_(period).sub_(period / 2);
  const ScalarType real = c10::toRealValueType(model.scalar_type());
  // A short table is computed in float64, which is cheap there. Its rounding error would affect
  // every element of the signal.
  const Tensor angles = centred.to(period <= kLongestDirect ? at::kDouble : real) *
                        (sign * 2 * std::numbers::pi / static_cast<double>(period));
  return at::complex(angles.cos().to(real), angles.sin().to(real));
}

Tensor twiddle_matrix(int64_t rows, int64_t columns, int64_t period, int sign, In model) {
  return twiddle_factors(arange_on(rows, model).unsqueeze(1) * arange_on(columns, model), period,
                         sign, model);
}

Tensor fft_last_dim(In x, int sign);

// Bluestein's algorithm, for a length with no small factor. It rewrites the transform as a
// convolution, which is computed at a power-of-two length.
Tensor bluestein_fft(In x, int sign) {
  const int64_t length = x.size(-1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Tensor chirp = twiddle_factors(arange_on(length, x).square(), 2 * length, sign, x);
  const Tensor filter =
      at::cat({chirp, chirp.new_zeros({padded - 2 * length + 1}), chirp.slice(0, 1).flip(0)})
          .conj();
  const Tensor spectrum = fft_last_dim(at::constant_pad_nd(x * chirp, {0, padded - length}), -1) *
                          fft_last_dim(filter, -1);
  return fft_last_dim(spectrum, 1).narrow(-1, 0, length) * (chirp / padded);
}

// The unnormalized transform along the last dimension. A long one is split by the Cooley-Tukey
// algorithm.
Tensor fft_last_dim(In x, int sign) {
  const int64_t length = x.size(-1);
  if (length <= kLongestDirect)
    return x.reshape({-1, length})
        .mm(twiddle_matrix(length, length, length, sign, x))
        .view(x.sizes());
  int64_t rows = std::min(kLongestDirect, static_cast<int64_t>(std::sqrt(length)));
  while (length % rows != 0) --rows;
  if (rows == 1) return bluestein_fft(x, sign);
  const int64_t columns = length / rows;
  const Tensor down = fft_last_dim(x.reshape({-1, rows, columns}).mT(), sign).mT();
  return fft_last_dim(down * twiddle_matrix(rows, columns, length, sign, x), sign)
      .mT()
      .reshape(x.sizes());
}

Tensor fft_dims(In self, IntArrayRef dims, int sign) {
  const ExactMatmulGuard exact;
  Tensor result = self.to(c10::toComplexType(c10::toRealValueType(accumulation_type(self))));
  for (const int64_t dim : dims) {
    if (self.numel() > 0) result = fft_last_dim(result.movedim(dim, -1), sign).movedim(-1, dim);
  }
  return result;
}

// `signal` gives the transformed lengths, by which the result is normalized.
Tensor normalize_fft(In result, In signal, IntArrayRef dims, int64_t normalization,
                     ScalarType dtype) {
  using Mode = at::native::fft_norm_mode;
  double count = 1;
  for (const int64_t dim : dims) count *= static_cast<double>(signal.size(dim));
  const auto mode = static_cast<Mode>(normalization);
  return (result * (mode == Mode::none   ? 1
                    : mode == Mode::by_n ? 1 / count
                                         : 1 / std::sqrt(count)))
      .to(dtype)
      .contiguous();
}

Tensor complex_to_complex(In self, IntArrayRef dims, int64_t normalization, bool forward) {
  TORCH_CHECK(self.is_complex(), "_fft_c2c expects a complex input, but got ", self.scalar_type());
  return normalize_fft(fft_dims(self, dims, forward ? -1 : 1), self, dims, normalization,
                       self.scalar_type());
}

Tensor real_to_complex(In self, IntArrayRef dims, int64_t normalization, bool one_sided) {
  TORCH_CHECK(self.is_floating_point() && !dims.empty(),
              "_fft_r2c expects a real input and a dimension");
  Tensor half = fft_dims(self, dims.back(), -1);
  if (one_sided) half = half.narrow(dims.back(), 0, self.size(dims.back()) / 2 + 1);
  return normalize_fft(fft_dims(half, dims.slice(0, dims.size() - 1), -1), self, dims,
                       normalization, c10::toComplexType(self.scalar_type()));
}

Tensor complex_to_real(In self, IntArrayRef dims, int64_t normalization, int64_t length) {
  TORCH_CHECK(self.is_complex() && !dims.empty(),
              "_fft_c2r expects a complex input and a dimension");
  const int64_t last = dims.back();
  const Tensor half =
      fft_dims(self.narrow(last, 0, length / 2 + 1), dims.slice(0, dims.size() - 1), 1);
  const Tensor signal =
      at::cat({half, half.slice(last, 1, (length + 1) / 2).flip(last).conj()}, last);
  return normalize_fft(at::real(fft_dims(signal, last, 1)), signal, dims, normalization,
                       c10::toRealValueType(self.scalar_type()));
}

}  // namespace

ATEN_KERNELS {
  define("_fft_c2c", complex_to_complex);
  define("_fft_r2c", real_to_complex);
  define("_fft_c2r", complex_to_real);
}

}  // namespace npu
