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

// The A2 and A3 draw with a hardware generator, the DSA.
bool has_dsa() {
  const Family family = operator_settings().chip.family;
  return family == Family::kA2 || family == Family::kA3;
}

double rounded_to(ScalarType dtype, double value) {
  if (dtype == at::kHalf) return static_cast<float>(c10::Half(static_cast<float>(value)));
  if (dtype == at::kBFloat16) return static_cast<float>(c10::BFloat16(static_cast<float>(value)));
  return static_cast<float>(value);
}

// No chip draws float64. The DSA also takes its bounds in the output's dtype.
void fill_uniform(Out self, double from, double to, uint64_t seed, uint64_t offset) {
  const ScalarType bounds = has_dsa() ? self.scalar_type() : at::kFloat;
  from = rounded_to(bounds, from);
  to = rounded_to(bounds, to);
  self.copy_(uniform<float>(self.sizes(), seed, offset).mul_(to - from).add_(from));
  // The upper bound is exclusive, so rounding must not reach it.
  if (self.is_floating_point()) self.masked_fill_(self == to, from);
}

void fill_normal(Out self, float mean, float stddev, int64_t seed, int64_t offset) {
  const Tensor standard = self.scalar_type() == at::kDouble && !has_dsa()
                              ? normal<double>(self.sizes(), seed, offset)
                              : normal<float>(self.sizes(), seed, offset);
  self.copy_(standard.mul_(stddev).add_(mean));
}

// CANN draws a float32 between the bounds, and casts it, which truncates towards zero. For a
// boolean it rounds.
void fill_integers(Out self, int64_t from, int64_t to, int64_t seed, int64_t offset) {
  const auto low = static_cast<float>(from);
  const auto high = static_cast<float>(to);
  if (self.scalar_type() == at::kHalf && operator_settings().chip.family == Family::k310P) {
    // The 310P draws 10 bits for float16, and scales them in float16.
    const Tensor unit = uniform<float>(self.sizes(), seed, offset).mul_(1024).floor_().div_(1024);
    const Tensor fraction = unit.to(at::kHalf);
    self.copy_((fraction * high - (fraction * low - low)).trunc_());
    return;
  }
  const float largest = std::nextafter(high, low);
  const Tensor draws = sample<float>(self.sizes(), seed, offset, [&](RandomBits& bits) {
    return std::min(low + (high - low) * bits.unit<float>(), largest);
  });
  self.copy_(self.scalar_type() == at::kBool ? draws.round_() : draws.to(at::kLong));
}

// The AI CPU's kernel, which takes small inputs.
Tensor sample_exactly(In self, bool replacement, int64_t seed, int64_t offset, IntArrayRef sizes) {
  const Tensor weights = self.to(at::kDouble).contiguous();
  const Tensor totals = weights.sum(-1, /*keepdim=*/true);
  TORCH_CHECK(
      weights.ge(0).all().item<bool>() && (totals.isfinite() & totals.gt(0)).all().item<bool>(),
      "the probabilities contain inf, nan or a negative number, or sum to 0");
  if (replacement) {
    const Tensor bounds = weights.cumsum(-1);
    const Tensor points = uniform<double>(sizes, seed, offset) * bounds.slice(-1, -1);
    return at::searchsorted(bounds, points, false, /*right=*/true);
  }
  // Sample without replacement by taking the largest weights after dividing each by an exponential
  // variate.
  const Tensor times = uniform<double>(self.sizes(), seed, offset).log_().neg_();
  return std::get<1>((weights / times).topk(sizes.back()));
}

// Larger inputs go through ordinary kernels in the input's dtype, and nothing checks their values.
// `in_graph` selects the entry that reads its seed from the device, which differs on the 950.
void multinomial_kernel(In self, int64_t count, bool replacement, int64_t seed, int64_t offset,
                        bool in_graph, Out out) {
  const Family family = operator_settings().chip.family;
  if (family == Family::k310P || self.numel() <= 5000)
    return store(out, sample_exactly(self, replacement, seed, offset, out.sizes()));
  const bool in_950_graph = in_graph && family == Family::k950;
  const Tensor weights = in_950_graph ? widened(self) : self;
  if (replacement && count > 1) {
    // All rows share the same draws. One that reaches the last bound gives an index past the end.
    const Tensor bounds = (weights / weights.sum(-1, /*keepdim=*/true)).cumsum(-1);
    const Tensor points = uniform<float>({count}, seed, offset).to(weights.scalar_type());
    return store(out, at::searchsorted(bounds.contiguous(), points.expand_as(out).contiguous(),
                                       false, /*right=*/true));
  }
  const Tensor times = uniform<float>(self.sizes(), seed, offset).neg_().log1p_().abs_().add_(1e-7);
  const Tensor scores = weights / times.to(weights.scalar_type());
  if (count == 1) return store(out, scores.argmax(-1, /*keepdim=*/true));
  const Tensor chosen = std::get<1>(scores.topk(count));
  store(out, in_950_graph ? std::get<0>(chosen.sort(-1)) : chosen);
}

