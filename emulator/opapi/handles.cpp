// Creates and destroys aclnn's argument handles.
#include "emulator/opapi/handles.h"

#include <cstring>

#include "emulator/opapi/block_pool.h"
#include "emulator/runtime/call.h"

namespace emu {
namespace {

using HandlePool = BlockPool<sizeof(aclTensor)>;

template <class Handle>
Handle* create() {
  static_assert(sizeof(Handle) <= sizeof(aclTensor));
  auto* handle = new (HandlePool::allocate()) Handle;
  handle->tag = Handle::kTag;
  return handle;
}

template <class Handle>
const Handle& live(const Handle* handle) {
  if (handle == nullptr) fail(ACLNN_ERR_PARAM_NULLPTR, "the handle is null");
  if (handle->tag != Handle::kTag) {
    fail(ACLNN_ERR_PARAM_INVALID, "the handle was destroyed, or is of another type");
  }
  return *handle;
}

template <class Handle>
void destroy(const Handle* handle) {
  if (handle == nullptr) return;
  auto& target = const_cast<Handle&>(live(handle));
  if constexpr (requires { target.inline_items; }) {
    if (target.items.data() != target.inline_items.data()) delete[] target.items.data();
  }
  target.tag = Tag::kDestroyed;
  HandlePool::deallocate(&target);
}

template <class Handle, class Item>
Handle* create_array(const Item* items, uint64_t size) {
  if (items == nullptr && size > 0) fail(ACLNN_ERR_PARAM_NULLPTR, "value is null");
  auto* handle = create<Handle>();
  handle->items = {
      size <= handle->inline_items.size() ? handle->inline_items.data() : new Item[size], size};
  std::copy_n(items, size, handle->items.data());
  return handle;
}

template <class List>
void destroy_with_items(const List* list) {
  if (list == nullptr) return;
  for (const auto* item : live(list).items) destroy(item);
  destroy(list);
}

// Sets the view's sizes, strides and extent. Returns the offset of its last element from its first.
[[gnu::always_inline]] inline int64_t prepare_layout(View& view, Sizes sizes,
                                                     const int64_t* strides) {
  view.rank = std::min<size_t>(sizes.size(), UINT8_MAX);
  view.contiguous = true;
  const size_t rank = view.stored_rank();
  int64_t numel = 1;
  int64_t last_offset = 0;
  bool negative = false;
  for (size_t dim = rank; dim-- > 0;) {
    const int64_t size = sizes[dim];
    const int64_t stride = strides != nullptr ? strides[dim] : numel;
    view.sizes_then_strides[dim] = size;
    view.sizes_then_strides[rank + dim] = stride;
    view.contiguous &= size == 1 || stride == numel;
    negative |= (size | stride) < 0;
    last_offset += (size - 1) * stride;
    numel *= size;
  }
  view.numel = numel;
  view.contiguous |= numel == 0;
  view.within_storage = !negative;
  view.bytes = numel == 0 ? 0 : (last_offset + 1) * element_size(view.dtype);
  return last_offset;
}

}  // namespace

void View::reshape(Sizes shape) { prepare_layout(*this, shape, nullptr); }

std::string_view dtype_name(aclDataType dtype) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  if (dtype == (acl)) return name;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
  return "unknown";
}

std::ostream& operator<<(std::ostream& out, const View& view) {
  return out << dtype_name(view.dtype) << view.sizes();
}

namespace api {

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData) {
  if ((viewDims == nullptr && viewDimsNum > 0) || (storageDims == nullptr && storageDimsNum > 0)) {
    fail(ACLNN_ERR_PARAM_NULLPTR, "viewDims or storageDims is null");
  }
  auto* tensor = create<aclTensor>();
  View& view = tensor->view;
  view.dtype = dataType;
  view.format = format;
  view.address = static_cast<char*>(tensorData) + offset * element_size(dataType);
  const int64_t last_offset = prepare_layout(view, {viewDims, viewDimsNum}, stride);
  int64_t capacity = 1;
  for (const int64_t size : Sizes(storageDims, storageDimsNum)) capacity *= size;
  view.within_storage &= view.numel == 0 || storageDimsNum == 0 || offset + last_offset < capacity;
  // The strides of a fractal matrix only say whether it is transposed.
  if (format == ACL_FORMAT_FRACTAL_NZ) view.bytes = capacity * element_size(dataType);
  if (is_half_byte(dataType)) [[unlikely]] {
    view.address = static_cast<char*>(tensorData) + offset / 2;
    view.bytes = (view.bytes + 1) / 2;
  }
  return tensor;
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  const size_t bytes = element_size(dataType);
  if (value == nullptr || bytes == 0) {
    fail(ACLNN_ERR_PARAM_INVALID, "value is null, or data type ", dataType, " is unknown");
  }
  auto* scalar = create<aclScalar>();
  scalar->value.dtype = dataType;
  std::memcpy(scalar->value.bytes.data(), value, bytes);
  return scalar;
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create_array<aclIntArray>(value, size);
}

aclBoolArray* aclCreateBoolArray(const bool* value, uint64_t size) {
  return create_array<aclBoolArray>(value, size);
}

aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create_array<aclTensorList>(value, size);
}

aclScalarList* aclCreateScalarList(const aclScalar* const* value, uint64_t size) {
  return create_array<aclScalarList>(value, size);
}

void aclDestroyTensor(const aclTensor* tensor) { destroy(tensor); }
void aclDestroyScalar(const aclScalar* scalar) { destroy(scalar); }
void aclDestroyIntArray(const aclIntArray* array) { destroy(array); }
void aclDestroyBoolArray(const aclBoolArray* array) { destroy(array); }
void aclDestroyTensorList(const aclTensorList* array) { destroy_with_items(array); }
void aclDestroyScalarList(const aclScalarList* array) { destroy_with_items(array); }

void aclGetViewShape(const aclTensor* tensor, int64_t** viewDims, uint64_t* viewDimsNum) {
  const Sizes sizes = live(tensor).view.sizes();
  required(viewDimsNum, "viewDimsNum") = sizes.size();
  auto& copy = required(viewDims, "viewDims");
  copy = new int64_t[sizes.size()];  // the caller frees it with delete[]
  std::ranges::copy(sizes, copy);
}

void aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  required(dataType, "dataType") = live(tensor).view.dtype;
}

}  // namespace api
}  // namespace emu
