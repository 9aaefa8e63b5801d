// Operators that act on a tensor's memory and not on its values.
#include "csrc/ops/layout/memory.h"
#include "csrc/core/system.h"

#include <ATen/native/TensorFactories.h>

#include "csrc/core/errors.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/fractal.h"
#include "csrc/memory/allocator.h"

namespace npu {
namespace {

Tensor empty_with_swapped_memory(IntArrayRef sizes, std::optional<ScalarType> dtype,
                                 std::optional<at::Device> device) {
  TORCH_CHECK(!device || device->type() == kNpu, "empty_with_swapped_memory needs an NPU, not ",
              *device);
  Tensor tensor = at::empty({0}, at::TensorOptions().dtype(dtype).device(device.value_or(kNpu)));
  at::detail::check_size_nonnegative(sizes);
  const size_t bytes = at::detail::computeStorageNbytesContiguous(sizes, tensor.itemsize());
  c10::DataPtr data = allocate_swapped(bytes, Device::get(tensor.device().index()));
  tensor.set_(c10::Storage(c10::Storage::use_byte_size_t(), bytes, std::move(data), &allocator()),
              0, sizes);
  const at::Context& context = at::globalContext();
  if (context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory())
    at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

// Points the destination's storage, and so all of its views, into the source's memory. That memory
// then lives as long as they do.
int64_t change_data_ptr(In destination, In source, int64_t index) {
  TORCH_CHECK(is_npu(destination) && destination.device() == source.device() &&
                  destination.dtype() == source.dtype(),
              "npu_change_data_ptr needs two tensors of one dtype on one NPU");
  const c10::Storage& moved = destination.storage();
  const c10::Storage& owner = source.storage();
  const auto room = static_cast<int64_t>(owner.nbytes()) - static_cast<int64_t>(moved.nbytes());
  TORCH_CHECK(index >= 0 && room >= 0 && index <= room / static_cast<int64_t>(source.itemsize()),
              "npu_change_data_ptr: ", moved.nbytes(), " bytes at element ", index,
              " do not fit in a storage of ", owner.nbytes(), " bytes");
  TORCH_CHECK(!moved.is_alias_of(owner), "npu_change_data_ptr needs two different storages");
  char* address = static_cast<char*>(owner.mutable_data()) + index * source.itemsize();
  moved.set_data_ptr_noswap(c10::InefficientStdFunctionContext::makeDataPtr(
      address, [owner](void*) { std::ignore = owner; }, source.device()));
  return 0;
}

constexpr Schema kPrefetch(R"(
    npu_prefetch(Tensor self, Tensor? dependency, int max_size, int offset=0) -> ())");

// Prefetches a tensor into the L2 cache.
Results prefetch(Arguments<kPrefetch> a) {
  In weight = a.tensor("self");
  const int64_t offset = a.integer("offset");
  const int64_t max_size = a.integer("max_size");
  a.accept({"dependency"});  // the stream already runs it after the dependency
  a.check(max_size > 0 && offset >= 0, "max_size must be positive, and offset not negative");
  if (a.is_meta()) return {};
  a.check(!chip().name.starts_with("Ascend310P"), "the 310P cannot prefetch");
  const auto bytes = static_cast<int64_t>(
      is_fractal(weight)
          ? weight.storage().nbytes()
          : at::detail::computeStorageNbytes(weight.sizes(), weight.strides(), weight.itemsize()));
  a.check(offset < bytes, "offset ", offset, " lies beyond the tensor's ", bytes, " bytes");
  const Stream stream = Stream::current(weight.device().index());
  const void* start = is_fractal(weight) ? weight.storage().data() : weight.const_data_ptr();
  stream.submit([=, handle = stream.handle()] {
    call(cann::aclrtCmoAsync, static_cast<char*>(const_cast<void*>(start)) + offset,
         static_cast<size_t>(std::min(max_size, bytes - offset)), ACL_RT_CMO_TYPE_PREFETCH, handle);
  });
  return {};
}

}  // namespace

Tensor weak_reference(In tensor) {
  TORCH_CHECK(is_npu(tensor), "Expected an NPU tensor, but got one on ", tensor.device());
  // Lazy fusion would later skip an output to which only the weak reference points.
  flush_deferred_work();
  Tensor reference = empty_on(tensor, {0, 0});
  c10::Storage storage = reference.storage();
  if (const FormattedStorage* formatted = formatted_storage(tensor)) {
    const auto formatted_alias =
        c10::make_intrusive<FormattedStorage>(reference, formatted->format);
    formatted_alias->sizes = formatted->sizes;
    formatted_alias->dtype = formatted->dtype;
    storage = c10::Storage(formatted_alias);
  }
  storage.set_data_ptr_noswap({const_cast<void*>(tensor.storage().data()), tensor.device()});
  storage.set_nbytes(tensor.storage().nbytes());
  return reference.set_(storage, tensor.storage_offset(), tensor.sizes(), tensor.strides());
}

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(
      "empty_with_swapped_memory(int[] size, *, ScalarType? dtype=None, Device? device=None) -> "
      "Tensor",
      empty_with_swapped_memory);
  define_operator<kPrefetch, prefetch>(library);
  library.def("npu_change_data_ptr(Tensor dst, Tensor src, int index) -> int", change_data_ptr);
}

}  // namespace npu
