// Allocation, views and copies: the operators that every device must have.
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>

#include "csrc/dispatch/registration.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/copy.h"
#include "csrc/launch/fractal.h"
#include "csrc/memory/allocator.h"

namespace npu {
namespace {

using std::optional;

DeviceIndex index_of(optional<at::Device> device, optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  return device ? device->index() : DeviceIndex{-1};
}

bool fills_new_memory() {
  const at::Context& context = at::globalContext();
  return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

Tensor fill_if_deterministic(Tensor tensor) {
  if (fills_new_memory()) [[unlikely]] {
    at::native::fill_empty_deterministic_(tensor);
  }
  return tensor;
}

Tensor empty_kernel(IntArrayRef sizes, optional<ScalarType> dtype, optional<at::Layout> /*strided*/,
                    optional<at::Device> device, optional<bool> pinned,
                    optional<at::MemoryFormat> format) {
  return fill_if_deterministic(
      empty(sizes, c10::dtype_or_default(dtype), index_of(device, pinned), format));
}

Tensor empty_strided_kernel(IntArrayRef sizes, IntArrayRef strides, optional<ScalarType> dtype,
                            optional<at::Layout> /*strided*/, optional<at::Device> device,
                            optional<bool> pinned) {
  return fill_if_deterministic(
      empty_strided(sizes, strides, c10::dtype_or_default(dtype), index_of(device, pinned)));
}

Tensor zero_tensor(IntArrayRef sizes, optional<ScalarType> dtype, optional<at::Layout> /*strided*/,
                   optional<at::Device> device, optional<bool> pinned) {
  const at::Device location(kNpu, Device::get(index_of(device, pinned)).index());
  Tensor zeros = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, location)),
      c10::DispatchKeySet({c10::DispatchKey::PrivateUse1, c10::DispatchKey::ZeroTensor}),
      c10::scalarTypeToTypeMeta(c10::dtype_or_default(dtype)));
  zeros.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return zeros;
}

// The storage grows first, so that running out of memory leaves the tensor as it was.
void reshape_in_place(In self, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  const size_t bytes = at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), offset);
  if (bytes > self.storage().nbytes()) resize_storage(self.storage(), bytes);
  self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
}

In resize(In self, IntArrayRef sizes, optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format ", *format);
  if (self.sizes() != sizes) {
    if (is_fractal(self)) make_plain(self);
    const auto old_bytes = static_cast<int64_t>(self.storage().nbytes());
    reshape_in_place(self, sizes, c10::contiguous_strides(sizes), self.storage_offset());
    if (fills_new_memory()) at::native::fill_resize_deterministic_(self, old_bytes);
  }
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return self;
}

Tensor& set_storage(Tensor& self, at::Storage storage, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
  const auto dense = c10::contiguous_strides(sizes);
  reshape_in_place(self, sizes, strides.data() != nullptr ? strides : dense, offset);
  return self;
}

Tensor& set_empty(Tensor& self) {
  return set_storage(self, empty_on(self, {0}).storage(), 0, {0}, {});
}

Tensor& copy_kernel(Tensor& self, In source, bool non_blocking) {
  copy_anywhere(self, source, non_blocking);
  return self;
}

// The CPU fallback writes its results back with this.
Tensor copy_and_resize(In source, Out destination) {
  if (destination.sizes() != source.sizes()) destination.resize_(source.sizes());
  return destination.copy_(source);
}

Scalar local_scalar_dense(In self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  if (is_fractal(self)) return local_scalar_dense(self.clone());
  const at::TensorBase host = at::detail::empty_cpu({}, self.scalar_type());
  Stream::current(self.device().index())
      .copy_and_wait(host.mutable_data_ptr(), self.const_data_ptr(), self.itemsize(),
                     ACL_MEMCPY_DEVICE_TO_HOST, "Tensor.item()");
  return value_of(Tensor(host));
}

// Torch's default is false for a custom device. Module.to would then make new parameters, which
// unties shared weights and leaves an optimizer with the old ones.
bool has_compatible_shallow_copy_type(In self, In other) {
  const auto is_dense = [](In tensor) {
    return (tensor.is_cpu() || is_npu(tensor)) && tensor.layout() == at::kStrided &&
           !tensor.is_quantized() && !tensor.is_nested();
  };
  return (is_dense(self) && is_dense(other)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(other.key_set());
}

// Copies eagerly. Torch's copy-on-write aborts when the last owner writes, unless the allocator
// frees memory by its address, and our allocator frees by block.
Tensor lazy_clone(In self) {
  if (is_fractal(self)) return self.clone();
  const auto count = static_cast<int64_t>(self.storage().nbytes());
  const Tensor bytes = tensor_over(self.storage(), {count}, {1}, 0, at::kByte);
  Tensor copy = empty_on(self, {0});
  set_storage(copy, bytes.clone().storage(), self.storage_offset(), self.sizes(), self.strides());
  copy._set_conj(self.is_conj());
  copy._set_neg(self.is_neg());
  return copy;
}

void record_stream(Tensor& self, at::Stream stream) {
  allocator().recordStream(self.storage().data_ptr(), stream);
}

}  // namespace

ATEN_KERNELS {
  library.impl("empty.memory_format", TORCH_FN(empty_kernel));
  library.impl("empty_strided", TORCH_FN(empty_strided_kernel));
  library.impl("_efficientzerotensor", zero_tensor);
  library.impl("resize_", resize);
  library.impl("set_", set_empty);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("set_.source_Storage",
               static_cast<Tensor& (*)(Tensor&, at::Storage)>(at::native::set_));
  library.impl("set_.source_Tensor", at::native::set_tensor_);
  library.impl("is_set_to", at::native::is_set_to);
  library.impl("_has_compatible_shallow_copy_type", has_compatible_shallow_copy_type);
  library.impl("record_stream", record_stream);

  library.impl("view", static_cast<Tensor (*)(In, IntArrayRef)>(at::native::view));
  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  library.impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);

  library.impl("copy_", TORCH_FN(copy_kernel));
  library.impl(
      "_copy_from", +[](In source, Out destination, bool non_blocking) {
        return Tensor(destination.copy_(source, non_blocking));
      });
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("_local_scalar_dense", local_scalar_dense);
  library.impl("_lazy_clone", lazy_clone);
}

}  // namespace npu
