// The forward and backward kernels of batch norm over contiguous planes.
#include "emulator/ops/norm/batch_norm_planes.h"

#include <cmath>

#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

constexpr int64_t kChunk = 1024;  // few enough terms to add up in float32

struct Sums {
  double first = 0, products = 0;
};

// Adds sum(a - a_centre) and sum((a - a_centre) * (b - b_centre)) to `sums`.
VECTORIZED void accumulate(const float* a, float a_centre, const float* b, float b_centre,
                           int64_t count, Sums& sums) {
  for (int64_t start = 0; start < count; start += kChunk) {
    const int64_t end = std::min(start + kChunk, count);
    float first = 0;
    float products = 0;
#pragma omp simd reduction(+ : first, products)
    for (int64_t i = start; i < end; ++i) {
      first += a[i] - a_centre;
      products += (a[i] - a_centre) * (b[i] - b_centre);
    }
    sums.first += first;
    sums.products += products;
  }
}

VECTORIZED void normalize(const float* x, float mean, float gain, float bias, float* y,
                          int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * gain + bias;
}

VECTORIZED void input_gradient_row(const float* grad, float grad_mean, const float* x, float mean,
                                   float slope, float gain, float* result, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    result[i] = (grad[i] - grad_mean - (x[i] - mean) * slope) * gain;
  }
}

// Views a tensor with a row for each plane. The planes of one channel are `channels` rows apart.
struct Planes {
  explicit Planes(In input)
      : batch(input.size(0)),
        channels(input.size(1)),
        rows(batch * channels),
        area(input.numel() / rows) {}

  Tensor of(In tensor) const { return tensor.view({rows, area}); }
  double count() const { return static_cast<double>(batch * area); }

  int64_t batch, channels, rows, area;
};

}  // namespace

bool suits_plane_kernels(In input, std::initializer_list<Tensor> others) {
  constexpr int64_t kLeastArea = 32;
  const auto fits = [&](In tensor) {
    return tensor.defined() && tensor.sizes() == input.sizes() && tensor.is_contiguous();
  };
  return input.numel() > 0 && input.numel() >= kLeastArea * input.size(0) * input.size(1) &&
         fits(input) && std::ranges::all_of(others, fits);
}

std::pair<Tensor, Tensor> normalize_planes(In input, In weight, In bias, double eps,
                                           bool sums_squares, In out) {
  const Planes planes(input);
  const RowReader x(planes.of(input));
  const RowWriter y(planes.of(out));
  const Tensor means = at::empty_like(weight);
  const Tensor variances = at::empty_like(weight);
  for_each_row<1>(planes.channels, planes.area, [&](int64_t channel, const auto& buffers) {
    const auto sums_around = [&](float centre) {
      Sums sums;
      for (int64_t row = channel; row < planes.rows; row += planes.channels) {
        const float* values = x.read(row, buffers[0]);
        accumulate(values, centre, values, centre, planes.area, sums);
      }
      return sums;
    };
    // The second pass also corrects the rounding error of the first.
    const auto guess = static_cast<float>(sums_around(0).first / planes.count());
    const Sums sums = sums_around(guess);
    const double error = std::isfinite(guess) ? sums.first / planes.count() : 0;
    const auto mean = static_cast<float>(guess + error);
    double variance = std::max(sums.products / planes.count() - error * error, 0.0);
    if (sums_squares) {
      const double squared_mean = static_cast<double>(mean) * mean;
      variance = static_cast<float>(variance + squared_mean) - static_cast<float>(squared_mean);
    }
    means.data_ptr<float>()[channel] = mean;
    variances.data_ptr<float>()[channel] = static_cast<float>(variance);

    const auto gain =
        static_cast<float>(weight.const_data_ptr<float>()[channel] / std::sqrt(variance + eps));
    for (int64_t row = channel; row < planes.rows; row += planes.channels) {
      float* result = y.destination(row, buffers[0]);
      normalize(x.read(row, buffers[0]), mean, gain, bias.const_data_ptr<float>()[channel], result,
                planes.area);
      y.write(row, result);
    }
  });
  return {means, variances};
}

std::pair<Tensor, Tensor> normalize_planes_backward(In grad, In input, In weight, In mean,
                                                    In invstd, In grad_input) {
  const Planes planes(input);
  const RowReader dy(planes.of(grad));
  const RowReader x(planes.of(input));
  const RowWriter dx(planes.of(grad_input));
  const Tensor grad_weight = at::empty_like(weight);
  const Tensor grad_bias = at::empty_like(weight);
  for_each_row<2>(planes.channels, planes.area, [&](int64_t channel, const auto& buffers) {
    const float centre = mean.const_data_ptr<float>()[channel];
    const float scale = invstd.const_data_ptr<float>()[channel];
    Sums sums;
    for (int64_t row = channel; row < planes.rows; row += planes.channels) {
      accumulate(dy.read(row, buffers[0]), 0, x.read(row, buffers[1]), centre, planes.area, sums);
    }
    grad_weight.data_ptr<float>()[channel] = static_cast<float>(sums.products * scale);
    grad_bias.data_ptr<float>()[channel] = static_cast<float>(sums.first);

    const auto grad_mean = static_cast<float>(sums.first / planes.count());
    const auto slope = static_cast<float>(sums.products / planes.count() * scale * scale);
    const float gain = scale * weight.const_data_ptr<float>()[channel];
    for (int64_t row = channel; row < planes.rows; row += planes.channels) {
      float* result = dx.destination(row, buffers[0]);
      input_gradient_row(dy.read(row, buffers[0]), grad_mean, x.read(row, buffers[1]), centre,
                         slope, gain, result, planes.area);
      dx.write(row, result);
    }
  });
  return {grad_weight, grad_bias};
}

}  // namespace emu
