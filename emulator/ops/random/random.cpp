// Random operators, which are functions of a seed and an offset. The emulator has its own
// generator, so a card draws different values from the same seed.
#include "abi/aclnn/random.h"

#include <ATen/core/PhiloxRNGEngine.h>

#include <cmath>
#include <numbers>

#include "emulator/numerics/parallel.h"
#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

class RandomBits {
 public:
  // Callers advance the offset by a small step whatever the tensor's size, so the offset selects
  // Philox's subsequence.
  RandomBits(uint64_t seed, uint64_t offset, uint64_t chunk) : engine_(seed, offset, chunk << 32) {}

  uint64_t word() { return uint64_t{engine_()} << 32 | engine_(); }

  // Returns a uniform value in [0, 1).
  template <class Real>
  Real unit() {
    if constexpr (std::is_same_v<Real, float>) return static_cast<float>(engine_() >> 8) * 0x1p-24F;
    return static_cast<Real>(static_cast<double>(word() >> 11) * 0x1p-53);
  }

 private:
  at::Philox4_32 engine_;
};

// The values depend neither on the number of threads nor on the layout of the output.
template <class T, class Draw>
Tensor sample(IntArrayRef sizes, uint64_t seed, uint64_t offset, const Draw& draw) {
  constexpr int64_t kChunk = 8192;
  Tensor values = at::empty(sizes, c10::CppTypeToScalarType<T>::value);
  T* data = values.mutable_data_ptr<T>();
  const int64_t count = values.numel();
  parallel_for((count + kChunk - 1) / kChunk, 4, [&](int64_t first, int64_t last) {
    for (int64_t chunk = first; chunk < last; ++chunk) {
      RandomBits bits(seed, offset, chunk);
      const int64_t end = std::min(count, (chunk + 1) * kChunk);
      for (int64_t i = chunk * kChunk; i < end; ++i) data[i] = draw(bits);
    }
  });
  return values;
}

template <class Real>
Tensor uniform(IntArrayRef sizes, uint64_t seed, uint64_t offset) {
  return sample<Real>(sizes, seed, offset, [](RandomBits& bits) { return bits.unit<Real>(); });
}

// The Box-Muller transform, computed with ATen's vectorized functions.
template <class Real>
Tensor normal(IntArrayRef sizes, uint64_t seed, uint64_t offset) {
  const int64_t count = c10::multiply_integers(sizes);
  const Tensor draws = uniform<Real>({2, (count + 1) / 2}, seed, offset);
  const Tensor radius = draws[0].neg_().log1p_().mul_(-2).sqrt_();
  const Tensor angle = draws[1].mul_(2 * std::numbers::pi);
  return at::cat({angle.cos().mul_(radius), angle.sin().mul_(radius)})
      .narrow(0, 0, count)
      .view(sizes);
}

void fill_uniform(Out self, double from, double to, uint64_t seed, uint64_t offset) {
  // The generator of the A2 and A3 has no float64.
  const Family family = operator_settings().chip.family;
  const bool in_float64 =
      self.scalar_type() == at::kDouble && family != Family::kA2 && family != Family::kA3;
  const Tensor unit = in_float64 ? uniform<double>(self.sizes(), seed, offset)
                                 : uniform<float>(self.sizes(), seed, offset);
  self.copy_(unit.mul_(to - from).add_(from));
  // The upper bound is exclusive, so rounding must not reach it.
  if (self.is_floating_point()) self.masked_fill_(self == to, from);
}

void fill_normal(Out self, float mean, float stddev, int64_t seed, int64_t offset) {
  const Tensor standard = self.scalar_type() == at::kDouble
                              ? normal<double>(self.sizes(), seed, offset)
                              : normal<float>(self.sizes(), seed, offset);
  self.copy_(standard.mul_(stddev).add_(mean));
}

