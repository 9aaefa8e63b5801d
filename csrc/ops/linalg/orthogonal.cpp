// QR, Householder reflections and SVD, and the eigh and lstsq built on them.
#include <ATen/native/LinearAlgebraUtils.h>
#include "csrc/dispatch/structured.h"
#include "csrc/launch/settings.h"
#include "csrc/ops/matmul/matrices.h"
#include "csrc/ops/reduction/scaling.h"

namespace npu {
namespace {

void set_identity(Out matrices) { diagonals(matrices.zero_()).fill_(1); }

void qr(In self, std::string_view mode, Out q, Out r) {
  check_factorable(self, "linalg.qr");
  if (self.numel() == 0) return mode == "r" ? void() : set_identity(q);
  launch(aclnn::LinalgQr, self, mode == "reduced" ? 0 : mode == "complete" ? 1 : 2, q, r);
}

// Multiplies the rows of `target` from k on by I - tau v v^H, where v is 1 and then what lies below
// the diagonal in column k of `reflectors`.
void reflect(Out target, In reflectors, In tau, int64_t k) {
  const Tensor v = reflectors.slice(-2, k).narrow(-1, k, 1).clone();
  v.narrow(-2, 0, 1).fill_(1);
  const Tensor rows = target.slice(-2, k);
  rows.sub_(v * (tau.narrow(-1, k, 1).unsqueeze(-1) * (v.conj() * rows).sum(-2, /*keepdim=*/true)));
}

// Returns the reflectors and their scales in the layout of LAPACK's geqrf.
std::tuple<Tensor, Tensor> geqrf(In self) {
  check_factorable(self, "torch.geqrf");
  const Tensor work = self.clone(at::MemoryFormat::Contiguous);
  const Tensor tau = at::zeros_like(diagonals(work), at::MemoryFormat::Contiguous);
  for (int64_t k = 0; k < tau.size(-1) && work.numel() > 0; ++k) {
    const Tensor column = work.select(-1, k).slice(-1, k);
    const Tensor head = column.narrow(-1, 0, 1);
    const Tensor tail = column.slice(-1, 1);
    const Tensor done = ~(tail != 0).any(-1, /*keepdim=*/true) & (head == at::real(head));
    const Tensor scale = scale_of(column, {-1});
    const Tensor length = at::linalg_vector_norm(column / scale, 2, {-1}, /*keepdim=*/true) * scale;
    const Tensor beta = -at::copysign(length, at::real(head));
    tau.narrow(-1, k, 1).copy_(((beta - head) / beta).masked_fill_(done, 0));
    tail.div_((head - beta).masked_fill_(done, 1));
    head.copy_(at::where(done, head, beta));
    reflect(work.slice(-1, k + 1), work, tau.conj(), k);
  }
  return {work, tau};
}

void check_reflectors(In reflectors, In tau, const char* name) {
  check_factorable(reflectors, name);
  TORCH_CHECK(
      tau.dim() == reflectors.dim() - 1 &&
          tau.sizes().slice(0, tau.dim() - 1) == reflectors.sizes().slice(0, tau.dim() - 1) &&
          tau.size(-1) <= std::min(reflectors.size(-2), reflectors.size(-1)),
      name, ": tau of shape ", tau.sizes(), " does not fit an input of shape ", reflectors.sizes());
  TORCH_CHECK(tau.dtype() == reflectors.dtype(), name, ": tau dtype ", tau.scalar_type(),
              " does not match input dtype ", reflectors.scalar_type());
}

Tensor apply_reflectors(In reflectors, In tau, In other, bool left, bool transpose) {
  check_reflectors(reflectors, tau, "torch.ormqr");
  TORCH_CHECK(other.dim() == reflectors.dim() && other.dtype() == reflectors.dtype() &&
                  other.size(left ? -2 : -1) == reflectors.size(-2) &&
                  ending_in(other.sizes(), {0, 0}) == ending_in(reflectors.sizes(), {0, 0}),
              "torch.ormqr: other, of shape ", other.sizes(),
              ", must have the dtype and the batch of the input, of shape ", reflectors.sizes(),
              ", and as many ", left ? "rows" : "columns", " as that has rows");
  if (!left)
    return apply_reflectors(reflectors, tau, other.mH(), true, !transpose).mH().resolve_conj();
  Tensor result = other.clone(at::MemoryFormat::Contiguous);
  const int64_t count = result.numel() > 0 ? tau.size(-1) : 0;
  for (int64_t i = 0; i < count; ++i)
    reflect(result, reflectors, transpose ? tau.conj() : tau, transpose ? i : count - 1 - i);
  return result;
}

Tensor householder_product(In reflectors, In tau) {
  check_reflectors(reflectors, tau, "torch.linalg.householder_product");
  TORCH_CHECK(reflectors.size(-2) >= reflectors.size(-1),
              "torch.linalg.householder_product: input.shape[-2] must be greater than or equal to "
              "input.shape[-1]");
  const Tensor identity = empty_on(reflectors, reflectors.sizes());
  set_identity(identity);
  return apply_reflectors(reflectors, tau, identity, /*left=*/true, /*transpose=*/false);
}

// CANN wants the singular values in the input's dtype, even if that is complex.
void launch_svd(In self, bool full, bool with_vectors, Out u, Out values, Out vh) {
  const Tensor sigma = self.is_complex() ? empty_on(self, values.sizes()) : values;
  if (with_vectors) {
    const Tensor v = empty_on(vh, vh.mT().sizes());
    launch(aclnn::Svd, self, full, true, sigma, u, v);
    vh.copy_(v.mH());
  } else if (!try_launch(aclnn::Svd, self, full, false, sigma, u, vh)) {
    // CANN 8.5 needs room for the vectors even if they are not wanted.
    const auto vectors = [&](int64_t rows) {
      return empty_on(self, ending_in(self.sizes(), {rows, values.size(-1)}));
    };
    launch(aclnn::Svd, self, false, true, sigma, vectors(self.size(-2)), vectors(self.size(-1)));
  }
  if (self.is_complex()) values.copy_(at::real(sigma));
}

void svd(In self, bool full, bool with_vectors, std::optional<std::string_view> driver, Out u,
         Out values, Out vh) {
  check_factorable(self, "linalg.svd");
  TORCH_CHECK(!driver,
              "torch.linalg.svd: keyword argument `driver=` is only supported on CUDA inputs with "
              "cuSOLVER backend.");
  if (self.numel() > 0) {
    launch_svd(self, full, with_vectors, u, values, vh);
  } else if (with_vectors) {
    set_identity(u);
    set_identity(vh);
  }
}

// Once a Hermitian matrix is shifted to be positive definite, its singular vectors are its
// eigenvectors. The shift rounds small eigenvalues away, so each eigenvalue is computed as the
// Rayleigh quotient of its vector with the original matrix.
void eigh(In self, std::string_view triangle, bool with_vectors, Out values, Out vectors) {
  check_factorable(self, "linalg.eigh");
  if (self.numel() == 0) return;
  const bool upper = triangle[0] == 'U' || triangle[0] == 'u';
  const Tensor half = (upper ? self.triu(1) : self.tril(-1))
                          .to(self.is_complex() ? at::kComplexDouble : at::kDouble);
  const Tensor matrices = half + half.mH();
  diagonals(matrices).copy_(at::real(diagonals(self)));
  const Tensor shifted = matrices / scale_of(matrices, {-2, -1});
  diagonals(shifted).add_(shifted.abs().sum(-1).amax(-1, /*keepdim=*/true) * 2);
  const Tensor basis = std::get<0>(at::_linalg_svd(shifted, /*full_matrices=*/false)).flip(-1);
  const Tensor quotients = at::real((basis.conj() * matrices.matmul(basis)).sum(-2));
  const auto [sorted, order] = quotients.sort(/*stable=*/std::optional(true), -1);
  values.copy_(sorted);
  if (!with_vectors) return;
  const Tensor columns = order.unsqueeze(-2).expand_as(basis);
  const auto in_order = [&](In part) { return part.gather(-1, columns); };
  // CANN's gather does not take complex128.
  vectors.copy_(basis.is_complex()
                    ? at::complex(in_order(at::real(basis)), in_order(at::imag(basis)))
                    : in_order(basis));
}

// Solves a full-rank system. It stays accurate when the columns differ widely in scale.
Tensor solve_by_qr(In a, In b) {
  const bool tall = a.size(-2) >= a.size(-1);
  const auto [q, r] = at::linalg_qr(tall ? a : a.mH());
  at::_linalg_check_errors(first_failure(diagonals(r) == 0).to(at::kInt), "torch.linalg.lstsq",
                           a.dim() == 2);
  return tall ? solve_triangle(r, q.mH().matmul(b), /*upper=*/true, /*unit=*/false)
              : q.matmul(solve_triangle(r.mH(), b, /*upper=*/false, /*unit=*/false));
}

// If no driver is given, the solution follows the CPU, which allows any rank, and the other outputs
// follow CUDA.
std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> least_squares(
    In a, In given, std::optional<double> rcond, std::optional<std::string_view> named,
    Tensor& solution, Tensor& residuals, Tensor& rank, Tensor& singular_values) {
  check_factorable(a, "torch.linalg.lstsq");
  const std::string_view driver = named.value_or("gels");
  TORCH_CHECK(
      driver == "gels" || driver == "gelsy" || driver == "gelsd" || driver == "gelss",
      "torch.linalg.lstsq: parameter `driver` should be one of (gels, gelsy, gelsd, gelss)");
  TORCH_CHECK(
      given.dim() >= 1 && a.dtype() == given.dtype() && a.dim() - given.dim() <= 1 &&
          a.dim() >= given.dim(),
      "torch.linalg.lstsq: other must have the dtype of input, and as many dimensions or one less");
  const bool vectors = at::native::linalg_solve_is_vector_rhs(a, given);
  const Tensor b = vectors ? given.unsqueeze(-1) : given;
  TORCH_CHECK(a.size(-2) == b.size(-2),
              "torch.linalg.lstsq: input.size(-2) should match other.size(", vectors ? -1 : -2,
              ")");

  const ExactMatmulGuard exact;
  const Tensor empty_output = empty_on(a, {0}, c10::toRealValueType(a.scalar_type()));
  Tensor x;
  Tensor values;
  Tensor kept;
  if (named == "gels") {
    x = solve_by_qr(a, b);
  } else {
    const auto [u, found, vh] = at::linalg_svd(a, /*full_matrices=*/false);
    values = found;
    const double epsilon = values.scalar_type() == at::kFloat ? 0x1p-23 : 0x1p-52;
    const double threshold =
        rcond.value_or(epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1))));
    kept = values > values.slice(-1, 0, 1) * (threshold < 0 ? epsilon : threshold);
    x = vh.mH().matmul(
        (u.mH().matmul(b) / values.unsqueeze(-1)).masked_fill_(~kept.unsqueeze(-1), 0));
  }
  const bool with_residuals =
      a.size(-2) > a.size(-1) && driver != "gelsy" && (driver == "gels" || kept.all().item<bool>());
  return {
      copy_to_out(vectors ? x.squeeze(-1) : x, solution),
      copy_to_out(with_residuals ? (a.matmul(x) - b).abs().square_().sum(-2) : empty_output,
                  residuals),
      copy_to_out(driver == "gels" ? empty_output.to(at::kLong) : kept.sum(-1), rank),
      copy_to_out(driver == "gelsd" || driver == "gelss" ? values : empty_output, singular_values)};
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_linalg_qr, 2>("linalg_qr", Body<qr>());
  define_structured<meta::structured__linalg_svd, 3>({"_linalg_svd", "U"}, Body<svd>());
  define_structured<meta::structured__linalg_eigh, 2>({"_linalg_eigh", "eigenvalues"},
                                                      Body<eigh>());
  define("geqrf", geqrf);
  define("ormqr", apply_reflectors);
  define("linalg_householder_product", householder_product);
  define("linalg_lstsq.out", least_squares);
}

}  // namespace npu
