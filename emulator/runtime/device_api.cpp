// CANN's functions that query its version and its devices, and that set a device's options.
#include <cstring>

#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"

const emu::Settings* npuEmuSettings() {
  return emu::guarded([] { return &emu::settings(); });
}

namespace emu::api {
namespace {

constexpr aclError ACL_ERROR_FEATURE_UNSUPPORTED = 200006;

// Every kernel here is deterministic, which satisfies any value of each option.
std::atomic<int64_t>& option(aclSysParamOpt opt) {
  static std::array<std::atomic<int64_t>, ACL_OPT_ENABLE_KERNEL_EARLY_START + 1> values{};
  const int last = settings().cann_release >= 9.2 ? ACL_OPT_ENABLE_KERNEL_EARLY_START
                                                  : ACL_OPT_STRONG_CONSISTENCY;
  if (opt < 0 || opt > last) fail(ACL_ERROR_INVALID_PARAM, "option ", opt, " is unknown");
  return values[opt];
}

}  // namespace

void aclsysGetCANNVersion(aclCANNPackageName name, aclCANNPackageVersion* version) {
  if (name < ACL_PKG_NAME_CANN || name > ACL_PKG_NAME_DRIVER) {
    fail(ACL_ERROR_INVALID_PARAM, "package ", name, " is unknown");
  }
  const std::string value = name == ACL_PKG_NAME_DRIVER ? "25.5.0" : settings().cann_version;
  auto& out = required(version, "version") = {};
  value.copy(out.version, sizeof(out.version) - 1);
  std::istringstream parts(value);
  for (char* part : {out.majorVersion, out.minorVersion, out.releaseVersion, out.patchVersion}) {
    parts.getline(part, sizeof(out.majorVersion), '.');
  }
}

void aclsysGetVersionStr(char* pkgName, char* versionStr) {
  const bool driver = std::string_view(&required(pkgName, "pkgName")) == "driver";
  aclCANNPackageVersion version{};
  aclsysGetCANNVersion(driver ? ACL_PKG_NAME_DRIVER : ACL_PKG_NAME_CANN, &version);
  std::copy_n(version.version, std::strlen(version.version) + 1,
              &required(versionStr, "versionStr"));
}

void aclGetCannAttribute(aclCannAttr cannAttr, int32_t* value) {
  if (cannAttr < ACL_CANN_ATTR_INF_NAN || cannAttr > ACL_CANN_ATTR_JIT_COMPILE) {
    fail(ACL_ERROR_INVALID_PARAM, "attribute ", cannAttr, " is unknown");
  }
  const bool present =
      cannAttr != ACL_CANN_ATTR_JIT_COMPILE && settings().chip.family != Family::k310P;
  required(value, "value") = present ? 1 : 0;
}

const char* aclrtGetSocName() { return settings().chip.name; }

void aclrtGetDeviceCount(uint32_t* count) { required(count, "count") = visible_devices().size(); }

void drvGetDevNum(uint32_t* num_dev) {
  required(num_dev, "num_dev") = settings().installed_devices;
}

void halGetDeviceInfo(uint32_t devId, int32_t moduleType, int32_t infoType, int64_t* value) {
  if (devId >= static_cast<uint32_t>(settings().installed_devices))
    fail(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device ", devId);
  if (moduleType != MODULE_TYPE_SYSTEM || infoType != INFO_TYPE_VERSION)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator's driver reports only the hardware's version");
  constexpr std::array<int64_t, kFamilies> kChips{CHIP_910_B_93, CHIP_910_B_93, CHIP_DAVID,
                                                  CHIP_DC};
  required(value, "value") = kChips.at(static_cast<size_t>(settings().chip.family)) << 8;
}

void aclrtDeviceGetUuid(int32_t deviceId, aclrtUuid* uuid) {
  check_device_index(deviceId);
  auto& out = required(uuid, "uuid") = {"npu-emulator"};
  out.bytes[sizeof(out.bytes) - 1] = static_cast<char>(visible_devices()[deviceId]);
}

// Reports 100% if any of this process's streams is busy at this moment, and 0% otherwise.
void aclrtGetDeviceUtilizationRate(int32_t deviceId, aclrtUtilizationInfo* utilizationInfo) {
  check_device_index(deviceId);
  const Device* device = existing_device(deviceId);
  const int32_t rate = device != nullptr && device->is_busy() ? 100 : 0;
  if (required(utilizationInfo, "utilizationInfo").utilizationExtend != nullptr)
    fail(ACL_ERROR_INVALID_PARAM, "utilizationExtend is reserved and must be null");
  *utilizationInfo = {rate, rate, 0, -1, nullptr};
}

void aclrtGetDeviceInfo(uint32_t deviceId, aclrtDevAttr attr, int64_t* value) {
  check_device_index(deviceId);
  required(value, "value") = [&]() -> int64_t {
    switch (attr) {
      case ACL_DEV_ATTR_AICORE_CORE_NUM:
      case ACL_DEV_ATTR_CUBE_CORE_NUM:
        return settings().chip.cube_cores;
      case ACL_DEV_ATTR_VECTOR_CORE_NUM:
        return settings().chip.vector_cores;
      case ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE:
        return static_cast<int64_t>(settings().memory);
      case ACL_DEV_ATTR_L2_CACHE_SIZE:
        return static_cast<int64_t>(settings().chip.l2_bytes);
    }
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator does not know device attribute ", attr);
  }();
}

void aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo deviceInfo, int64_t* value) {
  constexpr std::array kAttributes{ACL_DEV_ATTR_AICORE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM,
                                   ACL_DEV_ATTR_L2_CACHE_SIZE};
  if (deviceInfo < 0 || deviceInfo >= std::ssize(kAttributes)) {
    fail(ACL_ERROR_INVALID_PARAM, "device property ", deviceInfo, " is unknown");
  }
  aclrtGetDeviceInfo(deviceId, kAttributes[deviceInfo], value);
}

// Setting a context's option also sets the process's.
void aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value) {
  current_device();
  if (opt == ACL_OPT_ENABLE_KERNEL_EARLY_START)
    fail(ACL_ERROR_INVALID_PARAM, "a context has no option ", opt);
  aclrtSetSysParamOpt(opt, value);
}