// CANN draws a float32 between the bounds, and casts it, which truncates towards zero. For a
// boolean it rounds.
void fill_integers(Out self, int64_t from, int64_t to, int64_t seed, int64_t offset) {
  TORCH_CHECK(from < to, "from is ", from, ", which is not less than to, ", to);
  const auto low = static_cast<float>(from);
  const auto high = static_cast<float>(to);
  const float largest = std::nextafter(high, low);
  const Tensor draws = sample<float>(self.sizes(), seed, offset, [&](RandomBits& bits) {
    return std::min(low + (high - low) * bits.unit<float>(), largest);
  });
  self.copy_(self.scalar_type() == at::kBool ? draws.round_() : draws.to(at::kLong));
}

void multinomial_kernel(In self, int64_t count, bool replacement, int64_t seed, int64_t offset,
                        Out out) {
  const Tensor weights = self.to(at::kDouble).contiguous();
  const Tensor totals = weights.sum(-1, /*keepdim=*/true);
  TORCH_CHECK(
      weights.ge(0).all().item<bool>() && (totals.isfinite() & totals.gt(0)).all().item<bool>(),
      "the probabilities contain inf, nan or a negative number, or sum to 0");
  if (replacement) {
    const Tensor bounds = weights.cumsum(-1);
    const Tensor points = uniform<double>(out.sizes(), seed, offset) * bounds.slice(-1, -1);
    return store(out, at::searchsorted(bounds, points, false, /*right=*/true));
  }
  // Sample without replacement by taking the largest weights after dividing each by an exponential
  // variate.
  const Tensor times = uniform<double>(self.sizes(), seed, offset).log_().neg_();
  store(out, std::get<1>((weights / times).topk(count)));
}

// Writes a bit for each element, lowest bit first. A 1 keeps the element.
void dropout_mask(IntArrayRef shape, double drop, int64_t seed, int64_t offset, Out out) {
  const int64_t bytes = (c10::multiply_integers(shape) + 127) / 128 * 16;
  TORCH_CHECK(out.numel() >= bytes, "out needs ", bytes, " bytes");
  out.copy_(sample<uint8_t>(out.sizes(), seed, offset, [&](RandomBits& bits) {
    unsigned byte = 0;
    for (int bit = 0; bit < 8; ++bit) byte |= unsigned{bits.unit<float>() >= drop} << bit;
    return static_cast<uint8_t>(byte);
  }));
}

int64_t first_int64(In tensor) {
  TORCH_CHECK(tensor.numel() > 0, "a seed or an offset is empty");
  return *static_cast<const int64_t*>(tensor.const_data_ptr());
}

}  // namespace

KERNEL(InplaceUniform, [](Out self, double from, double to, uint64_t seed, uint64_t offset) {
  fill_uniform(self, from, to, seed, offset);
});
KERNEL(InplaceUniformTensor,
       [](Out self, double from, double to, In seed, In base, uint64_t offset) {
         fill_uniform(self, from, to, first_int64(seed), first_int64(base) + offset);
       });

KERNEL(InplaceNormal, [](Out self, float mean, float stddev, int64_t seed, int64_t offset) {
  fill_normal(self, mean, stddev, seed, offset);
});
KERNEL(InplaceNormalTensor,
       [](Out self, float mean, float stddev, In seed, In base, int64_t offset) {
         fill_normal(self, mean, stddev, first_int64(seed), first_int64(base) + offset);
       });

KERNEL(InplaceRandom, [](Out self, int64_t from, int64_t to, int64_t seed, int64_t offset) {
  fill_integers(self, from, to, seed, offset);
});
KERNEL(InplaceRandomTensor,
       [](Out self, int64_t from, int64_t to, In seed, In base, int64_t offset) {
         fill_integers(self, from, to, first_int64(seed), first_int64(base) + offset);
       });

KERNEL(Multinomial,
       [](In self, int64_t count, bool replacement, int64_t seed, int64_t offset, Out out) {
         multinomial_kernel(self, count, replacement, seed, offset, out);
       });
