// Sharing device memory with other processes, which map the same part of the memory file.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"
#include "emulator/runtime/memory/physical_memory.h"
#include "emulator/runtime/memory/shared_page.h"

namespace emu::api {
namespace {

// Describes exported memory and who may import it. It is stored in a shared page.
struct ExportedMemory {
  Backing backing;
  bool for_anyone;
  size_t allowed_count;
  std::array<int32_t, 512> allowed;
};

struct Import {
  void* address;
  int uses;
};

std::mutex ipc_mutex;
auto& exports = *new std::map<uint64_t, std::shared_ptr<SharedPage>>;
auto& imports = *new std::map<uint64_t, Import>;

uint64_t id_of(const char* key) { return SharedPage::id_in(key, ACL_IPC_HANDLE_SIZE); }

std::shared_ptr<SharedPage> export_memory(const Backing& backing, uint64_t flags) {
  if (flags > 1) fail(ACL_ERROR_INVALID_PARAM, "flags ", flags, " are unknown");
  auto page = std::make_shared<SharedPage>();
  page->as<ExportedMemory>().backing = backing;
  page->as<ExportedMemory>().for_anyone =
      flags == ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION;
  return page;
}

void allow(uint64_t id, const int32_t* processes, size_t count) {
  const SharedPage page(id);
  const std::lock_guard lock(ipc_mutex);
  auto& exported = page.as<ExportedMemory>();
  if (page.creator() != getpid() || count > exported.allowed.size() - exported.allowed_count)
    fail(ACL_ERROR_RT_PARAM_INVALID, "only the exporter can allow importers, and at most 512");
  std::copy_n(&required(processes, "pid"), count,
              exported.allowed.begin() + exported.allowed_count);
  exported.allowed_count += count;
}

std::shared_ptr<const Physical> import_memory(uint64_t id, Device& device) {
  const SharedPage page(id);
  const auto& exported = page.as<ExportedMemory>();
  if (page.creator() == getpid())
    fail(ACL_ERROR_RT_PARAM_INVALID, "a process cannot import its own memory");
  if (!exported.for_anyone &&
      std::ranges::find(exported.allowed, getpid()) == exported.allowed.end()) {
    fail(ACL_ERROR_RT_IPC_ERROR, "process ", page.creator(), " has not allowed process ", getpid(),
         " to import its memory");
  }
  return std::make_shared<Physical>(Physical{&device, exported.backing});
}

}  // namespace

void aclrtDeviceGetBareTgid(int32_t* pid) { required(pid, "pid") = getpid(); }

void aclrtIpcMemGetExportKey(void* devPtr, size_t size, char* key, size_t len, uint64_t flags) {
  char* out = &required(key, "key");
  if (len < ACL_IPC_HANDLE_SIZE) fail(ACL_ERROR_INVALID_PARAM, "a key needs 65 bytes, not ", len);
  const Backing backing = current_device().memory().backing_of(devPtr, size);
  if (backing.offset % getpagesize() != 0)
    fail(ACL_ERROR_RT_PARAM_INVALID, devPtr, " is not at the start of a page");
  const auto page = export_memory(backing, flags);
  std::fill_n(out, ACL_IPC_HANDLE_SIZE, 0);
  page->key().copy(out, ACL_IPC_HANDLE_SIZE);
  const std::lock_guard lock(ipc_mutex);
  exports[page->id()] = page;
}

void aclrtIpcMemSetImportPid(const char* key, int32_t* pid, size_t num) {
  allow(id_of(key), pid, num);
}

// The memory is mapped on the current device, whichever device the exporter used.
void aclrtIpcMemImportByKey(void** devPtr, const char* key, uint64_t flags) {
  auto& out = required(devPtr, "devPtr");
  if (flags > 1) fail(ACL_ERROR_INVALID_PARAM, "flags ", flags, " are unknown");
  const uint64_t id = id_of(key);
  const auto memory = import_memory(id, current_device());
  const std::lock_guard lock(ipc_mutex);
  if (!imports.contains(id)) {
    void* address = regions::reserve(memory->backing.bytes);
    regions::map(address, memory);
    imports[id] = {address, 0};
  }
  ++imports[id].uses;
  out = imports[id].address;
}

void aclrtIpcMemClose(const char* key) {
  const uint64_t id = id_of(key);
  const std::lock_guard lock(ipc_mutex);
  if (exports.erase(id) > 0) return;
  const auto found = imports.find(id);
  if (found == imports.end())
    fail(ACL_ERROR_RT_PARAM_INVALID, "the key is not open in this process");
  if (--found->second.uses > 0) return;
  regions::unmap(found->second.address);
  regions::release(found->second.address);
  imports.erase(found);
}

void aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, aclrtMemHandleType handleType,
                                     uint64_t flags, uint64_t* shareableHandle) {
  auto& out = required(shareableHandle, "shareableHandle");
  if (handleType != ACL_MEM_HANDLE_TYPE_NONE)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator has no handles of type ", handleType);
  const auto memory = physical(handle);
  if (memory->device == nullptr) fail(ACL_ERROR_RT_PARAM_INVALID, "host memory cannot be exported");
  const auto page = export_memory(memory->backing, flags);
  attach_to_physical(handle, page);
  out = page->id();
}

void aclrtMemSetPidToShareableHandle(uint64_t shareableHandle, int32_t* pid, size_t pidNum) {
  allow(shareableHandle, pid, pidNum);
}

void aclrtMemImportFromShareableHandle(uint64_t shareableHandle, int32_t deviceId,
                                       aclrtDrvMemHandle* handle) {
  auto& out = required(handle, "handle");
  out = add_physical(import_memory(shareableHandle, opened_device(deviceId)));
}

}  // namespace emu::api
