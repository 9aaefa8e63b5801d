// CANN's virtual memory functions, which allocate addresses and physical memory separately and then
// map them.
#include "emulator/runtime/memory/physical_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <unordered_map>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"

namespace emu {
namespace {

constexpr uint64_t kHugePage = 2 * kMiB;

struct Entry {
  std::shared_ptr<const Physical> memory;
  std::vector<std::shared_ptr<void>> attachments;
};

std::mutex physical_mutex;
uintptr_t last_handle = uintptr_t{0x9d} << 40;
auto& entries = *new std::unordered_map<aclrtDrvMemHandle, Entry>;

Entry& entry(aclrtDrvMemHandle handle) {
  const auto found = entries.find(handle);
  if (found != entries.end()) return found->second;
  fail(ACL_ERROR_RT_INVALID_HANDLE, handle, " is not physical memory, or was freed");
}

std::shared_ptr<const Physical> on_device(Device& device, uint64_t bytes) {
  return {new Physical{&device, device.memory().allocate_backing(bytes)},
          [](const Physical* memory) {
            memory->device->memory().free_backing(memory->backing);
            delete memory;
          }};
}

// One sparse file holds all physical host memory, and no offset is used twice.
std::shared_ptr<const Physical> on_host(uint64_t bytes) {
  static const int file = memfd_create("npu-emu-host", MFD_CLOEXEC);
  static uint64_t end = 0;
  const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  const std::lock_guard lock(physical_mutex);
  if (bytes > installed || ftruncate(file, static_cast<off_t>(end + bytes)) != 0)
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "cannot allocate ", bytes, " bytes of host memory");
  return {new Physical{nullptr, {getpid(), file, std::exchange(end, end + bytes), bytes}},
          [](const Physical* memory) {
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      static_cast<off_t>(memory->backing.offset),
                      static_cast<off_t>(memory->backing.bytes));
            delete memory;
          }};
}

void check_reserved(uint64_t value, const char* name) {
  if (value != 0) fail(ACL_ERROR_INVALID_PARAM, name, " is reserved and must be 0");
}

}  // namespace

aclrtDrvMemHandle add_physical(std::shared_ptr<const Physical> memory) {
  const std::lock_guard lock(physical_mutex);
  auto* handle = std::bit_cast<aclrtDrvMemHandle>(++last_handle);
  entries[handle].memory = std::move(memory);
  return handle;
}

std::shared_ptr<const Physical> physical(aclrtDrvMemHandle handle) {
  const std::lock_guard lock(physical_mutex);
  return entry(handle).memory;
}

void attach_to_physical(aclrtDrvMemHandle handle, std::shared_ptr<void> attachment) {
  const std::lock_guard lock(physical_mutex);
  entry(handle).attachments.push_back(std::move(attachment));
}

namespace api {

// The flags are documented as 0, and the vendor's adapter passes 1 for huge pages.
void aclrtReserveMemAddress(void** virPtr, size_t size, size_t alignment, void* expectPtr,
                            uint64_t flags) {
  auto& out = required(virPtr, "virPtr");
  check_reserved(alignment, "alignment");
  check_reserved(flags & ~uint64_t{1}, "flags");
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0");
  if (expectPtr != nullptr)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator cannot reserve at a chosen address");
  out = regions::reserve(size);
}

void aclrtReleaseMemAddress(void* virPtr) { regions::release(virPtr); }

void aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size, const aclrtPhysicalMemProp* prop,
                         uint64_t flags) {
  auto& out = required(handle, "handle");
  const aclrtMemLocation location = required(prop, "prop").location;
  check_reserved(flags, "flags");
  check_reserved(prop->handleType, "handleType");
  check_reserved(prop->allocationType, "allocationType");
  if (location.type == ACL_MEM_LOCATION_TYPE_DEVICE && prop->memAttr == ACL_DDR_MEM_HUGE)
    fail(ACL_ERROR_INVALID_PARAM, "a device has no DDR memory");
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0");
  const uint64_t bytes =
      prop->memAttr == ACL_HBM_MEM_HUGE1G
          ? in_gigabyte_pages(size)
          : (std::min(size, SIZE_MAX / 2) + kHugePage - 1) / kHugePage * kHugePage;
  if (location.type == ACL_MEM_LOCATION_TYPE_HOST) return void(out = add_physical(on_host(bytes)));
  if (location.type != ACL_MEM_LOCATION_TYPE_DEVICE)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator has no memory at location type ", location.type);
  out = add_physical(on_device(opened_device(location.id), bytes));
}

void aclrtFreePhysical(aclrtDrvMemHandle handle) {
  Entry freed;  // Destroyed after the lock is released.
  const std::lock_guard lock(physical_mutex);
  freed = std::move(entry(handle));
  entries.erase(handle);
}

void aclrtMapMem(void* virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle,
                 uint64_t flags) {
  check_reserved(offset, "offset");
  check_reserved(flags, "flags");
  auto memory = physical(handle);
  if (size != memory->backing.bytes) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "a mapping covers a whole handle: ", memory->backing.bytes,
         " bytes, not ", size);
  }
  regions::map(virPtr, std::move(memory));
}

void aclrtUnmapMem(void* virPtr) { regions::unmap(virPtr); }

}  // namespace api
}  // namespace emu
