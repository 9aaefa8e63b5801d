// Manifold-constrained hyper-connections (mHC), which widen a layer's residual into several
// streams. They are decomposed into ATen operators.
#include "csrc/dispatch/custom/argument_checks.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

Tensor to_float(In tensor) { return tensor.to(at::kFloat); }

// The residual streams x, of the shape [tokens..., streams, width].
struct ResidualStreams {
  explicit ResidualStreams(NamedArgument argument, const Dtypes& dtypes = kHalves)
      : x(expect(argument, dtypes)) {
    argument.check(x.dim() == 3 || x.dim() == 4, " dim must be 3 or 4, but is ", x.dim());
    count = x.sym_size(-2);
    width = x.sym_size(-1);
  }

  Shape token_shape(c10::SymIntArrayRef rest) const {
    Shape shape(x.sym_sizes().slice(0, x.dim() - 2));
    shape.append(rest.begin(), rest.end());
    return shape;
  }

  Tensor x;
  SymInt count, width;
};

bool zero_or_one(NamedArgument argument) {
  const int64_t value = argument.integer();
  argument.check(value == 0 || value == 1, " must be 0 or 1");
  return value == 1;
}

// Copies what `compute` returns into the outputs, except on meta tensors.
Results filled(OperatorCall a, const std::vector<Tensor>& results, const auto& compute) {
  if (!a.is_meta()) {
    const std::vector<Tensor> values = compute();
    for (size_t i = 0; i < values.size(); ++i) results[i].copy_(values[i]);
  }
  return {results.begin(), results.end()};
}

constexpr Schema kMhcPost(R"(
    npu_mhc_post(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor)");

constexpr Schema kMhcPostBackward(R"(
    npu_mhc_post_backward(Tensor grad_y, Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post)
        -> (Tensor, Tensor, Tensor, Tensor))");

// The step after a layer, which mixes the streams and adds a share of the layer's output to each.
struct MhcPost : ResidualStreams {
  explicit MhcPost(Arguments<kMhcPost, kMhcPostBackward> a)
      : ResidualStreams(a.arg("x")),
        mix(expect(a.arg("h_res"), kFloat32, token_shape({count, count}))),
        out(expect(a.arg("h_out"), dtype_of(x), token_shape({width}))),
        spread(expect(a.arg("h_post"), kFloat32, token_shape({count}))) {}

  Tensor mix, out, spread;
};

Results mhc_post(Arguments<kMhcPost> a) {
  const MhcPost p(a);
  return filled(a, {a.result_like(p.x)}, [&]() -> std::vector<Tensor> {
    const Tensor mixed = p.mix.defined() ? p.mix.mT().matmul(to_float(p.x)) : p.x;
    return {mixed + p.spread.unsqueeze(-1) * p.out.unsqueeze(-2)};
  });
}

Results mhc_post_backward(Arguments<kMhcPostBackward> a) {
  const MhcPost p(a);
  In given = expect(a.arg("grad_y"), dtype_of(p.x));
  a.check(given.sym_sizes() == p.x.sym_sizes(), "grad_y must have the shape of x");
  const std::vector results{a.result_like(p.x),
                            a.result(p.token_shape({p.count, p.count}), at::kFloat),
                            a.result_like(p.out), a.result_like(p.spread)};
  return filled(a, results, [&]() -> std::vector<Tensor> {
    const Tensor grad = to_float(given);
    return {p.mix.defined() ? p.mix.matmul(grad) : grad, to_float(p.x).matmul(grad.mT()),
            (grad * p.spread.unsqueeze(-1)).sum(-2), (grad * p.out.unsqueeze(-2)).sum(-1)};
  });
}

constexpr Derivative<kMhcPost> kPostDerivative{
    .wrt = {"x", "h_res", "h_out", "h_post"},
    .saved = {"x", "h_res", "h_out", "h_post"},
    .compute = [](Backward<kMhcPost> b) {
      return b.call<kMhcPostBackward>({{"grad_y", b.grads[0]}});
    }};

constexpr Schema kMhcPre(R"(
    npu_mhc_pre(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, Tensor? gamma=None,
        float norm_eps=1e-6, float hc_eps=1e-6, int out_flag=0, int inner_precise=0)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor))");

