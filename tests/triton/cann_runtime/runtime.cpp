// A libruntime.so on top of the emulator, for triton-ascend's own launcher. It has one kernel,
// which copies `x` and then its lock to `out`, by way of its workspace.
#include <acl/acl.h>

#include <cstdio>
#include <cstdlib>

#include "rt.h"

namespace {

struct Arguments {
  void *control, *lock, *workspace, *x, *out;
  int32_t bytes, grid[3];
};

const void* registered = nullptr;

}  // namespace

rtError_t rtGetSocVersion(char* name, uint32_t capacity) {
  return std::snprintf(name, capacity, "%s", aclrtGetSocName()) < 0;
}

rtError_t rtGetAiCoreCount(uint32_t* count) {
  *count = 20;
  return RT_ERROR_NONE;
}

rtError_t rtSetDevice(int32_t device) { return aclrtSetDevice(device); }
rtError_t rtDevBinaryRegister(const rtDevBinary_t*, void**) { return RT_ERROR_NONE; }
rtError_t rtGetC2cCtrlAddr(uint64_t*, uint32_t*) { return RT_ERROR_NONE; }

rtError_t rtFunctionRegister(void*, const void* stub, const char*, const void*, uint32_t) {
  registered = stub;
  return RT_ERROR_NONE;
}

rtError_t rtMemcpy(void* to, uint64_t capacity, const void* from, uint64_t bytes,
                   rtMemcpyKind_t kind) {
  return aclrtMemcpy(to, capacity, from, bytes, static_cast<aclrtMemcpyKind>(kind));
}

rtError_t rtKernelLaunch(const void* stub, uint32_t, void* arguments, uint32_t bytes, void*,
                         rtStream_t stream) {
  if (stub != registered || bytes != sizeof(Arguments)) return ACL_ERROR_INVALID_PARAM;
  const Arguments& given = *static_cast<Arguments*>(arguments);
  const auto copy = [&](void* to, const void* from, size_t count) {
    return aclrtMemcpyAsync(to, count, from, count, ACL_MEMCPY_DEVICE_TO_DEVICE, stream);
  };
  return copy(given.workspace, given.x, given.bytes) |
         copy(given.out, given.workspace, given.bytes) |
         copy(static_cast<char*>(given.out) + given.bytes, given.lock, sizeof(int64_t));
}

rtError_t rtStreamCreate(rtStream_t*, int32_t) { std::abort(); }
rtError_t rtStreamDestroy(rtStream_t) { std::abort(); }
rtError_t rtMalloc(void**, uint64_t, uint32_t, uint16_t) { std::abort(); }
rtError_t rtFree(void*) { std::abort(); }
rtError_t rtMallocHost(void**, uint64_t, uint16_t) { std::abort(); }
rtError_t rtFreeHost(void*) { std::abort(); }
rtError_t rtDeviceSetLimit(int32_t, rtLimitType_t, uint32_t) { std::abort(); }
