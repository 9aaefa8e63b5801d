// Conversions between storage dtypes and logical dtypes.
#include "csrc/dispatch/custom/logical_dtypes.h"

#include "csrc/launch/alias.h"
#include "csrc/launch/arguments.h"

namespace npu {
namespace {

ScalarType logical_dtype_of(ScalarType dtype) {
  if (dtype == at::kQUInt4x2 || dtype == ScalarType::Int4) return kInt4;
  if (c10::isQIntType(dtype)) return c10::toUnderlying(dtype);
  return dtype == ScalarType::Float4_e2m1fn_x2 ? kFloat4E2M1 : dtype;
}

int64_t packed_dimension_of(In tensor) { return tensor.dim() - (is_transposed(tensor) ? 2 : 1); }

}  // namespace

std::optional<ScalarType> dtype_from_code(int64_t code) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  if (code == 256 + (acl)) return ScalarType::torch;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
  if (code < 0 || code >= static_cast<int64_t>(ScalarType::Undefined)) return std::nullopt;
  const ScalarType logical_dtype = logical_dtype_of(static_cast<ScalarType>(code));
  return acl_dtype(logical_dtype) != ACL_DT_UNDEFINED ? std::optional(logical_dtype) : std::nullopt;
}

ScalarType logical_dtype_of(In tensor) { return logical_dtype_of(tensor.scalar_type()); }

Tensor reinterpreted(In tensor, ScalarType logical_dtype) {
  if (!tensor.defined() || !is_npu(tensor) || tensor.scalar_type() == logical_dtype) return tensor;
  const auto ratio = static_cast<int64_t>(tensor.itemsize() / c10::elementSize(logical_dtype));
  if (ratio == 1 && !is_half_byte(acl_dtype(logical_dtype))) {
    return alias_of(tensor, tensor.sizes(), tensor.strides(), logical_dtype);
  }
  TORCH_CHECK(ratio > 0 && tensor.dim() > 0, "A tensor of dtype ", tensor.dtype(), " and shape ",
              tensor.sizes(), " cannot hold the dtype that was named for it");
  const int64_t packed = packed_dimension_of(tensor);
  const Tensor dense =
      tensor.stride(packed) == 1 ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
  at::DimVector sizes(dense.sizes());
  at::DimVector strides(dense.strides());
  for (int64_t dim = 0; dim < dense.dim(); ++dim) (dim == packed ? sizes : strides)[dim] *= ratio;
  return tensor_over(dense.storage(), sizes, strides, dense.storage_offset() * ratio,
                     logical_dtype);
}

ScalarType storage_dtype_of(ScalarType logical_dtype) {
  if (logical_dtype == kInt4) return at::kInt;
  return c10::isBitsType(logical_dtype) || logical_dtype == kE8M0 ? at::kByte : logical_dtype;
}

int64_t packing_factor(ScalarType logical_dtype) {
  return logical_dtype == kInt4 ? 8 : is_half_byte(acl_dtype(logical_dtype)) ? 2 : 1;
}

bool is_transposed(In tensor) {
  return tensor.dim() > 1 && tensor.sym_stride(-1) != 1 && tensor.sym_stride(-2) == 1;
}

c10::SymInt unpacked_size(In tensor, int64_t dim, ScalarType logical_dtype) {
  const bool packed = is_half_byte(acl_dtype(logical_dtype)) &&
                      c10::maybe_wrap_dim(dim, tensor.dim()) == packed_dimension_of(tensor);
  return tensor.sym_size(dim) * (packed ? 2 * tensor.element_size() : 1);
}

}  // namespace npu
