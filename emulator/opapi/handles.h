// The definitions of aclnn's opaque argument handles.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <span>
#include <string_view>

#include "abi/aclnn_entry.h"

namespace emu {

using aclnn::kMaxRank;
using Sizes = std::span<const int64_t>;

constexpr size_t element_size(aclDataType dtype) {
  switch (dtype) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  case acl:                                \
    return bytes;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
    default:
      return 0;
  }
}

std::string_view dtype_name(aclDataType dtype);

// Describes a tensor. Only the first words() words are meaningful, and only those are copied into a
// task.
struct View {
  char* address;   // of the first element
  uint64_t bytes;  // from there to the end of the last
  int64_t numel;
  aclDataType dtype;
  uint8_t rank;  // if this exceeds kMaxRank, every operator refuses the tensor
  uint8_t format;
  bool contiguous;
  bool within_storage;
  std::array<int64_t, size_t{2} * kMaxRank> sizes_then_strides;

  size_t stored_rank() const { return std::min<size_t>(rank, kMaxRank); }
  Sizes sizes() const { return {sizes_then_strides.data(), stored_rank()}; }
  Sizes strides() const { return {sizes_then_strides.data() + stored_rank(), stored_rank()}; }
  size_t words() const { return offsetof(View, sizes_then_strides) / 8 + 2 * stored_rank(); }

  // A loop is faster than memcmp for such short arrays.
  bool has_shape(Sizes shape) const {
    bool same = shape.size() == rank;
    for (size_t dim = 0; same && dim < shape.size(); ++dim)
      same = shape[dim] == sizes_then_strides[dim];
    return same;
  }

  // Makes this a contiguous tensor of that shape, at the same address.
  void reshape(Sizes shape);
};

struct ScalarValue {
  alignas(8) std::array<char, 16> bytes;
  aclDataType dtype;
};

// Distinguishes a live handle from a destroyed one, and from one of another type.
enum class Tag : uint32_t {
  kDestroyed = 0,
  kTensor = 0xacc10001,
  kScalar,
  kIntArray,
  kBoolArray,
  kTensorList,
  kScalarList,
};

template <class Item, Tag kOwnTag>
struct ArrayHandle {
  static constexpr Tag kTag = kOwnTag;
  Tag tag;
  std::span<Item> items;
  std::array<Item, 8> inline_items;  // holds a short array without a heap allocation
};

std::ostream& operator<<(std::ostream& out, const View& view);

}  // namespace emu

struct aclTensor {
  static constexpr emu::Tag kTag = emu::Tag::kTensor;
  emu::Tag tag;
  emu::View view;
};

struct aclScalar {
  static constexpr emu::Tag kTag = emu::Tag::kScalar;
  emu::Tag tag;
  emu::ScalarValue value;
};

struct aclIntArray : emu::ArrayHandle<int64_t, emu::Tag::kIntArray> {};
struct aclBoolArray : emu::ArrayHandle<bool, emu::Tag::kBoolArray> {};
struct aclTensorList : emu::ArrayHandle<const aclTensor*, emu::Tag::kTensorList> {};
struct aclScalarList : emu::ArrayHandle<const aclScalar*, emu::Tag::kScalarList> {};
