// Rotary position embedding, alone and fused with RMSNorm and a KV cache update.
#include "abi/aclnn/attention.h"

#include <ATen/ExpandUtils.h>

#include <numeric>

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kRotaryMul(R"(
    npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None)
        -> Tensor)");

constexpr Schema kRotaryMulBackward(R"(
    npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, str rotary_mode='half')
        -> (Tensor, Tensor, Tensor))");

enum RotaryMode : uint8_t { kHalves, kInterleaved, kQuarters, kInterleavedToHalves };

using RotaryArguments = Arguments<kRotaryMul, kRotaryMulBackward>;

// Checks the operands, and returns the mode. Before the 950, CANN would compute the last two modes
// as the first, with no error.
int64_t checked_rotary_mode(RotaryArguments a) {
  const int64_t mode =
      a.choice("rotary_mode", {"half", "interleave", "quarter", "interleave-half"});
  a.check(chip().is_950 || mode <= kInterleaved,
          "rotary_mode should be half or interleave before the Ascend 950, but is ",
          a.text("rotary_mode"));
  a.check_rank("self", 3, 4);
  In x = a.tensor("self");
  In cos = a.tensor("r1");
  a.check(x.is_floating_point() && x.sym_size(-1) % (mode == kQuarters ? 4 : 2) == 0,
          "self must hold floats whose last dimension can be paired up, but is ", x.scalar_type(),
          " ", x.sym_sizes());
  a.check(cos.dim() == x.dim() && cos.sym_size(-1) == x.sym_size(-1) &&
              cos.sym_sizes() == a.tensor("r2").sym_sizes() &&
              at::is_expandable_to(cos.sym_sizes(), x.sym_sizes()),
          "r1 and r2 are ", cos.sym_sizes(), " and ", a.tensor("r2").sym_sizes(),
          ", but need one shape that broadcasts to ", x.sym_sizes(), " and has its last size");
  return mode;
}

// Turns each pair (a, b) into (-b, a).
Tensor rotate_pairs(In x, int64_t mode) {
  const int64_t groups = mode == kInterleaved ? x.size(-1) / 2 : mode == kQuarters ? 2 : 1;
  const Tensor pairs = x.unflatten(-1, {groups, 2, -1});
  return at::stack({-pairs.select(-2, 1), pairs.select(-2, 0)}, -2).flatten(-3);
}

// Returns the values that are rotated, in the dtype of the computation.
Tensor rotary_input(In x, int64_t mode) {
  const Tensor wide = x.to(accumulation_type(x));
  return mode == kInterleavedToHalves ? wide.unflatten(-1, {-1, 2}).mT().flatten(-2) : wide;
}

// Before the 950, CANN's tiling accepts one row of angles for four dimensions that are all above 1,
// but counts no rows to compute.
bool is_tiled_correctly(In x, In cos) {
  return chip().is_950 || x.dim() == 3 || cos.numel() > cos.size(-1) ||
         std::ranges::min(x.sizes()) == 1;
}

// CANN refuses many ways of broadcasting the angles, among them short sequences in the layout BNSD.
// The formula then runs instead.
Results rotary_mul(Arguments<kRotaryMul> a) {
  const int64_t mode = checked_rotary_mode(a);
  In x = a.tensor("self");
  In matrix = a.tensor("rotate");
  const Tensor y = a.result_like(x);
  if (a.is_meta() || x.numel() == 0) return {y};
  const Tensor cos = a.tensor("r1").to(x.scalar_type());
  const Tensor sin = a.tensor("r2").to(x.scalar_type());
  const bool launched =
      matrix.defined()
          ? try_launch<Launch::kExactly>(aclnn::RotaryPositionEmbeddingV2, x, cos, sin, mode,
                                         matrix, y)
          : is_tiled_correctly(x, cos) &&
                try_launch<Launch::kExactly>(aclnn::RotaryPositionEmbedding, x, cos, sin, mode, y);
  if (launched) return {y};
  const Tensor input = rotary_input(x, matrix.defined() ? int64_t{kHalves} : mode);
  const Tensor rotated =
      matrix.defined() ? input.matmul(matrix.to(input.dtype())) : rotate_pairs(input, mode);
  return {y.copy_(input * cos + rotated * sin)};
}

