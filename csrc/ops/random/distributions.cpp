// Distributions that CANN has no entry for, composed from uniform and normal samples.
#include <ATen/native/DistributionTemplates.h>
#include <numbers>
#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

namespace templates = at::native::templates;
using Generator = std::optional<at::Generator>;

// Each sampling loop below ends long before this many rounds, unless its input is NaN.
constexpr int kMaxRounds = 256;

void check_continuous(In out) {
  TORCH_CHECK(out.is_floating_point(),
              "This is a continuous probability distribution. dtype must be a floating point but "
              "you specified ",
              out.dtype());
}

// Returns uniform samples in (0, 1].
Tensor uniform_like(In model, const Generator& generator) {
  return 1 - empty_as(model, model.is_floating_point() ? accumulation_type(model) : at::kDouble)
                 .uniform_(0, 1, generator);
}

template <class>
struct Cauchy {
  void operator()(at::TensorIteratorBase& iterator, double median, double scale,
                  const Generator& generator) const {
    In out = iterator.output();
    check_continuous(out);
    out.copy_(((uniform_like(out, generator) - 0.5) * std::numbers::pi).tan_() * scale + median);
  }
};

template <class>
struct LogNormal {
  void operator()(at::TensorIteratorBase& iterator, double mean, double stddev,
                  const Generator& generator) const {
    In out = iterator.output();
    check_continuous(out);
    out.copy_(empty_as(out, accumulation_type(out)).normal_(mean, stddev, generator).exp_());
  }
};

template <class>
struct Geometric {
  void operator()(at::TensorIteratorBase& iterator, double probability,
                  const Generator& generator) const {
    In out = iterator.output();
    out.copy_(uniform_like(out, generator).log_().div_(std::log1p(-probability)).floor_().add_(1));
  }
};

// Marsaglia and Tsang's method, for shapes of at least 1.
Tensor gamma_from_one(In shape, const Generator& generator) {
  const Tensor d = shape - 1.0 / 3;
  const Tensor c = (d * 9).rsqrt_();
  Tensor result = at::full_like(shape, NAN);
  Tensor missing = ~shape.isnan();
  for (int round = 0; round < kMaxRounds && missing.any().item<bool>(); ++round) {
    const Tensor x = empty_as(shape).normal_(0, 1, generator);
    const Tensor v = (c * x + 1).pow_(3);
    const Tensor accepted =
        missing & (v > 0) &
        (uniform_like(shape, generator).log_() < x * x / 2 + d * (1 - v + v.log()));
    result = at::where(accepted, d * v, result);
    missing = missing ^ accepted;
  }
  return result;
}

Tensor gamma(In shape, const Generator& generator) {
  check_continuous(shape);
  const Tensor wide = shape.to(accumulation_type(shape));
  return gamma_from_one(wide + 1, generator) *
         uniform_like(wide, generator).pow_(wide.reciprocal());
}

double smallest_normal(In model) {
  return model.scalar_type() == at::kHalf     ? 0x1p-14
         : model.scalar_type() == at::kDouble ? 0x1p-1022
                                              : 0x1p-126;
}

Tensor dirichlet(In concentration, Generator generator) {
  check_continuous(concentration);
  const Tensor draws = gamma(concentration.to(at::kDouble), generator).clamp_min_(0x1p-1022);
  const Tensor proportions =
      (draws / draws.sum(-1, /*keepdim=*/true)).to(concentration.scalar_type());
  return at::minimum(proportions.clamp_min_(smallest_normal(proportions)),
                     at::nextafter(at::ones_like(proportions), at::zeros_like(proportions)));
}

// Counts how many of `trials` uniform samples lie below `probability`. Their median has a beta
// distribution, and drawing it decides half of them in each round.
Tensor count_successes(Tensor trials, Tensor probability, const Generator& generator) {
  Tensor count = at::zeros_like(trials);
  for (int round = 0; round < kMaxRounds && (trials > 0).any().item<bool>(); ++round) {
    const Tensor rank = ((trials + 1) / 2).floor_();
    const Tensor left = gamma_from_one(rank.clamp_min(1), generator);
    const Tensor median = left / (left + gamma_from_one(trials + 1 - rank, generator));
    const Tensor below = median < probability;
    count = count + rank * below;
    trials = at::where(below, trials - rank, rank - 1).clamp_min_(0);
    probability = at::where(below, (probability - median) / (1 - median), probability / median);
  }
  return count;
}