constexpr Schema kMhcPreBackward(R"(
    npu_mhc_pre_backward(Tensor x, Tensor phi, Tensor alpha, Tensor grad_h_in, Tensor grad_h_post,
        Tensor grad_h_res, Tensor inv_rms, Tensor h_mix, Tensor h_pre, Tensor h_post,
        Tensor? gamma=None, float hc_eps=1e-6, Tensor? grad_x_post=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

// The step before a layer. A projection of the normalized streams gives the gates that gather the
// layer's input, the gates that spread its output, and, if alpha has a third element, the mixing
// matrix.
struct MhcPre : ResidualStreams {
  explicit MhcPre(Arguments<kMhcPre, kMhcPreBackward> a)
      : ResidualStreams(a.arg("x")), mixes(a.tensor("alpha").sym_numel() != 2) {
    gates = count * 2 + (mixes ? count * count : 0);
    alpha = expect(a.arg("alpha"), kFloat32, {SymInt(mixes ? 3 : 2)});
    phi = expect(a.arg("phi"), kFloat32, {gates, count * width});
    gamma = expect(a.arg("gamma"), kFloat32, {count, width});
    a.check(x.sym_numel() > 0, "x is empty");
  }

  Shape mix_shape() const { return mixes ? token_shape({count, count}) : Shape{SymInt(1)}; }
  Tensor scaled(In flat) const { return gamma.defined() ? flat * gamma.flatten() : flat; }

  std::vector<Tensor> by_kind(In all) const {
    const int64_t n = x.size(-2);
    return mixes ? all.split_with_sizes({n, n, n * n}, -1) : all.split(n, -1);
  }

  Tensor alpha_by_gate() const {
    std::vector<Tensor> parts = by_kind(phi.select(1, 0));
    for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = alpha[i].expand_as(parts[i]);
    return at::cat(parts);
  }

  bool mixes;
  SymInt gates;
  Tensor alpha, phi, gamma;
};

// Rounds to HF32, which keeps ten bits of the mantissa.
Tensor round_to_hf32(In values) {
  return (values.view(at::kInt) + (1 << 12)).bitwise_and(-(1 << 13)).view(at::kFloat);
}

Results mhc_pre(Arguments<kMhcPre> a) {
  const MhcPre p(a);
  In bias = expect(a.arg("bias"), kFloat32, {p.gates});
  const double norm_eps = a.real("norm_eps");
  const double gate_eps = a.real("hc_eps");
  const bool uses_hf32 = zero_or_one(a.arg("inner_precise"));
  // The last three outputs cost nothing extra, so they are returned whatever out_flag says.
  zero_or_one(a.arg("out_flag"));
  const auto floats = [&](c10::SymIntArrayRef rest) {
    return a.result(p.token_shape(rest), at::kFloat);
  };
  const std::vector results{a.result(p.token_shape({p.width}), p.x.scalar_type()),
                            floats({p.count}),
                            a.result(p.mix_shape(), at::kFloat),
                            floats({}),
                            floats({p.gates}),
                            floats({p.count})};
  return filled(a, results, [&]() -> std::vector<Tensor> {
    const Tensor x = to_float(p.x);
    const Tensor flat = x.flatten(-2);
    const Tensor inverse_rms = (flat.square().mean(-1) + norm_eps).rsqrt();
    const auto operand = [&](In values) { return uses_hf32 ? round_to_hf32(values) : values; };
    const Tensor projected = operand(p.scaled(flat)).matmul(operand(p.phi).t());
    const std::vector<Tensor> gates =
        p.by_kind(projected * inverse_rms.unsqueeze(-1) * p.alpha_by_gate() + bias);
    const Tensor gather = gates[0].sigmoid() + gate_eps;
    return {(gather.unsqueeze(-1) * x).sum(-2),
            gates[1].sigmoid() * 2,
            p.mixes ? gates[2].reshape(results[2].sizes()) : at::zeros_like(results[2]),
            inverse_rms,
            projected,
            gather};
  });
}

Results mhc_pre_backward(Arguments<kMhcPreBackward> a) {
  const MhcPre p(a);
  const Shape by_stream = p.token_shape({p.count});
  In grad_input = expect(a.arg("grad_h_in"), dtype_of(p.x), p.token_shape({p.width}));
  In grad_spread = expect(a.arg("grad_h_post"), kFloat32, by_stream);
  In grad_mix = expect(a.arg("grad_h_res"), kFloat32, p.mix_shape());
  In grad_from_post = expect(a.arg("grad_x_post"), dtype_of(p.x), p.x.sym_sizes());
  In inverse_rms = expect(a.arg("inv_rms"), kFloat32, p.token_shape({}));
  In projected = expect(a.arg("h_mix"), kFloat32, p.token_shape({p.gates}));
  In gather = expect(a.arg("h_pre"), kFloat32, by_stream);
  In spread = expect(a.arg("h_post"), kFloat32, by_stream);
  const double gate_eps = a.real("hc_eps");
  const std::vector results{a.result_like(p.x), a.result_like(p.phi), a.result_like(p.alpha),
                            a.result({p.gates}, at::kFloat),
                            a.result({p.count, p.width}, at::kFloat)};
  return filled(a, results, [&]() -> std::vector<Tensor> {
    const Tensor x = to_float(p.x);
    std::vector parts{
        at::sigmoid_backward((x * grad_input.unsqueeze(-2)).sum(-1), gather - gate_eps),
        at::sigmoid_backward(grad_spread * 2, spread / 2)};
    if (p.mixes) parts.push_back(grad_mix.flatten(-2));

    // From here on, each row is one token.
    const Tensor grad_gates = at::cat(parts, -1).flatten(0, -2);
    const Tensor rows = x.flatten(-2).flatten(0, -2);
    const Tensor inverse = inverse_rms.reshape({-1, 1});
    const Tensor by_alpha = grad_gates * projected.flatten(0, -2) * inverse;
    std::vector<Tensor> grad_alpha = p.by_kind(by_alpha);
    for (Tensor& part : grad_alpha) part = part.sum();
    const Tensor alpha = p.alpha_by_gate();
    const Tensor grad_projected = grad_gates * alpha * inverse;
    const Tensor grad_scaled = grad_projected.mm(p.phi);
    const Tensor by_norm =
        (by_alpha * alpha).sum(1, /*keepdim=*/true) * inverse.square() / rows.size(1);
    const Tensor grad_x = (p.scaled(grad_scaled) - rows * by_norm).reshape(x.sizes()) +
                          gather.unsqueeze(-1) * grad_input.unsqueeze(-2);
    return {grad_from_post.defined() ? grad_x + grad_from_post : grad_x,
            grad_projected.t().mm(p.scaled(rows)), at::stack(grad_alpha), grad_gates.sum(0),
            p.gamma.defined() ? (rows * grad_scaled).sum(0).view(p.gamma.sizes())
                              : at::zeros_like(results[4])};
  });
}

constexpr Derivative<kMhcPre> kPreDerivative{
    .wrt = {"x", "phi", "alpha", "bias", "gamma"},
    .saved = {"x", "phi", "alpha", "gamma", 1, 3, 4, 5},
    .outputs = {0, 1, 2},
    .compute = [](Backward<kMhcPre> b) {
      const MhcPre p(b);
      const auto grad = [&](size_t output, const Shape& shape, In model) {
        return b.grads[output].defined() ? b.grads[output] : model.new_zeros_symint(shape);
      };
      return b.call<kMhcPreBackward>({{"grad_h_in", grad(0, p.token_shape({p.width}), p.x)},
                                      {"grad_h_post", grad(1, p.token_shape({p.count}), p.phi)},
                                      {"grad_h_res", grad(2, p.mix_shape(), p.phi)},
                                      {"h_post", b.outputs[1]},
                                      {"inv_rms", b.outputs[3]},
                                      {"h_mix", b.outputs[4]},
                                      {"h_pre", b.outputs[5]}});
    }};

// The Sinkhorn steps normalize rows and columns in turn, and the backward pass needs each step's
// output and sums. The card stores them in tiles of tokens, with each row padded to eight elements.
constexpr int64_t kPaddedRow = 8;

int64_t summed_dim(int64_t step) { return step % 2 == 0 ? 2 : 1; }

// Computes the indices at which the card stores each step's output and sums.
class StepIndices {
 public:
  // `matrices` has the shape [tokens, n, n].
  StepIndices(In matrices, int64_t steps) : n_(matrices.size(1)) {
    constexpr int64_t kCores = 64;
    constexpr int64_t kFloatsOfCore = 31672;
    const auto floats_for = [&](int64_t tokens) {
      return 2 * ((tokens * n_ * n_ + 7) / 8 * 8 + tokens * (n_ + 1) * kPaddedRow);
    };
    const int64_t tokens = matrices.size(0);
    const int64_t share = (tokens + kCores - 1) / kCores;
    const int64_t tile =
        floats_for(share) <= kFloatsOfCore ? share : kFloatsOfCore / floats_for(1) / 8 * 8;
    const auto longs = matrices.options().dtype(at::kLong);
    const Tensor token = at::arange(tokens, longs).view({-1, 1, 1});
    const Tensor in_share = token % share;
    in_tile_ = in_share % tile;
    const Tensor first = token - in_tile_;
    length_ = at::minimum(share - in_share + in_tile_, tokens - first).clamp_max(tile);
    earlier_ = first * steps;
    column_ = at::arange(n_, longs);
    row_ = column_.unsqueeze(1);
  }

  Tensor of_result(int64_t step) const {
    return ((earlier_ + length_ * step) * n_ + length_ * row_ + in_tile_) * kPaddedRow + column_;
  }

  Tensor of_sums(int64_t step) const {
    return (earlier_ + length_ * step) * kPaddedRow +
           (summed_dim(step) == 2 ? length_ * row_ + in_tile_ : in_tile_ * kPaddedRow + column_);
  }

 private:
  int64_t n_;
  Tensor in_tile_, length_, earlier_, row_, column_;
};

Tensor square_matrices(NamedArgument argument) {
  const ResidualStreams matrices(argument, kFloat32);
  argument.check(matrices.count == matrices.width && matrices.count <= kPaddedRow &&
                     matrices.x.sym_numel() > 0,
                 " must hold square matrices of 1 to 8 rows");
  return matrices.x.flatten(0, -3);
}

constexpr Schema kMhcSinkhorn(R"(
    npu_mhc_sinkhorn(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0)
        -> (Tensor, Tensor, Tensor))");

Results sinkhorn(Arguments<kMhcSinkhorn> a) {
  const Tensor x = square_matrices(a.arg("x"));
  const int64_t iterations = a["num_iters"].toSymInt().guard_int(__FILE__, __LINE__);
  a.check(iterations >= 1 && iterations <= 100, "num_iters must be from 1 to 100");
  const int64_t steps = 2 * iterations;
  const double eps = a.real("eps");
  const bool saves_steps = zero_or_one(a.arg("out_flag"));
  const Tensor out = a.result_like(a.tensor("x"));
  const Tensor sums =
      a.result({x.sym_size(0) * (saves_steps ? steps * kPaddedRow : 0)}, at::kFloat);
  const Tensor results = a.result({sums.sym_size(0) * x.sym_size(1)}, at::kFloat);
  if (a.is_meta()) return {out, results, sums};

  Tensor y = x.softmax(2);
  std::optional<StepIndices> indices;
  if (saves_steps) {
    indices.emplace(x, steps);
    results.zero_().put_(indices->of_result(0), y);
    sums.fill_(1);
  }
  y = y + eps;
  for (int64_t step = 1; step < steps; ++step) {
    const Tensor sum = y.sum(summed_dim(step), /*keepdim=*/true) + eps;
    y = y / sum;
    if (!indices) continue;
    results.put_(indices->of_result(step), y);
    sums.put_(indices->of_sums(step), sum);
  }
  return {out.copy_(y.reshape(out.sizes())), results, sums};
}

constexpr Schema kMhcSinkhornBackward(R"(
    npu_mhc_sinkhorn_backward(Tensor grad_y, Tensor norm, Tensor sum) -> Tensor)");

Results sinkhorn_backward(Arguments<kMhcSinkhornBackward> a) {
  Tensor grad = square_matrices(a.arg("grad_y"));
  In sums = expect(a.arg("sum"), kFloat32);
  const SymInt of_step = grad.sym_size(0) * kPaddedRow;
  a.check(sums.sym_numel() > 0 && sums.sym_numel() % (of_step * 2) == 0,
          "sum must come from npu_mhc_sinkhorn with out_flag=1");
  In results = expect(a.arg("norm"), kFloat32, {sums.sym_numel() * grad.sym_size(1)});
  const Tensor out = a.result_like(a.tensor("grad_y"));
  if (a.is_meta()) return {out};

  const int64_t steps = sums.numel() / of_step.expect_int();
  const StepIndices indices(grad, steps);
  for (int64_t step = steps - 1; step >= 0; --step) {
    const Tensor y = results.take(indices.of_result(step));
    grad = grad - (grad * y).sum(summed_dim(step), /*keepdim=*/true);
    grad = step > 0 ? grad / sums.take(indices.of_sums(step)) : grad * y;
  }
  return {out.copy_(grad.reshape(out.sizes()))};
}

constexpr Derivative<kMhcSinkhorn> kSinkhornDerivative{
    .wrt = {"x"}, .saved = {"x", 1, 2}, .compute = [](Backward<kMhcSinkhorn> b) {
      const Results forward =
          b.integer("out_flag") == 1 ? b.outputs : b.call<kMhcSinkhorn>({{"out_flag", 1}});
      return b.call<kMhcSinkhornBackward>(
          {{"grad_y", b.grads[0]}, {"norm", forward[1]}, {"sum", forward[2]}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kMhcPost, mhc_post>(library, kPostDerivative);
  define_operator<kMhcPostBackward, mhc_post_backward>(library);
  define_operator<kMhcPre, mhc_pre>(library, kPreDerivative);
  define_operator<kMhcPreBackward, mhc_pre_backward>(library);
  define_operator<kMhcSinkhorn, sinkhorn>(library, kSinkhornDerivative);
  define_operator<kMhcSinkhornBackward, sinkhorn_backward>(library);
}

}  // namespace npu
