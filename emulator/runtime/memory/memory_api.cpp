// Allocating, copying and filling device memory.
#include <algorithm>
#include <cstring>

#include "emulator/runtime/call.h"
#include "emulator/runtime/capture.h"
#include "emulator/runtime/context.h"
#include "emulator/runtime/memory/commit.h"
#include "emulator/runtime/memory/host_limits.h"
#include "emulator/runtime/memory/host_memory.h"
#include "emulator/runtime/running_task.h"

namespace emu {
namespace {

constexpr size_t kLightBytes = 1 << 16;

// A range of host or device memory. A device range is validated at each use, because it may have
// been freed after the work was queued.
struct Range {
  Range(const void* start, size_t bytes)
      : start(static_cast<char*>(const_cast<void*>(start))),
        bytes(bytes),
        device(device_owning(start)) {
    if (start == nullptr) fail(ACL_ERROR_INVALID_PARAM, "an address is null");
    data();
  }

  char* data() const {
    if (device == nullptr) return start;
    if (char* found = device->memory().translate(start, bytes)) return found;
    fail(ACL_ERROR_RT_PARAM_INVALID, "the ", bytes, " bytes at ", static_cast<void*>(start),
         " do not lie within one allocation of device ", device->index());
  }

  void prepare_access(commit::Access access) const {
    if (device != nullptr) commit::prepare_access(device->memory(), start, bytes, access);
  }

  bool pageable() const { return device == nullptr && !is_pinned(start, bytes); }

  char* start;
  size_t bytes;
  Device* device;
};

// See Note [Kernels off]. Returns whether the write must really be done.
bool prepare_write(const Range& target) {
  if (settings().kernels || target.device == nullptr) return true;
  const bool small = target.bytes <= kComputedBytes;
  if (small) {
    target.device->memory().mark_written(target.start, target.bytes);
  } else {
    target.device->memory().clear(target.start, target.bytes);
  }
  return small;
}

void copy(const Range& target, const Range& source) {
  char* destination = target.data();
  const char* origin = source.data();
  if (!prepare_write(target)) return;
  source.prepare_access(commit::Access::kRead);
  target.prepare_access(commit::Access::kWrite);
  if (!settings().kernels && source.device != nullptr && destination != origin) {
    source.device->memory().read_sparsely(destination, source.start, source.bytes);
  } else {
    std::memmove(destination, origin, source.bytes);
  }
}

void fill(const Range& target, int32_t value) {
  char* destination = target.data();
  if (!prepare_write(target)) return;
  if (value == 0 && target.device != nullptr && target.bytes > kLightBytes &&
      target.device->memory().zero_sparsely(target.start, target.bytes))
    return;
  target.prepare_access(commit::Access::kWrite);
  std::memset(destination, value, target.bytes);
}

// Reports a shortage of host memory after a synchronous call, which does not run as a task.
void check_host_memory() {
  if (const auto shortage = commit::finish()) fail(ACL_ERROR_RT_MEMORY_ALLOCATION, *shortage);
}

char* translate_for_task(const void* address, size_t bytes, commit::Access access) {
  const DeviceMemory& memory = running_device()->memory();
  char* data = memory.translate(address, bytes);
  if (data != nullptr) commit::prepare_access(memory, address, bytes, access);
  return data;
}

void check_fits(size_t count, size_t room) {
  if (count > room) fail(ACL_ERROR_RT_PARAM_INVALID, count, " bytes do not fit in ", room);
}

void check_kind(aclrtMemcpyKind kind) {
  constexpr int kThroughBuffer = 5;
  if (kind < 0 || kind > kThroughBuffer)
    fail(ACL_ERROR_INVALID_PARAM, "kind ", kind, " is unknown");
}

void check_peers(const Range& target, const Range& source) {
  if (target.device == nullptr || source.device == nullptr) return;
  if (target.device->reaches(*source.device) && source.device->reaches(*target.device)) return;
  fail(ACL_ERROR_RT_PARAM_INVALID, "a copy from device ", source.device->index(), " to device ",
       target.device->index(), " needs aclrtDeviceEnablePeerAccess in both directions");
}

void check_direction(const Range& target, const Range& source, aclrtMemcpyKind kind) {
  const int actual = (target.device != nullptr ? 1 : 0) + (source.device != nullptr ? 2 : 0);
  if (actual == ACL_MEMCPY_HOST_TO_HOST) {
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a stream cannot copy from the host to the host");
  }
  if (kind < ACL_MEMCPY_DEFAULT && kind != actual) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "kind is ", kind, ", but the addresses call for ", actual);
  }
}

void check_still_pinned(const Range& range) {
  if (!range.pageable()) return;
  fail(ACL_ERROR_RT_PARAM_INVALID, "pinned memory was freed before queued work on it had run");
}

// Of the page sizes that a policy can choose, only 1 GiB changes the size of an allocation.
void* allocate(size_t size, size_t padding, aclrtMemMallocPolicy policy) {
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0");
  if (policy == ACL_MEM_MALLOC_HUGE1G_ONLY)
    return current_device().memory().allocate(in_gigabyte_pages(size));
  const size_t rounded = (std::min(size, SIZE_MAX / 2) + 31) / 32 * 32;
  return current_device().memory().allocate(rounded + padding);
}

}  // namespace

