// Random operators on CANN's entries. ATen's distribution templates check the arguments, and then
// call the kernel templates here.
#include "abi/aclnn/random.h"

#include <ATen/native/DistributionTemplates.h>

#include <bit>

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/seeds.h"

namespace npu {
namespace {

namespace templates = at::native::templates;
using Generator = std::optional<at::Generator>;

// Launches the entry, with the generator's next seed and offset appended to the arguments.
template <class Entry, class GraphEntry, class... Arguments>
void draw(Entry& entry, GraphEntry& graph_entry, Out self, const Generator& generator,
          const Arguments&... arguments) {
  const Tensor target = self.dim() <= aclnn::kMaxRank ? self : empty_on(self, self.numel());
  with_seed(
      entry, graph_entry, generator, self.device().index(),
      [&](auto& chosen, const auto&... seed) { launch(chosen, target, arguments..., seed...); });
  if (!target.is_same(self)) self.copy_(target.view(self.sizes()));
}

void draw_below(int64_t bound, Out self, const Generator& generator) {
  draw(aclnn::InplaceRandom, aclnn::InplaceRandomTensor, self, generator, int64_t{0}, bound);
}

// Returns int64 values in the shape of `model`, with all 64 bits random. A single draw from CANN
// has at most 24 random bits.
Tensor random_bits(In model, const Generator& generator) {
  const Tensor bytes = empty_on(model, model.numel() * 8, at::kByte);
  draw_below(256, bytes, generator);
  return bytes.view(at::kLong).view(model.sizes());
}

template <class>
struct Uniform {
  // CANN draws float64 as float32, between bounds that it rounds to float32.
  void operator()(at::TensorIteratorBase& iterator, double from, double to,
                  const Generator& generator) const {
    In out = iterator.output();
    if (out.scalar_type() != at::kDouble)
      return draw(aclnn::InplaceUniform, aclnn::InplaceUniformTensor, out, generator, from, to);
    const Tensor steps = random_bits(out, generator).bitwise_and_((int64_t{1} << 53) - 1);
    out.copy_(steps).mul_(0x1p-53).mul_(to - from).add_(from);
  }
};

template <class>
struct Normal {
  // CANN takes the mean and the standard deviation as float32.
  void operator()(Tensor& self, double mean, double stddev, const Generator& generator) const {
    at::assert_no_internal_overlap(self);
    if (self.scalar_type() != at::kDouble) {
      return draw(aclnn::InplaceNormal, aclnn::InplaceNormalTensor, self, generator,
                  static_cast<float>(mean), static_cast<float>(stddev));
    }
    draw(aclnn::InplaceNormal, aclnn::InplaceNormalTensor, self, generator, 0.0F, 1.0F);
    // The A2 and A3 draw float32, so a second draw fills the low bits.
    const Tensor low_bits = empty_as(self, at::kFloat).uniform_(-0x1p-24, 0x1p-24, generator);
    self.add_(self * low_bits).mul_(stddev).add_(mean);
  }
};

// CANN truncates a random float32. That is uniform and exact only from 0 up to a small bound, and
// not for booleans, which CANN rounds, or for 16-bit floats, which some chips draw in 16 bits.
template <class>
struct Integers {
  static constexpr uint64_t kLargestDirectRange = 1 << 16;
  static constexpr uint64_t kHalfOfAll = uint64_t{1} << 63;

  void operator()(at::TensorIteratorBase& iterator, uint64_t range, int64_t from,
                  const Generator& generator) const {
    In out = iterator.output();
    if (range <= kLargestDirectRange && from == 0 && out.scalar_type() != at::kBool &&
        !c10::isReducedFloatingType(out.scalar_type()))
      return draw_below(static_cast<int64_t>(range), out, generator);
    Tensor offsets = below(range, out, generator);
    out.copy_(from == 0 ? offsets : offsets.add_(from));
  }

  void operator()(at::TensorIteratorBase& iterator, const Generator& generator) const {
    iterator.output().copy_(random_bits(iterator.output(), generator));
  }

