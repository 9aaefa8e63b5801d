// Initialization, device selection and contexts.
#include "emulator/runtime/context.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "emulator/runtime/call.h"
#include "emulator/runtime/memory/regions.h"

namespace emu {
namespace {

std::mutex devices_mutex;
std::array<std::atomic<Device*>, kMaxDevices> devices{};
std::atomic<bool> initialized = false;
std::atomic<bool> forked = false;
std::atomic<int> default_device = -1;
thread_local Device* selected = nullptr;

// A forked child must not use the parent's devices: it has none of the streams' threads, and would
// share the parent's memory file.
void forget_devices_after_fork() {
  forked = true;
  selected = nullptr;
  for (auto& device : devices) device = nullptr;
}

// No kernel may still be running when the libraries that it uses are torn down.
void finish_work() {
  for (Device* device : devices) {
    if (device == nullptr) continue;
    device->stop("the process is exiting");
    device->wait_until_idle();
  }
}

// CANN's runtime opens these libraries when it starts, by file name and with no run path. So they
// are found only on LD_LIBRARY_PATH, or if the program has already loaded them.
void open_late_libraries() {
  const char* runtime =
      settings().chip.family == Family::k950 ? "libruntime_v200.so" : "libruntime_v100.so";
  for (const char* name : {runtime, "libtsdclient.so"}) {
    if (dlopen(name, RTLD_NOW) == nullptr)
      fail(ACL_ERROR_RT_INTERNAL_ERROR, "the runtime cannot start: ", dlerror(),
           ". Source set_env.sh");
  }
}

Device& open_device(int index) {
  if (forked) {
    fail(ACL_ERROR_RT_CONTEXT_NULL, "a process that was forked after its parent selected a device ",
         "cannot use one; start it with 'spawn'");
  }
  check_device_index(index);
  if (devices[index] == nullptr) open_late_libraries();
  const std::lock_guard lock(devices_mutex);
  [[maybe_unused]] static const bool hooked =
      pthread_atfork(nullptr, nullptr, forget_devices_after_fork) == 0 &&
      std::atexit(finish_work) == 0;
  if (devices[index] == nullptr) devices[index] = new Device(index);
  Device& device = *devices[index];
  device.retain();
  return device;
}

int read_default_device(const char* path) {
  if (path == nullptr || *path == '\0') return -1;
  std::ifstream file(path);
  if (!file) fail(ACL_ERROR_INVALID_FILE, "cannot read the configuration file ", path);
  try {
    const nlohmann::ordered_json::json_pointer place("/defaultDevice/default_device");
    return std::stoi(nlohmann::ordered_json::parse(file).value(place, "-1"));
  } catch (const std::exception& error) {
    fail(ACL_ERROR_INVALID_FILE, "the configuration file ", path,
         " is not a JSON object of aclInit's settings: ", error.what());
  }
}

Device& selected_device() {
  if (selected == nullptr || !selected->active()) {
    fail(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context; call aclrtSetDevice first");
  }
  return *selected;
}

}  // namespace

void check_device_index(int64_t index) {
  const auto count = std::ssize(visible_devices());
  if (index < 0 || index >= count) {
    fail(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device ", index, ": the process sees ", count);
  }
}

Device* existing_device(size_t index) { return devices[index]; }

Device& opened_device(int64_t index) {
  check_device_index(index);
  if (Device* device = devices[index]) return *device;
  fail(ACL_ERROR_RT_CONTEXT_NULL, "device ", index, " needs aclrtSetDevice first");
}

Device& current_device() {
  if (selected == nullptr && default_device >= 0) selected = &open_device(default_device);
  return selected_device();
}

Device* device_owning(const void* address) {
  for (Device* device : devices) {
    if (device != nullptr && device->memory().owns(address)) return device;
  }
  return regions::owner(address);
}

namespace api {

void aclInit(const char* configPath) {
  open_late_libraries();
  visible_devices();
  const int wanted = read_default_device(configPath);
  if (initialized.exchange(true)) fail(ACL_ERROR_REPEAT_INITIALIZE, "aclInit was already called");
  default_device = wanted;
}

void aclFinalize() {
  for (Device* device : devices) {
    while (device != nullptr && device->active()) device->release();
  }
  default_device = -1;
  initialized = false;
}

void aclrtSetDevice(int32_t deviceId) { selected = &open_device(deviceId); }

void aclrtGetDevice(int32_t* deviceId) {
  required(deviceId, "deviceId") = selected_device().index();
}

void aclrtResetDevice(int32_t deviceId) {
  check_device_index(deviceId);
  if (Device* device = devices[deviceId]) device->release();
}

void aclrtGetPrimaryCtxState(int32_t deviceId, uint32_t* flags, int32_t* active) {
  check_device_index(deviceId);
  const Device* device = devices[deviceId];
  if (flags != nullptr) fail(ACL_ERROR_INVALID_PARAM, "flags is reserved and must be null");
  required(active, "active") = device != nullptr && device->active() ? 1 : 0;
}

void aclrtGetCurrentContext(aclrtContext* context) {
  required(context, "context") = &current_device();
}

void aclrtSetCurrentContext(aclrtContext context) {
  for (Device* device : devices) {
    if (device == nullptr || device != context || !device->active()) continue;
    selected = device;
    return;
  }
  fail(ACL_ERROR_RT_CONTEXT_NULL, context, " is not a context, or its device was reset");
}

}  // namespace api
}  // namespace emu