namespace api {

void aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  auto& out = required(devPtr, "devPtr");
  out = allocate(size, settings().chip.family == Family::k950 ? 0 : 32, policy);
}

void aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  auto& out = required(devPtr, "devPtr");
  out = allocate(size, 0, policy);
}

void aclrtFree(void* devPtr) {
  Device* device = device_owning(devPtr);
  if (device == nullptr) fail(ACL_ERROR_INVALID_PARAM, devPtr, " is not a device address");
  device->memory().free(devPtr);
}

void aclrtPointerGetAttributes(const void* ptr, aclrtPtrAttributes* attributes) {
  auto& out = required(attributes, "attributes") = {{0, ACL_MEM_LOCATION_TYPE_UNREGISTERED}};
  if (const Device* device = device_owning(ptr)) {
    out = {{static_cast<uint32_t>(device->index()), ACL_MEM_LOCATION_TYPE_DEVICE}, 2 << 20};
  } else if (is_pinned(ptr, 1)) {
    out = {{0, ACL_MEM_LOCATION_TYPE_HOST}, 4096};
  }
}

// A device has one kind of memory, whichever the attribute names.
void aclrtGetMemInfo(aclrtMemAttr /*attr*/, size_t* free, size_t* total) {
  const DeviceMemory& memory = current_device().memory();
  required(free, "free") = memory.capacity() - std::min(memory.used(), memory.capacity());
  required(total, "total") = memory.capacity();
}

// As in CANN, this waits for no stream and infers the direction from the addresses.
void aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind) {
  if (count == 0) return;
  check_kind(kind);
  check_fits(count, destMax);
  current_device();
  capture::refuse_unsafe_call("aclrtMemcpy");
  const Range target(dst, count);
  const Range source(src, count);
  check_peers(target, source);
  copy(target, source);
  check_host_memory();
}

void aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                      aclrtMemcpyKind kind, aclrtStream stream) {
  if (count == 0) return;
  check_kind(kind);
  check_fits(count, destMax);
  Stream& queue = current_device().stream(stream);
  const Range target(dst, count);
  const Range source(src, count);
  check_direction(target, source, kind);
  check_peers(target, source);
  const bool pageable = target.pageable() || source.pageable();
  if (pageable) {
    if (capture::is_capturing(queue))
      fail(ACL_ERROR_RT_PARAM_INVALID, "a capturing stream cannot copy pageable memory");
    capture::refuse_unsafe_call("aclrtMemcpyAsync with pageable memory");
  }
  const uint64_t position =
      queue.submit("MEMCPY_ASYNC", count <= kLightBytes, [target, source, pageable] {
        if (!pageable) {
          check_still_pinned(target);
          check_still_pinned(source);
        }
        copy(target, source);
      });
  if (pageable) queue.synchronize(position);
}

void aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  current_device();
  capture::refuse_unsafe_call("aclrtMemset");
  check_fits(count, maxCount);
  if (count > 0) fill(Range(devPtr, count), value);
  check_host_memory();
}

void aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                      aclrtStream stream) {
  Stream& queue = current_device().stream(stream);
  check_fits(count, maxCount);
  if (count == 0) return;
  const Range target(devPtr, count);
  if (target.pageable()) fail(ACL_ERROR_RT_PARAM_INVALID, "a stream cannot fill pageable memory");
  queue.submit("MEMSET_ASYNC", count <= kLightBytes, [target, value] {
    check_still_pinned(target);
    fill(target, value);
  });
}

// The emulator has no cache to prefetch into, so this only validates its arguments.
void aclrtCmoAsync(void* src, size_t size, aclrtCmoType cmoType, aclrtStream stream) {
  Stream& queue = current_device().stream(stream);
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0");
  if (settings().chip.family == Family::k310P)
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, settings().chip.name, " cannot prefetch");
  if (cmoType != ACL_RT_CMO_TYPE_PREFETCH)
    fail(ACL_ERROR_RT_PARAM_INVALID, "only prefetching is emulated");
  if (Range(src, size).device == nullptr)
    fail(ACL_ERROR_RT_PARAM_INVALID, "src is not device memory");
  queue.submit("CMO_ASYNC", /*light=*/true, [] {});
}

}  // namespace api
}  // namespace emu

char* npuEmuTranslate(const void* address, size_t bytes) {
  return emu::translate_for_task(address, bytes, emu::commit::Access::kWrite);
}

char* npuEmuTranslateInput(const void* address, size_t bytes) {
  return emu::translate_for_task(address, bytes, emu::commit::Access::kRead);
}

char* npuEmuTranslateOnStream(const void* stream, const void* address, size_t bytes) {
  return static_cast<const emu::Stream*>(stream)->device().memory().translate(address, bytes);
}

bool npuEmuIsHostMemoryExhausted() { return emu::available_host_memory().bytes <= 0; }

bool npuEmuZeroSparsely(const void* address, size_t bytes) {
  const emu::DeviceMemory& memory = emu::running_device()->memory();
  return memory.translate(address, bytes) != nullptr && memory.zero_sparsely(address, bytes);
}

bool npuEmuAdmitTemporary(size_t bytes) { return emu::commit::admit_temporary(bytes); }

void npuEmuMarkWritten(const void* address, size_t bytes) {
  emu::running_device()->memory().mark_written(address, bytes);
}

void npuEmuMarkSkipped(const void* address, size_t bytes) {
  emu::running_device()->memory().clear(address, bytes);
}
