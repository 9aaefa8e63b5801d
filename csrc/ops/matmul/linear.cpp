// Runs linear as one launch and one autograd node. ATen's composite goes through views, and makes
// up to four of each, which is much of a transformer's host time.
#include <ATen/core/Tensor.h>
#include <ATen/ops/linear_compositeimplicitautograd_dispatch.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/generated/Functions.h>

#include "abi/aclnn/matmul.h"
#include "csrc/compat/autograd_node.h"
#include "csrc/dispatch/plain_tensor.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/settings.h"

namespace npu {
namespace {

namespace autograd = torch::autograd;

// Views the tensor as a matrix. It must be contiguous or already 2-d.
Tensor as_matrix(In tensor, bool transposed = false) {
  const int64_t columns = tensor.size(-1);
  std::array sizes{tensor.numel() / columns, columns};
  std::array strides{tensor.dim() == 2 ? tensor.stride(0) : columns,
                     tensor.dim() == 2 ? tensor.stride(1) : 1};
  if (transposed) {
    std::swap(sizes[0], sizes[1]);
    std::swap(strides[0], strides[1]);
  }
  return alias_of(tensor, sizes, strides, tensor.scalar_type());
}

// All other calls, invalid ones included, go to ATen's composite.
bool can_use_fast_path(In input, In weight, MaybeIn bias) {
  const auto matches = [&](In tensor) {
    return is_plain(tensor) && tensor.numel() > 0 && !tensor.is_neg() && !tensor._is_zerotensor() &&
           tensor.dtype() == input.dtype() && tensor.device() == input.device();
  };
  if (!matches(input) || !matches(weight) || accumulation_type(input) != at::kFloat) return false;
  if (uses_compatible_impl || is_fractal(weight)) return false;
  if (weight.dim() != 2 || input.dim() < 2 || input.size(-1) != weight.size(1)) return false;
  if (input.dim() > 2 && !input.is_contiguous()) return false;
  return !is_given(bias) || (matches(*bias) && bias->sizes() == IntArrayRef(weight.size(0)));
}

Tensor launch_linear(In input, In weight, MaybeIn bias) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  at::DimVector sizes(input.sizes());
  sizes.back() = weight.size(0);
  Tensor out = empty_on(input, sizes);
  if (is_given(bias)) {
    launch(aclnn::Addmm, bias, as_matrix(input), as_matrix(weight, true), Scalar(1), Scalar(1),
           as_matrix(out), matmul_setting.math_type());
  } else {
    launch(aclnn::Mm, as_matrix(input), as_matrix(weight, true), as_matrix(out),
           matmul_setting.math_type());
  }
  return out;
}

Tensor apply_linear(In input, In weight, MaybeIn bias) {
  const bool needs_grad = autograd::compute_requires_grad(input, weight, bias);
  // The node saves both operands, which would waste memory on a frozen layer.
  if (can_use_fast_path(input, weight, bias) &&
      (!needs_grad || (input.requires_grad() && weight.requires_grad()))) {
    try {
      Tensor out = launch_linear(input, weight, bias);
      if (!needs_grad) return out;
      const auto node = compat::make_node<autograd::generated::LinearBackward0>();
      node->set_next_edges(autograd::collect_next_edges(input, weight, bias));
      node->input_ = autograd::SavedVariable(input, /*is_output=*/false);
      node->weight_ = autograd::SavedVariable(weight, /*is_output=*/false);
      autograd::set_history(out, node);
      return out;
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): the composite falls back by name
    }
  }
  return at::compositeimplicitautograd::linear(input, weight, bias);
}

std::tuple<Tensor, Tensor, Tensor> linear_backward(In input, In grad, In weight,
                                                   std::array<bool, 3> output_mask) {
  const auto dense = [](In tensor) { return tensor.dim() == 2 ? tensor : tensor.contiguous(); };
  const Tensor grads = dense(grad);
  const Tensor grad_input = output_mask[0] ? empty_on(input, input.sizes()) : Tensor();
  const Tensor grad_weight = output_mask[1] ? empty_on(weight, weight.sizes()) : Tensor();
  const int8_t math_type = matmul_setting.math_type();
  if (output_mask[0]) launch(aclnn::Mm, as_matrix(grads), weight, as_matrix(grad_input), math_type);
  if (output_mask[1])
    launch(aclnn::Mm, as_matrix(grads, true), as_matrix(dense(input)), grad_weight, math_type);
  return {grad_input, grad_weight, output_mask[2] ? as_matrix(grads).sum(0) : Tensor()};
}

}  // namespace

ATEN_KERNELS {
  library.impl("linear", apply_linear);
  define("linear_backward", linear_backward);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("linear", apply_linear); }

}  // namespace npu
