// Builds tensors directly on the caching allocator.
#include "csrc/launch/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_local_scalar_dense_native.h>

#include "csrc/launch/copy.h"
#include "csrc/memory/allocator.h"

namespace npu {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

Tensor with_storage(size_t bytes, ScalarType dtype, DeviceIndex device) {
  auto storage = c10::make_intrusive<c10::StorageImpl>(
      c10::StorageImpl::use_byte_size_t(), static_cast<int64_t>(bytes),
      allocate(bytes, Stream::current(device)), &allocator(), /*resizable=*/true);
  return at::detail::make_tensor<c10::TensorImpl>(c10::Storage(std::move(storage)), kKeys,
                                                  c10::scalarTypeToTypeMeta(dtype));
}

}  // namespace

Tensor empty(IntArrayRef sizes, ScalarType dtype, DeviceIndex device,
             std::optional<at::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  Tensor tensor = with_storage(
      at::detail::computeStorageNbytesContiguous(sizes, c10::elementSize(dtype)), dtype, device);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format && format != at::MemoryFormat::Contiguous)
    tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return tensor;
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype, DeviceIndex device) {
  at::detail::check_size_nonnegative(sizes);
  Tensor tensor = with_storage(
      at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(dtype)), dtype, device);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor;
}

Tensor empty_as(In model, std::optional<ScalarType> dtype) {
  if (!model.is_non_overlapping_and_dense()) return empty_on(model, model.sizes(), dtype);
  return empty_strided(model.sizes(), model.strides(), dtype.value_or(model.scalar_type()),
                       model.device().index());
}

c10::MaybeOwned<Tensor> as_dtype(In tensor, ScalarType dtype) {
  if (tensor.scalar_type() == dtype) return c10::MaybeOwned<Tensor>::borrowed(tensor);
  if (tensor.is_cpu()) return c10::MaybeOwned<Tensor>::owned(tensor.to(dtype));
  Tensor converted = empty_as(tensor, dtype);
  copy_on_device(converted, tensor);
  return c10::MaybeOwned<Tensor>::owned(std::move(converted));
}

Tensor& copy_to_out(In result, Tensor& out) {
  TORCH_CHECK(out.dtype() == result.dtype(), "Expected out tensor to have dtype ", result.dtype(),
              ", but got ", out.dtype(), " instead");
  at::native::resize_output(out, result.sizes());
  out.copy_(result);
  return out;
}

Scalar value_of(In host_scalar) { return at::native::_local_scalar_dense_cpu(host_scalar); }

Tensor on_device(const Scalar& value, ScalarType dtype, DeviceIndex device) {
  return empty({}, dtype, device).fill_(value);
}

void throw_mixed_devices(c10::Device first, c10::Device second, std::string_view where) {
  TORCH_CHECK(false,
              "Expected all tensors to be on the same device, but found at least two devices, ",
              first, " and ", second, "! (in ", where, ") Move them to one device with .to(\"",
              first.is_cpu() ? second : first, "\").");
}

}  // namespace npu