void aclrtSetSysParamOpt(aclSysParamOpt opt, int64_t value) {
  std::atomic<int64_t>& stored = option(opt);
  const int highest = opt == ACL_OPT_DETERMINISTIC && settings().cann_release >= 9.2 ? 3 : 1;
  if (value < 0 || value > highest)
    fail(ACL_ERROR_RT_PARAM_INVALID, "option ", opt, " takes 0 to ", highest, ", not ", value);
  stored = value;
}

void aclrtGetSysParamOpt(aclSysParamOpt opt, int64_t* value) {
  required(value, "value") = option(opt);
}

void aclrtSetOpExecuteTimeOutV2(uint64_t timeout, uint64_t* actualTimeout) {
  constexpr uint64_t kLongest = uint64_t{1} << 52;
  const uint64_t limit = timeout == 0 ? kLongest : std::min(timeout, kLongest);
  required(actualTimeout, "actualTimeout") = limit;
  operator_timeout = std::chrono::microseconds(limit);
}

void aclrtSetOpExecuteTimeOut(uint32_t timeout) {
  uint64_t actual = 0;
  aclrtSetOpExecuteTimeOutV2(uint64_t{timeout} * 1000000, &actual);
}

void aclrtSetOpWaitTimeout(uint32_t timeout) { event_wait_timeout = std::chrono::seconds(timeout); }

void aclrtDeviceTaskAbort(int32_t deviceId, uint32_t timeout) {
  check_device_index(deviceId);
  if (settings().chip.family == Family::k310P)
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, settings().chip.name, " cannot abort its tasks");
  if (timeout > 36 * 60 * 1000) fail(ACL_ERROR_RT_PARAM_INVALID, "timeout exceeds 36 minutes");
  if (Device* device = existing_device(deviceId)) device->abort_tasks();
}

void aclrtSynchronizeDeviceWithTimeout(int32_t timeout) {
  current_device().synchronize(checked_deadline(timeout));
}

void aclrtSynchronizeDevice() { aclrtSynchronizeDeviceWithTimeout(-1); }

void aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId, int32_t peerDeviceId) {
  check_device_index(deviceId);
  check_device_index(peerDeviceId);
  if (deviceId == peerDeviceId) fail(ACL_ERROR_INVALID_PARAM, "a device is not its own peer");
  required(canAccessPeer, "canAccessPeer") = 1;
}

void aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags) {
  int32_t possible = 0;
  aclrtDeviceCanAccessPeer(&possible, current_device().index(), peerDeviceId);
  if (flags != 0) fail(ACL_ERROR_FEATURE_UNSUPPORTED, "flags is reserved and must be 0");
  current_device().enable_peer(peerDeviceId);
}

}  // namespace emu::api
