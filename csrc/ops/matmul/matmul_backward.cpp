// aten::matmul_backward, for which ATen has only a kernel for nested tensors. Autograd does not
// call it, because matmul is a composite here, but programs written for the vendor's adapter may.
#include <ATen/ExpandUtils.h>

#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

// The shape of matmul's result, when both operands have at least two dimensions.
at::SymDimVector batched_product_shape(In left, In right) {
  const auto batch_of = [](In tensor) { return tensor.sym_sizes().slice(0, tensor.dim() - 2); };
  const auto batch = at::infer_size_symdimvector(batch_of(left), batch_of(right));
  at::SymDimVector shape(batch.begin(), batch.end());
  shape.push_back(left.sym_size(-2));
  shape.push_back(right.sym_size(-1));
  return shape;
}

std::tuple<Tensor, Tensor> matmul_gradients(In grad, In self, In other, std::array<bool, 2> mask) {
  if (!grad.defined()) return {};
  TORCH_CHECK(self.dim() > 0 && other.dim() > 0,
              "matmul_backward: self and other must have at least one dimension");
  // A vector counts as a row on the left, and as a column on the right.
  const Tensor left = self.dim() == 1 ? self.unsqueeze(0) : self;
  const Tensor right = other.dim() == 1 ? other.unsqueeze(1) : other;
  Tensor matrices = other.dim() == 1 ? grad.unsqueeze(-1) : grad;
  if (self.dim() == 1 && matrices.dim() > 0) matrices = matrices.unsqueeze(-2);
  TORCH_CHECK(left.sym_size(-1) == right.sym_size(-2) &&
                  matrices.sym_sizes().equals(batched_product_shape(left, right)),
              "matmul_backward: grad has the shape ", grad.sym_sizes(),
              ", which is not that of a product of ", self.sym_sizes(), " and ", other.sym_sizes());

  Tensor self_grad;
  Tensor other_grad;
  if (mask[0]) {
    self_grad =
        at::sum_to(matrices.matmul(right.mH()), left.sym_sizes()).reshape_symint(self.sym_sizes());
  }
  if (mask[1]) {
    // For a weight matrix, one product over all rows needs no temporary for each batch.
    const Tensor sum = right.dim() == 2 ? left.flatten(0, -2).mH().mm(matrices.flatten(0, -2))
                                        : at::sum_to(left.mH().matmul(matrices), right.sym_sizes());
    other_grad = sum.reshape_symint(other.sym_sizes());
  }
  return {self_grad, other_grad};
}

}  // namespace

ATEN_KERNELS { define("matmul_backward", matmul_gradients); }

TORCH_LIBRARY_IMPL(aten, Meta, library) { library.impl("matmul_backward", matmul_gradients); }

}  // namespace npu
