#include "csrc/dispatch/custom/logical_dtypes.h"

#include "csrc/launch/alias.h"
#include "csrc/launch/arguments.h"

namespace npu {
namespace {

ScalarType label_of(ScalarType dtype) {
  if (dtype == at::kQUInt4x2 || dtype == ScalarType::Int4) return kInt4;
  if (c10::isQIntType(dtype)) return c10::toUnderlying(dtype);
  return dtype == ScalarType::Float4_e2m1fn_x2 ? kFloat4E2M1 : dtype;
}

int64_t packed_dimension_of(In tensor) { return tensor.dim() - (is_transposed(tensor) ? 2 : 1); }

}  // namespace

std::optional<ScalarType> label_of_code(int64_t code) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  if (code == 256 + (acl)) return ScalarType::torch;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
  if (code < 0 || code >= static_cast<int64_t>(ScalarType::Undefined)) return std::nullopt;
  const ScalarType label = label_of(static_cast<ScalarType>(code));
  return acl_dtype(label) != ACL_DT_UNDEFINED ? std::optional(label) : std::nullopt;
}

ScalarType label_of(In tensor) { return label_of(tensor.scalar_type()); }

Tensor labelled(In tensor, ScalarType label) {
  if (!tensor.defined() || !is_npu(tensor) || tensor.scalar_type() == label) return tensor;
  const auto ratio = static_cast<int64_t>(tensor.itemsize() / c10::elementSize(label));
  if (ratio == 1 && !is_half_byte(acl_dtype(label))) {
    return alias_of(tensor, tensor.sizes(), tensor.strides(), label);
  }
  TORCH_CHECK(ratio > 0 && tensor.dim() > 0, "A tensor of dtype ", tensor.dtype(), " and shape ",
              tensor.sizes(), " cannot hold the dtype that was named for it");
  const int64_t packed = packed_dimension_of(tensor);
  const Tensor dense =
      tensor.stride(packed) == 1 ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
  at::DimVector sizes(dense.sizes());
  at::DimVector strides(dense.strides());
  for (int64_t dim = 0; dim < dense.dim(); ++dim) (dim == packed ? sizes : strides)[dim] *= ratio;
  return tensor_over(dense.storage(), sizes, strides, dense.storage_offset() * ratio, label);
}

ScalarType holder_of(ScalarType label) {
  if (label == kInt4) return at::kInt;
  return c10::isBitsType(label) || label == kE8M0 ? at::kByte : label;
}

int64_t elements_in_holder(ScalarType label) {
  return label == kInt4 ? 8 : is_half_byte(acl_dtype(label)) ? 2 : 1;
}

bool is_transposed(In tensor) {
  return tensor.dim() > 1 && tensor.sym_stride(-1) != 1 && tensor.sym_stride(-2) == 1;
}

c10::SymInt unpacked_size(In tensor, int64_t dim, ScalarType label) {
  const bool packed = is_half_byte(acl_dtype(label)) &&
                      c10::maybe_wrap_dim(dim, tensor.dim()) == packed_dimension_of(tensor);
  return tensor.sym_size(dim) * (packed ? 2 * tensor.element_size() : 1);
}

}  // namespace npu
