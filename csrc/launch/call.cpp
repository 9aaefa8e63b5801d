// Converts ATen arguments to aclnn handles, and runs the two phases.
#include "csrc/launch/call.h"

#include <c10/util/ScopeExit.h>

#include <mutex>
#include <set>
#include <unordered_map>

#include "csrc/core/errors.h"
#include "csrc/launch/fractal.h"
#include "csrc/stream/core_limits.h"

namespace npu {
namespace {

using aclnn::from_word;
using aclnn::Kind;
using aclnn::to_word;

// Some operators, such as convolutions, require the format that matches the tensor's rank.
aclFormat format_for(size_t rank) {
  constexpr std::array kFormats{ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NCDHW};
  return rank >= 3 && rank <= 5 ? kFormats[rank - 3] : ACL_FORMAT_ND;
}

aclTensor* make_unusual_handle(In tensor) {
  const aclDataType dtype = acl_dtype(tensor.scalar_type());
  at::DimVector sizes(tensor.sizes());
  at::DimVector strides(tensor.strides());
  at::DimVector capacity{static_cast<int64_t>(tensor.storage().nbytes())};
  int64_t offset = tensor.storage_offset();
  if (is_fractal(tensor)) {
    const FormattedStorage& storage = *formatted_storage(tensor);
    const auto [count, strips, rows, width] = storage.fractal_sizes();
    capacity.assign(storage.sizes.begin(), storage.sizes.end() - 2);
    capacity.append({strips, rows / 16, 16, width});
  }
  if (is_half_byte(dtype)) {
    const size_t packed = packed_dimension(strides);
    for (size_t dim = 0; dim < sizes.size(); ++dim) (dim == packed ? sizes : strides)[dim] *= 2;
    offset *= 2;
    capacity.back() *= 2;
  }
  return cann::aclCreateTensor(sizes.data(), sizes.size(), dtype, strides.data(), offset,
                               is_fractal(tensor) ? ACL_FORMAT_FRACTAL_NZ : ACL_FORMAT_ND,
                               capacity.data(), capacity.size(),
                               const_cast<void*>(tensor.storage().data()));
}

aclTensor* make_handle(In tensor) {
  const aclDataType dtype = acl_dtype(tensor.scalar_type());
  if (is_fractal(tensor) || (is_half_byte(dtype) && tensor.dim() > 0)) [[unlikely]] {
    return make_unusual_handle(tensor);
  }
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const c10::StorageImpl& storage = *impl.unsafe_storage().unsafeGetStorageImpl();
  const IntArrayRef sizes = impl.sizes();
  const auto capacity =
      static_cast<int64_t>(storage.nbytes() >> std::countr_zero(impl.dtype().itemsize()));
  return cann::aclCreateTensor(sizes.data(), sizes.size(), dtype, impl.strides().data(),
                               impl.storage_offset(), format_for(sizes.size()), &capacity, 1,
                               const_cast<void*>(storage.data()));
}

aclScalar* make_handle(const Scalar& scalar) {
  const auto make = [](auto value, aclDataType dtype) {
    return cann::aclCreateScalar(&value, dtype);
  };
  if (scalar.isFloatingPoint()) return make(scalar.toDouble(), ACL_DOUBLE);
  if (scalar.isBoolean()) return make(scalar.toBool(), ACL_BOOL);
  if (scalar.isComplex()) return make(scalar.toComplexDouble(), ACL_COMPLEX128);
  if (scalar.type() == at::kUInt64) return make(scalar.toUInt64(), ACL_UINT64);
  return make(scalar.toLong(), ACL_INT64);
}

// A list takes ownership of its items' handles.
template <class Item>
aclnn::Word make_list(std::span<const Item> items, const auto& create) {
  c10::SmallVector<decltype(make_handle(items[0])), 64> handles;
  for (const Item& item : items) handles.push_back(make_handle(item));
  return to_word(create(handles.data(), handles.size()));
}

aclnn::Word make_word(Kind kind, const Argument& argument) {
  if (kind > Kind::kText || (argument.word == 0 && kind != Kind::kText)) return argument.word;
  switch (kind) {
    case Kind::kTensor:
      return to_word(make_handle(argument.items<Tensor>()[0]));
    case Kind::kScalar:
      return to_word(make_handle(argument.items<Scalar>()[0]));
    case Kind::kTensorList:
      return make_list(argument.items<Tensor>(), cann::aclCreateTensorList);
    case Kind::kScalarList:
      return make_list(argument.items<Scalar>(), cann::aclCreateScalarList);
    case Kind::kIntArray:
      return to_word(cann::aclCreateIntArray(argument.items<int64_t>().data(), argument.count));
    case Kind::kBoolArray:
      return to_word(cann::aclCreateBoolArray(argument.items<bool>().data(), argument.count));
    default:
      return to_word(intern(argument.items<char>()));
  }
}

// The queue's thread cannot use the caching allocator: a block that the caller has already freed
// may still be an operand of a call that is waiting in the queue. So it keeps a buffer for each
// stream.
void* queue_workspace(aclrtStream stream, size_t bytes) {
  thread_local std::unordered_map<aclrtStream, std::pair<void*, size_t>> buffers;
  auto& [address, size] = buffers[stream];
  if (bytes <= size) return address;
  if (address != nullptr) {
    call(cann::aclrtSynchronizeStream, stream);
    size = 0;
    call(cann::aclrtFree, std::exchange(address, nullptr));
  }
  constexpr size_t kPage = 2 << 20;
  const size_t rounded = (bytes + 32 + kPage - 1) / kPage * kPage;
  call(cann::aclrtMallocAlign32, &address, rounded, ACL_MEM_MALLOC_HUGE_FIRST);
  size = rounded - 32;
  return address;
}

std::string_view dtype_name(const aclTensor* tensor) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  if (cann::aclGetDataType) cann::aclGetDataType(tensor, &dtype);
#define ACL_DTYPE(acl, torch, bytes, name) \
  if (dtype == (acl)) return name;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
  return "";
}

}  // namespace

