// Converts between FRACTAL_NZ and the plain format.
#include "csrc/launch/fractal.h"

#include <c10/util/strides.h>

#include "csrc/launch/alias.h"
#include "csrc/launch/copy.h"
#include "csrc/memory/allocator.h"

namespace npu {
namespace {

constexpr int64_t kBlock = 16;

// The three layouts of a conversion: packed in strips, row-major with padding, and without padding.
struct Repacking {
  explicit Repacking(const c10::StorageImpl& storage)
      : fractal(static_cast<const FormattedStorage&>(storage)) {
    const auto [count, strips, rows, width] = fractal.fractal_sizes();
    const std::array sizes{count, strips, rows, width};
    c10::Storage bytes(c10::Storage::use_byte_size_t(), fractal.nbytes(),
                       c10::DataPtr(const_cast<void*>(fractal.data()), fractal.device()));
    packed = as_integers(tensor_over(std::move(bytes), sizes, c10::contiguous_strides(sizes), 0,
                                     fractal.dtype))
                 .transpose(1, 2);
    padded = empty_on(packed, packed.sizes());
    content =
        padded.flatten(2).narrow(1, 0, fractal.sizes.end()[-2]).narrow(2, 0, fractal.sizes.back());
  }

  Tensor in(const c10::Storage& plain) const {
    return tensor_over(plain, content.sizes(), c10::contiguous_strides(content.sizes()), 0,
                       content.scalar_type());
  }

  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const FormattedStorage& fractal;
  Tensor packed, padded, content;
};

}  // namespace

FormattedStorage::FormattedStorage(In model, aclFormat format)
    : StorageImpl(use_byte_size_t(), 0, c10::DataPtr(nullptr, model.device()), &npu::allocator(),
                  /*resizable=*/format != ACL_FORMAT_FRACTAL_NZ),
      format(format),
      sizes(model.sizes()),
      dtype(model.scalar_type()) {
  const size_t bytes =
      model.itemsize() * (resizable() ? model.numel() : c10::multiply_integers(fractal_sizes()));
  set_data_ptr_noswap(allocate(bytes, Stream::current(model.device().index())));
  set_nbytes(bytes);
}

std::array<int64_t, 4> FormattedStorage::fractal_sizes() const {
  const int64_t width = c10::elementSize(dtype) == 1 ? 2 * kBlock : kBlock;
  return {c10::multiply_integers(sizes.begin(), sizes.end() - 2),
          (sizes.back() + width - 1) / width, (sizes.end()[-2] + kBlock - 1) / kBlock * kBlock,
          width};
}

bool is_whole_fractal_matrix(In tensor) { return tensor.dim() == 2 && is_whole_fractal(tensor); }

bool is_whole_fractal(In tensor) {
  if (!is_fractal(tensor) || tensor.dim() < 2) return false;
  const FormattedStorage& storage = *formatted_storage(tensor);
  const Tensor untransposed = tensor.is_contiguous() ? tensor : tensor.mT();
  return untransposed.is_contiguous() && untransposed.sizes() == storage.sizes &&
         tensor.storage_offset() == 0 && tensor.scalar_type() == storage.dtype;
}

c10::Storage unpack(const c10::StorageImpl& fractal) {
  const Repacking steps(fractal);
  // It must be as large as the packed storage, since a copy of the storage reads that many bytes.
  c10::Storage plain = at::zeros_like(steps.padded).storage();
  copy_on_device(steps.padded, steps.packed);
  copy_on_device(steps.in(plain), steps.content);
  return plain;
}

void pack(const c10::StorageImpl& fractal, const c10::Storage& plain) {
  const Repacking steps(fractal);
  steps.padded.zero_();
  copy_on_device(steps.content, steps.in(plain));
  copy_on_device(steps.packed, steps.padded);
}

Tensor to_fractal(In tensor) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::Storage storage(c10::make_intrusive<FormattedStorage>(tensor, ACL_FORMAT_FRACTAL_NZ));
  pack(*storage.unsafeGetStorageImpl(), tensor.clone(at::MemoryFormat::Contiguous).storage());
  return tensor_over(storage, tensor.sizes(), c10::contiguous_strides(tensor.sizes()), 0,
                     tensor.scalar_type());
}

void make_plain(In fractal) {
  auto& storage = static_cast<FormattedStorage&>(*fractal.storage().unsafeGetStorageImpl());
  const c10::Storage plain = unpack(storage);
  allocator().recordStream(storage.data_ptr(), Stream::current(storage.device().index()));
  storage.set_data_ptr_noswap(std::move(plain.mutable_data_ptr()));
  storage.set_resizable(true);
  storage.format = ACL_FORMAT_ND;
}

}  // namespace npu