  // Returns int64 values below `range` in the shape of `model`. They are to be read as unsigned.
  static Tensor below(uint64_t range, In model, const Generator& generator) {
    const auto signed_range = static_cast<int64_t>(range);
    if (range <= kLargestDirectRange) {
      Tensor values = empty_on(model, model.sizes(), at::kLong);
      draw_below(signed_range, values, generator);
      return values;
    }
    const Tensor bits = random_bits(model, generator);
    if (std::has_single_bit(range)) return bits.bitwise_and_(static_cast<int64_t>(range - 1));
    if (range < kHalfOfAll) return bits.remainder_(signed_range);
    // This selects the values that are at least `range` as unsigned. One subtraction brings them
    // below it.
    return at::where((bits < 0) & (bits >= signed_range), bits - signed_range, bits);
  }
};

// CANN's Bernoulli entries cannot read a seed from the device, as a graph needs, or take more than
// 8 dimensions, and the 310P lacks them. In those cases we compare uniform samples with the
// probability.
template <class>
struct Bernoulli {
  void operator()(Tensor& self, double probability, const Generator& generator) const {
    sample(aclnn::InplaceBernoulli, self, Scalar(probability), generator);
  }
  void operator()(Tensor& self, In probabilities, const Generator& generator) const {
    // CANN assures the accuracy of this entry only for floating-point outputs.
    Tensor drawn = self.is_floating_point() ? self : empty_as(self, at::kFloat);
    sample(aclnn::InplaceBernoulliTensor, drawn, probabilities.to(self.device()).expand_as(self),
           generator);
    if (!drawn.is_same(self)) self.copy_(drawn);
  }