const char* intern(std::span<const char> text) {
  static std::mutex mutex;
  static auto& texts = *new std::set<std::string, std::less<>>;
  const std::string_view view(text.data(), text.size());
  const std::lock_guard lock(mutex);
  const auto known = texts.find(view);
  return (known != texts.end() ? known : texts.emplace(view).first)->c_str();
}

Call::Call(aclnn::Declaration& entry, detail::Planner planner, const Argument* arguments,
           aclrtStream stream)
    : entry(&entry), planner(planner), stream(stream) {
  for (size_t i = 0; i < entry.kinds.size(); ++i) {
    // As in CANN's own in-place entries, an output that is also the first operand shares its
    // handle.
    const bool in_place = i > 0 && entry.written.contains(i) && entry.kinds[i] == entry.kinds[0] &&
                          arguments[i].word == arguments[0].word &&
                          arguments[i].count == arguments[0].count;
    words[i] = in_place ? words[0] : make_word(entry.kinds[i], arguments[i]);
  }
}

aclnnStatus Call::plan(void* first_phase) {
  use_core_limits_of(stream);
  const aclnnStatus status = planner(first_phase, words.data(), &workspace_size, &executor);
  if (status != ACL_SUCCESS) executor = nullptr;
  return status;
}

aclnnStatus Call::try_run() {
  use_core_limits_of(stream);
  using Runner = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);
  const auto runner = reinterpret_cast<Runner>(entry->run.load(std::memory_order_relaxed));
  return runner(workspace, workspace_size, std::exchange(executor, nullptr), stream);
}

void Call::run() {
  if (const aclnnStatus status = try_run(); status != ACL_SUCCESS)
    throw_cann_error(status, describe());
}

void Call::operator()() {
  const auto cleanup = c10::make_scope_exit([this] { release(); });
  if (executor == nullptr) {
    if (const aclnnStatus status = plan(entry->plan.load()); status != ACL_SUCCESS)
      throw_cann_error(status, describe());
    if (workspace_size > 0) workspace = queue_workspace(stream, workspace_size);
  }
  run();
}

void Call::release() noexcept {
  if (executor != nullptr && cann::aclDestroyAclOpExecutor) cann::aclDestroyAclOpExecutor(executor);
  for (size_t i = 0; i < entry->kinds.size(); ++i) {
    const aclnn::Word word = words[i];
    if (word == 0 || (i > 0 && word == words[0])) continue;
    switch (entry->kinds[i]) {
      case Kind::kTensor:
        cann::aclDestroyTensor(from_word<aclTensor*>(word));
        break;
      case Kind::kScalar:
        cann::aclDestroyScalar(from_word<aclScalar*>(word));
        break;
      case Kind::kTensorList:
        cann::aclDestroyTensorList(from_word<aclTensorList*>(word));
        break;
      case Kind::kScalarList:
        cann::aclDestroyScalarList(from_word<aclScalarList*>(word));
        break;
      case Kind::kIntArray:
        cann::aclDestroyIntArray(from_word<aclIntArray*>(word));
        break;
      case Kind::kBoolArray:
        cann::aclDestroyBoolArray(from_word<aclBoolArray*>(word));
        break;
      default:
        break;
    }
  }
}

std::vector<int64_t> Call::shape_of(size_t position) const {
  int64_t* sizes = nullptr;
  uint64_t rank = 0;
  call(cann::aclGetViewShape, from_word<aclTensor*>(words[position]), &sizes, &rank);
  const std::unique_ptr<int64_t[]> owner(sizes);
  return {sizes, sizes + rank};
}

std::string Call::describe() const {
  std::string operands;
  for (size_t i = 0; i < entry->kinds.size(); ++i) {
    if (entry->kinds[i] != Kind::kTensor || words[i] == 0) continue;
    operands += c10::str(operands.empty() ? "" : ", ", entry->parameter_name(i), "=",
                         dtype_name(from_word<aclTensor*>(words[i])), IntArrayRef(shape_of(i)));
  }
  return operands.empty() ? entry->name : c10::str(entry->name, "(", operands, ")");
}

}  // namespace npu