// Writes a bit for each element, lowest bit first. A 1 keeps the element. The DSA takes the
// probability in the dtype `precision`.
void dropout_mask(double drop, int64_t seed, int64_t offset, aclDataType precision, Out out) {
  if (has_dsa() && drop > 0 && drop < 1) drop = rounded_to(scalar_type(precision), drop);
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
         multinomial_kernel(self, count, replacement, seed, offset, /*in_graph=*/false, out);
       });
KERNEL(MultinomialTensor,
       [](In self, int64_t count, bool replacement, In seed, In base, int64_t offset, Out out) {
         multinomial_kernel(self, count, replacement, first_int64(seed), first_int64(base) + offset,
                            /*in_graph=*/true, out);
       });

KERNEL(DropoutGenMaskV2,
       [](IntArrayRef /*shape*/, double drop, int64_t seed, int64_t offset, aclDataType precision,
          Out out) { dropout_mask(drop, seed, offset, precision, out); });
KERNEL(DropoutGenMaskV2Tensor, [](IntArrayRef /*shape*/, double drop, In seed, In base,
                                  int64_t offset, aclDataType precision, Out out) {
  dropout_mask(drop, first_int64(seed), first_int64(base) + offset, precision, out);
});

KERNEL(InplaceBernoulli, [](Out self, const Scalar& probability, int64_t seed, int64_t offset) {
  const float threshold = probability.toFloat();
  self.copy_(sample<bool>(self.sizes(), seed, offset,
                          [&](RandomBits& bits) { return bits.unit<float>() < threshold; }));
});

KERNEL(InplaceBernoulliTensor, [](Out self, In probability, int64_t seed, int64_t offset) {
  TORCH_CHECK((probability.ge(0) & probability.le(1)).all().item<bool>(),
              "a probability is not between 0 and 1");
  // Nothing is broadcast: elements are paired in order, and those left over are undefined.
  Tensor paired = probability;
  if (paired.sizes() != self.sizes())
    paired = paired.take(at::arange(self.numel()) % paired.numel()).view(self.sizes());
  self.copy_(uniform<float>(self.sizes(), seed, offset) < widened(paired));
});

KERNEL(Randperm, [](int64_t count, int64_t seed, int64_t offset, Out out) {
  store(out, uniform<double>({count}, seed, offset).argsort());
});

KERNEL(DropoutDoMask, [](In self, In mask, double drop, Out out) {
  if (drop == 0) return store(out, self);
  if (drop == 1) return void(out.zero_());
  const Tensor bits =
      mask.reshape({-1, 1}).bitwise_right_shift(at::arange(8, at::kByte)).bitwise_and_(1);
  const Tensor kept = bits.view(-1).narrow(0, 0, self.numel()).view(self.sizes());
  store(out, (widened(self) * kept).div_(rounded_to(self.scalar_type(), 1 - drop)));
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
// Except on the 950, there is one draw for each mean, even if the deviations have more elements.
KERNEL(NormalTensorTensor, [](In mean, In stddev, int64_t seed, int64_t offset, Out out) {
  const bool on_950 = operator_settings().chip.family == Family::k950;
  store(out, normal<double>(on_950 ? out.sizes() : mean.sizes(), seed, offset) * stddev + mean);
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
  const Tensor slopes = (uniform<float>(self.sizes(), seed, offset) * range + low)
                            .masked_fill_(~(self < 0), 1)
                            .to(self.scalar_type());
  noise.put_(at::arange(self.numel()), slopes);
  store(out, self * slopes);
});
IN_PLACE(RReluWithNoise);

}  // namespace emu