  static void sample(auto& entry, Tensor& self, const auto& probability,
                     const Generator& generator) {
    if (self.dim() <= aclnn::kMaxRank && !is_capturing(self.device().index())) {
      const RandomState state = next_random_state(generator, self.device().index());
      if (try_launch<Launch::kExactly>(entry, self, probability, state.seed, state.offset)) return;
    }
    self.copy_(empty_on(self, self.sizes(), at::kFloat).uniform_(0, 1, generator) < probability);
  }
};

template <class>
struct Exponential {
  void operator()(at::TensorIteratorBase& iterator, double rate, const Generator& generator) const {
    In out = iterator.output();
    TORCH_CHECK(out.is_floating_point(),
                "Exponential distribution is a continuous probability distribution. "
                "dtype must be a floating point but you specified ",
                out.dtype());
    // Token sampling divides by these values, so none may be 0.
    const double least = out.scalar_type() == at::kHalf ? 0x1p-24 : 0x1p-126;
    const Tensor unit = empty_as(out, accumulation_type(out)).uniform_(0, 1, generator);
    out.copy_(unit.neg_().log1p_().div_(-rate).clamp_min_(std::isinf(rate) ? 0 : least));
  }
};

Tensor& random_from_to(Tensor& self, int64_t from, std::optional<int64_t> to, Generator generator) {
  return templates::random_from_to_impl<Integers, at::Generator>(self, from, to,
                                                                 std::move(generator));
}

template <class Mean, class Stddev>
void define_normal(const std::string& name) {
  define(
      name, +[](Mean mean, Stddev stddev, Generator generator) {
        return templates::normal_impl<Normal, at::Generator>(mean, stddev, std::move(generator));
      });
  define(
      name + "_out", +[](Mean mean, Stddev stddev, Generator generator, Tensor& out) -> Tensor& {
        return templates::normal_out_impl<Normal, at::Generator>(out, mean, stddev,
                                                                 std::move(generator));
      });
}

// Draws several categories from each row. CANN's entry would give all rows the same random numbers
// with replacement, and without it may return the categories in ascending order.
Tensor sample_categories(In weights, IntArrayRef sizes, bool replacement,
                         const Generator& generator) {
  if (!replacement) {
    const Tensor times = empty_as(weights).exponential_(1, generator);
    return std::get<1>((weights / times).topk(sizes.back()));
  }
  const Tensor bounds = weights.cumsum(-1);
  const Tensor points =
      empty_on(weights, sizes).uniform_(0, 1, generator).mul_(bounds.slice(-1, -1));
  return at::searchsorted(bounds, points, /*out_int32=*/false, /*right=*/true)
      .clamp_max_(weights.size(-1) - 1);
}

Tensor& multinomial_out(In self, int64_t count, bool replacement, Generator generator,
                        Tensor& out) {
  TORCH_CHECK(self.dim() == 1 || self.dim() == 2, "prob_dist must be 1 or 2 dim");
  TORCH_CHECK(
      self.is_floating_point(),
      "multinomial only supports floating-point dtypes for input, got: ", self.scalar_type());
  TORCH_CHECK(out.scalar_type() == at::kLong,
              "multinomial expects Long tensor out, got: ", out.scalar_type());
  TORCH_CHECK(count > 0, "cannot sample n_sample <= 0 samples");
  TORCH_CHECK(replacement || count <= self.size(-1),
              "cannot sample n_sample > prob_dist.size(-1) samples without replacement");
  TORCH_CHECK(self.size(-1) > 0 && self.size(-1) <= 1 << 24,
              "number of categories must be positive, and cannot exceed 2^24");
  at::DimVector sizes(self.sizes());
  sizes.back() = count;
  at::native::resize_output(out, sizes);
  if (out.numel() == 0) return out;
  // For a large input, CANN computes in the input's dtype and does not check the values.
  const Tensor weights = self.to(accumulation_type(self));
  const Tensor largest = weights.amax(-1);
  assert_all((weights.amin(-1) >= 0) & (largest > 0) & (largest < INFINITY),
             "multinomial: the probabilities contain inf, nan or a negative number, or sum to 0");
  if (count > 1) return out.copy_(sample_categories(weights, sizes, replacement, generator));
  with_seed(aclnn::Multinomial, aclnn::MultinomialTensor, generator, self.device().index(),
            [&](auto& entry, const auto&... seed) {
              launch(entry, weights, count, replacement, seed..., out);
            });
  return out;
}

Tensor multinomial(In self, int64_t count, bool replacement, Generator generator) {
  Tensor out = empty_on(self, {0}, at::kLong);
  return multinomial_out(self, count, replacement, std::move(generator), out);
}

Tensor& randperm(int64_t count, Generator generator, Tensor& out) {
  TORCH_CHECK(count >= 0, "n must be non-negative, got", count);
  at::native::resize_output(out, {count});
  if (is_capturing(out.device().index())) {
    // Sorts random keys of 62 bits, for which ties are too rare to bias the order.
    return out.copy_(
        empty_on(out, {count}, at::kLong).random_(0, int64_t{1} << 62, generator).argsort());
  }
  const RandomState state = next_random_state(generator, out.device().index());
  launch(aclnn::Randperm, count, state.seed, state.offset, out);
  return out;
}

Tensor dropout_backward(In grad, In mask, double scale) { return grad * mask * scale; }

// The mask is a boolean tensor, as PyTorch defines it, and not CANN's bit-packed mask.
std::tuple<Tensor, Tensor> dropout(In self, double probability, std::optional<bool> training) {
  const Tensor mask = empty_as(self, at::kBool);
  if (!training.value_or(true)) return {self.clone(), mask.fill_(true)};
  mask.bernoulli_(1 - probability);
  return {dropout_backward(self, mask, probability < 1 ? 1 / (1 - probability) : 0), mask};
}

}  // namespace

ATEN_KERNELS {
  using RNG = at::Generator;
  define(
      "uniform_", +[](Tensor& self, double from, double to, Generator generator) -> Tensor& {
        return templates::uniform_impl_<Uniform, RNG>(self, from, to, std::move(generator));
      });
  define(
      "normal_", +[](Tensor& self, double mean, double stddev, Generator generator) -> Tensor& {
        return templates::normal_impl_<Normal, RNG>(self, mean, stddev, std::move(generator));
      });
  define_normal<In, double>("normal.Tensor_float");
  define_normal<double, In>("normal.float_Tensor");
  define_normal<In, In>("normal.Tensor_Tensor");
  define(
      "exponential_", +[](Tensor& self, double rate, Generator generator) -> Tensor& {
        return templates::exponential_impl_<Exponential, RNG>(self, rate, std::move(generator));
      });

  define("random_.from", random_from_to);
  define(
      "random_.to", +[](Tensor& self, int64_t to, Generator generator) -> Tensor& {
        return random_from_to(self, 0, to, std::move(generator));
      });
  define(
      "random_", +[](Tensor& self, Generator generator) -> Tensor& {
        return random_from_to(self, 0, std::nullopt, std::move(generator));
      });

  define(
      "bernoulli_.float", +[](Tensor& self, double probability, Generator generator) -> Tensor& {
        return templates::bernoulli_impl_<Bernoulli, RNG>(self, probability, std::move(generator));
      });
  define(
      "bernoulli_.Tensor", +[](Tensor& self, In probabilities, Generator generator) -> Tensor& {
        return templates::bernoulli_impl_<Bernoulli, RNG>(self, probabilities,
                                                          std::move(generator));
      });
  define(
      "bernoulli.out", +[](In probabilities, Generator generator, Tensor& out) -> Tensor& {
        return templates::bernoulli_out_impl<Bernoulli, RNG>(out, probabilities,
                                                             std::move(generator));
      });

  define("multinomial", multinomial);
  define("multinomial.out", multinomial_out);
  define("randperm.generator_out", randperm);
  define("native_dropout", dropout);
  define("native_dropout_backward", dropout_backward);
}

}  // namespace npu
