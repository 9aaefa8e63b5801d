// CANN's functions that allocate and register pinned host memory.
#include "emulator/runtime/memory/host_memory.h"

#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"

namespace emu {
namespace {

constexpr size_t kPage = 4096;

struct PinnedRange {
  size_t bytes;
  void* device_address = nullptr;
};

using Ranges = std::map<const char*, PinnedRange, std::greater<>>;

std::mutex pinned_mutex;
Ranges& allocated = *new Ranges;
Ranges& registered = *new Ranges;

bool covers(const Ranges& ranges, const char* start, size_t bytes) {
  const auto range = ranges.lower_bound(start);
  return range != ranges.end() && start + bytes <= range->first + range->second.bytes;
}

void* register_range(void* address, size_t bytes, bool mapped) {
  Device& device = current_device();
  const auto* start = static_cast<const char*>(address);
  if (settings().chip.family == Family::k310P)
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, settings().chip.name, " cannot register host memory");
  if (start == nullptr || bytes == 0 || device_owning(start) != nullptr)
    fail(ACL_ERROR_INVALID_PARAM, "the ", bytes, " bytes at ", address, " are not host memory");
  if (mapped && reinterpret_cast<uintptr_t>(start) % kPage != 0)
    fail(ACL_ERROR_RT_PARAM_INVALID, address, " is not at a multiple of 4 KiB");
  const std::lock_guard lock(pinned_mutex);
  const auto before = registered.lower_bound(start + bytes - 1);
  if (before != registered.end() && before->first + before->second.bytes > start)
    fail(ACL_ERROR_RT_PARAM_INVALID, "the memory at ", address, " is already registered");
  void* device_address = mapped ? regions::alias(device, address, bytes) : nullptr;
  registered[start] = {bytes, device_address};
  return device_address;
}

}  // namespace

bool is_pinned(const void* address, size_t bytes) {
  const auto* start = static_cast<const char*>(address);
  const std::lock_guard lock(pinned_mutex);
  return covers(allocated, start, bytes) || covers(registered, start, bytes) ||
         regions::translate(nullptr, address, bytes) != nullptr;
}

namespace api {

void aclrtMallocHost(void** hostPtr, size_t size) {
  auto& out = required(hostPtr, "hostPtr");
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0");
  current_device();
  if (posix_memalign(&out, 64, size) != 0) {
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "cannot allocate ", size, " bytes of host memory");
  }
  const std::lock_guard lock(pinned_mutex);
  allocated[static_cast<const char*>(out)] = {size};
}

void aclrtFreeHost(void* hostPtr) {
  const std::lock_guard lock(pinned_mutex);
  if (allocated.erase(static_cast<const char*>(hostPtr)) == 0) {
    fail(ACL_ERROR_INVALID_PARAM, hostPtr, " is not a block from aclrtMallocHost");
  }
  std::free(hostPtr);
}

void aclrtHostRegister(void* ptr, uint64_t size, aclrtHostRegisterType type, void** devPtr) {
  auto& out = required(devPtr, "devPtr");
  if (type != ACL_HOST_REGISTER_MAPPED)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator cannot register memory of type ", type);
  out = register_range(ptr, size, /*mapped=*/true);
}

void aclrtHostRegisterV2(void* ptr, uint64_t size, uint32_t flag) {
  if (flag == 0 || (flag & ~(ACL_HOST_REG_MAPPED | ACL_HOST_REG_PINNED)) != 0)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator cannot register memory with flags ", flag);
  register_range(ptr, size, (flag & ACL_HOST_REG_MAPPED) != 0);
}

void aclrtHostUnregister(void* ptr) {
  const std::lock_guard lock(pinned_mutex);
  const auto range = registered.extract(static_cast<const char*>(ptr));
  if (!range) fail(ACL_ERROR_INVALID_PARAM, ptr, " is not the start of registered memory");
  if (void* address = range.mapped().device_address) {
    regions::unmap(address);
    regions::release(address);
  }
}

}  // namespace api
}  // namespace emu