Tensor binomial(In trials, In probability, Generator generator) {
  TORCH_CHECK_VALUE(trials.is_floating_point() && probability.dtype() == trials.dtype(),
                    "binomial only supports one floating-point dtype for count and prob, got: ",
                    trials.scalar_type(), " and ", probability.scalar_type());
  const auto both = at::broadcast_tensors(
      {trials.to(at::kDouble).floor().clamp_min_(0), probability.to(at::kDouble)});
  return count_successes(both[0], both[1], generator).to(trials.scalar_type());
}

// Counts the arrivals of a unit-rate Poisson process before time `rate`. Each round draws the time
// of many arrivals at once from a gamma distribution. If that overshoots, the earlier of those
// arrivals are uniform over the interval, so a binomial draw counts them.
Tensor poisson(In rate, Generator generator) {
  TORCH_CHECK_NOT_IMPLEMENTED(rate.is_floating_point(), "\"poisson\" not implemented for ",
                              rate.scalar_type());
  TORCH_CHECK(((rate >= 0) & rate.isfinite()).all().item<bool>(),
              "invalid Poisson rate, expected rate to be finite and non-negative");
  Tensor time = rate.to(at::kDouble);
  Tensor count = at::zeros_like(time);
  Tensor trials = count;
  Tensor probability = count;
  for (int round = 0; round < kMaxRounds && (time > 0).any().item<bool>(); ++round) {
    const Tensor arrivals = (time * 0.875).floor_().clamp_min_(1);
    const Tensor taken = gamma_from_one(arrivals, generator);
    const Tensor overshot = (time > 0) & (taken >= time);
    count = count + arrivals * (taken < time);
    trials = at::where(overshot, arrivals - 1, trials);
    probability = at::where(overshot, time / taken, probability);
    time = (time - taken).clamp_min_(0);
  }
  return (count + count_successes(trials, probability, generator)).to(rate.scalar_type());
}

Tensor rrelu_with_noise(In self, Tensor& noise, const Scalar& lower, const Scalar& upper,
                        bool training, Generator generator) {
  TORCH_CHECK(self.sizes() == noise.sizes(),
              "noise tensor shape must match self tensor shape. Got self.shape = ", self.sizes(),
              " noise.shape = ", noise.sizes());
  if (!training) return at::leaky_relu(self, (lower.toDouble() + upper.toDouble()) / 2);
  noise.uniform_(lower.toDouble(), upper.toDouble(), std::move(generator))
      .masked_fill_(self > 0, 1);
  return self * noise;
}

}  // namespace

ATEN_KERNELS {
  using RNG = at::Generator;
  define(
      "cauchy_", +[](Tensor& self, double median, double scale, Generator generator) -> Tensor& {
        return templates::cauchy_impl_<Cauchy, RNG>(self, median, scale, std::move(generator));
      });
  define(
      "log_normal_", +[](Tensor& self, double mean, double stddev, Generator generator) -> Tensor& {
        return templates::log_normal_impl_<LogNormal, RNG>(self, mean, stddev,
                                                           std::move(generator));
      });
  define(
      "geometric_", +[](Tensor& self, double probability, Generator generator) -> Tensor& {
        return templates::geometric_impl_<Geometric, RNG>(self, probability, std::move(generator));
      });
  define(
      "_standard_gamma", +[](In shape, Generator generator) {
        return gamma(shape, generator).clamp_min_(smallest_normal(shape)).to(shape.scalar_type());
      });
  define("_sample_dirichlet", dirichlet);
  define("binomial", binomial);
  define("poisson", poisson);

  define("rrelu_with_noise", rrelu_with_noise);
}

}  // namespace npu