Results rotary_mul_backward(Arguments<kRotaryMulBackward> a) {
  // Before the 950, CANN's documentation lets an angle's gradient add up only this many rows.
  constexpr int64_t kMaxSharedRows = 1024;
  const int64_t mode = checked_rotary_mode(a);
  In x = a.tensor("self");
  a.check(a.tensor("grad").sym_sizes() == x.sym_sizes(), "grad needs the shape of self");
  const Tensor grad_x = a.result_like(x);
  const Tensor grad_cos = a.result_like(a.tensor("r1"), x.scalar_type());
  const Tensor grad_sin = a.result_like(grad_cos);
  if (a.is_meta()) return {grad_x, grad_cos, grad_sin};
  if (x.numel() == 0) return {grad_x, grad_cos.zero_(), grad_sin.zero_()};
  const Tensor grad = a.tensor("grad").to(x.scalar_type());
  const Tensor cos = a.tensor("r1").to(x.scalar_type());
  const Tensor sin = a.tensor("r2").to(x.scalar_type());
  if ((chip().is_950 || x.numel() <= kMaxSharedRows * cos.numel()) &&
      try_launch<Launch::kExactly>(aclnn::RotaryPositionEmbeddingGrad, grad, cos, sin, x, mode,
                                   grad_x, grad_cos, grad_sin)) {
    return {grad_x, grad_cos, grad_sin};
  }
  const Tensor input = rotary_input(x, mode);
  const Tensor wide = grad.to(input.dtype());
  Tensor grad_input = wide * cos - rotate_pairs(wide * sin, mode);
  if (mode == kInterleavedToHalves) grad_input = grad_input.unflatten(-1, {2, -1}).mT().flatten(-2);
  return {grad_x.copy_(grad_input), grad_cos.copy_((wide * input).sum_to_size(cos.sizes())),
          grad_sin.copy_((wide * rotate_pairs(input, mode)).sum_to_size(cos.sizes()))};
}

// CANN's backward entry takes no rotation matrix, so that case is computed with ATen operators.
constexpr Derivative<kRotaryMul> kRotaryDerivative{
    .wrt = {"self", "r1", "r2"},
    .saved = {"self", "r1", "r2", "rotate"},
    .compute = [](Backward<kRotaryMul> b) -> Results {
      In grad = b.grads[0];
      if (!b.given("rotate")) return b.call<kRotaryMulBackward>({{"grad", grad}});
      In x = b.tensor("self");
      In matrix = b.tensor("rotate");
      return {grad * b.tensor("r1") + (grad * b.tensor("r2")).to(matrix.dtype()).matmul(matrix.t()),
              (grad * x).sum_to_size_symint(b.input_shape("r1")),
              (grad * x.matmul(matrix)).sum_to_size_symint(b.input_shape("r2"))};
    }};

constexpr Schema kApplyRotaryPosEmb(R"(
    npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND',
        str rotary_mode='half') -> (Tensor, Tensor))");

Results apply_rotary_pos_emb(Arguments<kApplyRotaryPosEmb> a) {
  const int64_t layout =
      a.text("layout") == "BSH" ? 1 : 1 + a.choice("layout", {"BSND", "SBND", "BNSD", "TND"});
  const auto run = [&](auto& entry, auto... mode) {
    a.launch(entry, a.tensor("query"), a.tensor("key"), a.tensor("cos"), a.tensor("sin"), layout,
             mode...);
  };
  const std::string_view mode = a.text("rotary_mode");
  // Before the 950, CANN would compute every mode as "half", with no error.
  a.check(chip().is_950 || mode == "half",
          "rotary_mode must be half before the Ascend 950, but is ", mode);
  mode == "half" ? run(aclnn::ApplyRotaryPosEmb) : run(aclnn::ApplyRotaryPosEmbV2, mode);
  return {};
}

constexpr Schema kInterleaveRope("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor");

Results interleave_rope(Arguments<kInterleaveRope> a) {
  const Tensor y = a.result_like(a.tensor("x"));
  a.launch(aclnn::InterleaveRope, a.tensor("x"), a.tensor("cos"), a.tensor("sin"), y);
  return {y};
}

constexpr Schema kMrope(R"(
    npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *,
        int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default')
        -> (Tensor, Tensor))");

// Builds a cos/sin cache with one row for each token, in which the frequencies alternate among the
// three position axes.
Tensor interleaved_axes(Arguments<kMrope> a, IntArrayRef sections) {
  In positions = a.tensor("positions");
  a.check(sections.size() == 3 && positions.size(0) == 3,
          "cache_mode 'interleave' needs three sections, and three rows of positions");
  const Tensor angles = a.tensor("cos_sin_cache").index({positions}).unflatten(-1, {2, -1});
  for (const int64_t axis : {1, 2}) {
    const Tensor chosen = angles.slice(-1, axis, 3 * sections[axis], 3);
    chosen[0].copy_(chosen[axis].clone());
  }
  return angles[0].flatten(1);
}

// Builds a cos/sin cache with one row for each token, in which each position axis has a section of
// the frequencies.
Tensor consecutive_axes(Arguments<kMrope> a, IntArrayRef sections) {
  In positions = a.tensor("positions");
  In cache = a.tensor("cos_sin_cache");
  a.check(std::ssize(sections) == positions.size(0) && std::ranges::min(sections) >= 0 &&
              2 * std::reduce(sections.begin(), sections.end()) == cache.size(-1),
          "mrope_section is ", sections, ", but must divide ", cache.size(-1) / 2,
          " frequencies among the ", positions.size(0), " rows of positions");
  std::vector<Tensor> parts =
      cache.index({positions}).unflatten(-1, {2, -1}).split_with_sizes(sections, -1);
  for (int64_t axis = 0; axis < std::ssize(parts); ++axis) parts[axis] = parts[axis][axis];
  return at::cat(parts, -1).flatten(1);
}