KERNEL(MultinomialTensor, [](In self, int64_t count, bool replacement, In seed, In base,
                             int64_t offset, Out out) {
  multinomial_kernel(self, count, replacement, first_int64(seed), first_int64(base) + offset, out);
});

KERNEL(DropoutGenMaskV2,
       [](IntArrayRef shape, double drop, int64_t seed, int64_t offset, ScalarType /*precision*/,
          Out out) { dropout_mask(shape, drop, seed, offset, out); });
KERNEL(DropoutGenMaskV2Tensor, [](IntArrayRef shape, double drop, In seed, In base, int64_t offset,
                                  ScalarType /*precision*/, Out out) {
  dropout_mask(shape, drop, first_int64(seed), first_int64(base) + offset, out);
});

KERNEL(InplaceBernoulli, [](Out self, const Scalar& probability, int64_t seed, int64_t offset) {
  const float threshold = probability.toFloat();
  TORCH_CHECK(threshold >= 0 && threshold <= 1, "prob is ", threshold);
  self.copy_(sample<bool>(self.sizes(), seed, offset,
                          [&](RandomBits& bits) { return bits.unit<float>() < threshold; }));
});

KERNEL(InplaceBernoulliTensor, [](Out self, In probability, int64_t seed, int64_t offset) {
  TORCH_CHECK((probability.ge(0) & probability.le(1)).all().item<bool>(),
              "a probability is not between 0 and 1");
  self.copy_(uniform<float>(self.sizes(), seed, offset) < widened(probability));
});

KERNEL(Randperm, [](int64_t count, int64_t seed, int64_t offset, Out out) {
  store(out, uniform<double>({count}, seed, offset).argsort());
});

KERNEL(DropoutDoMask, [](In self, In mask, double drop, Out out) {
  TORCH_CHECK(mask.numel() * 8 >= self.numel(), "mask needs a bit for each of the ", self.numel(),
              " elements");
  const Tensor bits =
      mask.reshape({-1, 1}).bitwise_right_shift(at::arange(8, at::kByte)).bitwise_and_(1);
  const Tensor kept = bits.view(-1).narrow(0, 0, self.numel()).view(self.sizes());
  store(out, (widened(self) * kept).mul_(drop < 1 ? 1 / (1 - drop) : 0));
});

KERNEL(NormalFloatFloat, [](float mean, float stddev, int64_t seed, int64_t offset, Out out) {
  store(out, normal<double>(out.sizes(), seed, offset) * stddev + mean);
});
KERNEL(NormalFloatTensor, [](float mean, In stddev, int64_t seed, int64_t offset, Out out) {
  store(out, normal<double>(out.sizes(), seed, offset) * stddev + mean);
});
KERNEL(NormalTensorFloat, [](In mean, float stddev, int64_t seed, int64_t offset, Out out) {
  store(out, normal<double>(out.sizes(), seed, offset) * stddev + mean);
});
KERNEL(NormalTensorTensor, [](In mean, In stddev, int64_t seed, int64_t offset, Out out) {
  store(out, normal<double>(out.sizes(), seed, offset) * stddev + mean);
});
KERNEL(SimThreadExponential,
       [](Out self, int64_t /*count*/, double rate, int64_t seed, int64_t offset) {
         self.copy_(uniform<double>(self.sizes(), seed, offset).neg_().log1p_().div_(-rate));
       });

KERNEL(RReluWithNoise, [](In self, Out noise, const Scalar& lower, const Scalar& upper,
                          bool training, int64_t seed, int64_t offset, Out out) {
  const double low = lower.toDouble();
  const double range = upper.toDouble() - low;
  if (!training) return store(out, at::leaky_relu(self, low + range / 2));
  store(noise,
        (uniform<float>(self.sizes(), seed, offset) * range + low).masked_fill_(self > 0, 1));
  store(out, self * noise);
});
IN_PLACE(RReluWithNoise);

}  // namespace emu