// CANN reads the elements of a row as if they were adjacent.
Tensor with_dense_rows(In tensor) {
  return tensor.dim() == 2 && tensor.sym_stride(1) == 1 ? tensor : tensor.contiguous();
}

Results mrope(Arguments<kMrope> a) {
  constexpr std::array<int64_t, 3> kNoSections{};
  const Tensor query = a.result_like(a.tensor("query"));
  const Tensor key = a.result_like(a.tensor("key"));
  In given = a.tensor("positions");
  a.check(given.scalar_type() == at::kInt || given.scalar_type() == at::kLong,
          "positions must be int32 or int64, but is ", given.scalar_type());
  const Tensor positions = given.to(at::kLong);
  In cache = a.tensor("cos_sin_cache");
  const IntArrayRef sections = a.integers("mrope_section").value_or(IntArrayRef(kNoSections));
  const bool interleaves_axes = a.choice("cache_mode", {"default", "interleave"}) == 1;
  const auto run = [&](In rows, In angles, IntArrayRef split) {
    a.launch<Launch::kExactly>(
        aclnn::RopeWithSinCosCache, rows, with_dense_rows(a.tensor("query")),
        with_dense_rows(a.tensor("key")), angles, split, a.integer("head_size"),
        a.choice("rotary_mode", {"half", "interleave", "interleaved"}) == 0, query, key);
    return Results{query, key};
  };
  if (positions.dim() < 2 || a.is_meta()) return run(positions, cache, kNoSections);
  if (!interleaves_axes) {
    try {
      return run(positions, cache, sections);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): CANN knows only a few sections
    }
  }
  return run(at::arange(positions.size(1), positions.options()),
             interleaves_axes ? interleaved_axes(a, sections) : consecutive_axes(a, sections),
             kNoSections);
}

constexpr Schema kKvRmsnormRopeCache(R"(
    npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index,
        Tensor k_cache, Tensor ckv_cache, *, Tensor? k_rope_scale=None, Tensor? c_kv_scale=None,
        Tensor? k_rope_offset=None, Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5,
        str cache_mode='Norm', bool is_output_kv=False) -> (Tensor, Tensor, Tensor, Tensor))");

Results kv_rmsnorm_rope_cache(Arguments<kKvRmsnormRopeCache> a) {
  a.check_rank("kv", 4, 4);
  In kv = a.tensor("kv");
  const Tensor rope = a.result(with_size(kv, -1, a.tensor("cos").sym_size(-1)), kv.scalar_type());
  const Tensor latent =
      a.result(with_size(kv, -1, a.tensor("gamma").sym_size(-1)), kv.scalar_type());
  Tensor index = a.tensor("index");
  Tensor rope_cache = a.tensor("k_cache");
  Tensor latent_cache = a.tensor("ckv_cache");
  std::string_view mode = a.text("cache_mode");
  // Before the 950, only the paged modes quantize and write the outputs. A plain cache is a paged
  // one with one block for each sequence.
  const bool needs_paging =
      a.flag("is_output_kv") || a.given("k_rope_scale") || a.given("c_kv_scale");
  if (mode == "Norm" && needs_paging && !chip().is_950 && !a.is_meta()) {
    a.check_rank("k_cache", 4, 4);
    a.check_rank("ckv_cache", 4, 4);
    a.check(
        index.sizes() == IntArrayRef{kv.size(0), kv.size(2)} && rope_cache.size(0) == kv.size(0),
        "cache_mode Norm needs an index of [batch, tokens], and a cache for each sequence");
    const Tensor starts = at::arange(kv.size(0), index.options()).unsqueeze(1) * rope_cache.size(2);
    index = at::where(index < 0, index, index + starts).flatten();
    rope_cache = rope_cache.transpose(1, 2);
    latent_cache = latent_cache.transpose(1, 2);
    mode = "PA";
  }
  a.launch(aclnn::KvRmsNormRopeCache, kv, a.tensor("gamma"), a.tensor("cos"), a.tensor("sin"),
           index, rope_cache, latent_cache, a.tensor("k_rope_scale"), a.tensor("c_kv_scale"),
           a.tensor("k_rope_offset"), a.tensor("c_kv_offset"), a.real("epsilon"), mode,
           a.flag("is_output_kv"), rope, latent);
  return {rope, latent};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kRotaryMul, rotary_mul>(library, kRotaryDerivative);
  define_operator<kRotaryMulBackward, rotary_mul_backward>(library);
  define_operator<kApplyRotaryPosEmb, apply_rotary_pos_emb>(library, {.writes = {"query", "key"}});
  define_operator<kInterleaveRope, interleave_rope>(library);
  define_operator<kMrope, mrope>(library);
  define_operator<kKvRmsnormRopeCache, kv_rmsnorm_rope_cache>(library,
                                                              {.writes = {"k_cache", "ckv_cache"}});
}

}  // namespace npu
