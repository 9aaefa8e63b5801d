// The types and constants that only CANN's runtime functions need.
#pragma once

#include "abi/acl_types.h"

using aclmdlRI = void*;
using aclrtContext = void*;
using aclrtDrvMemHandle = void*;
using aclrtEvent = void*;
using aclrtHostFunc = void (*)(void* args);
using aclrtTaskGrp = void*;

inline constexpr uint32_t ACL_EVENT_SYNC = 1;
inline constexpr uint32_t ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2;
inline constexpr uint32_t ACL_EVENT_TIME_LINE = 8;
inline constexpr uint32_t ACL_EVENT_EXTERNAL = 32;
inline constexpr uint32_t ACL_EVENT_IPC = 64;
inline constexpr uint32_t ACL_HOST_REG_MAPPED = 2;
inline constexpr uint32_t ACL_HOST_REG_PINNED = 0x10000000;
inline constexpr size_t ACL_IPC_HANDLE_SIZE = 65;
inline constexpr uint64_t ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION = 1;
inline constexpr uint64_t ACL_RT_IPC_MEM_IMPORT_FLAG_ENABLE_PEER_ACCESS = 1;
inline constexpr uint64_t ACL_RT_VMM_EXPORT_FLAG_DISABLE_PID_VALIDATION = 1;
inline constexpr uint32_t ACL_STREAM_FAST_LAUNCH = 1;
inline constexpr uint32_t ACL_STREAM_FAST_SYNC = 2;
inline constexpr uint64_t ACL_CONTINUE_ON_FAILURE = 0;
inline constexpr uint64_t ACL_STOP_ON_FAILURE = 1;

enum aclCANNPackageName : int32_t { ACL_PKG_NAME_CANN = 0, ACL_PKG_NAME_DRIVER = 7 };

enum aclCannAttr : int32_t {
  ACL_CANN_ATTR_INF_NAN = 0,
  ACL_CANN_ATTR_BF16 = 1,
  ACL_CANN_ATTR_JIT_COMPILE = 2,
};

enum aclDeviceInfo : int32_t {
  ACL_DEVICE_INFO_AI_CORE_NUM = 0,
  ACL_DEVICE_INFO_VECTOR_CORE_NUM = 1,
  ACL_DEVICE_INFO_L2_SIZE = 2,
};

enum aclSysParamOpt : int32_t {
  ACL_OPT_DETERMINISTIC = 0,
  ACL_OPT_STRONG_CONSISTENCY = 2,
  ACL_OPT_ENABLE_KERNEL_EARLY_START = 3,
};

enum aclmdlRICaptureMode : int32_t {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0,
  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL = 1,
  ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2,
};

enum aclmdlRICaptureStatus : int32_t {
  ACL_MODEL_RI_CAPTURE_STATUS_NONE = 0,
  ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE = 1,
  ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED = 2,
};

enum aclrtDevAttr : int32_t {
  ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
  ACL_DEV_ATTR_CUBE_CORE_NUM = 102,
  ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
  ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE = 301,
  ACL_DEV_ATTR_L2_CACHE_SIZE = 302,
};

enum aclrtDevResLimitType : int32_t {
  ACL_RT_DEV_RES_CUBE_CORE = 0,
  ACL_RT_DEV_RES_VECTOR_CORE = 1,
};

enum aclrtEventRecordedStatus : int32_t {
  ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
  ACL_EVENT_RECORDED_STATUS_COMPLETE = 1,
};

enum aclrtFloatOverflowMode : int32_t {
  ACL_RT_OVERFLOW_MODE_SATURATION = 0,
  ACL_RT_OVERFLOW_MODE_INFNAN = 1,
};

enum aclrtHostRegisterType : int32_t { ACL_HOST_REGISTER_MAPPED = 0 };

enum aclrtLastErrLevel : int32_t { ACL_RT_THREAD_LEVEL = 0 };

enum aclrtMemAllocationType : int32_t { ACL_MEM_ALLOCATION_TYPE_PINNED = 0 };

enum aclrtMemAttr : int32_t {
  ACL_DDR_MEM = 0,
  ACL_HBM_MEM = 1,
  ACL_DDR_MEM_HUGE = 2,
  ACL_HBM_MEM_HUGE = 4,
  ACL_HBM_MEM_HUGE1G = 10,
};

enum aclrtMemHandleType : int32_t { ACL_MEM_HANDLE_TYPE_NONE = 0 };

enum aclrtMemLocationType : int32_t {
  ACL_MEM_LOCATION_TYPE_HOST = 0,
  ACL_MEM_LOCATION_TYPE_DEVICE = 1,
  ACL_MEM_LOCATION_TYPE_UNREGISTERED = 2,
};

enum aclrtMemMallocPolicy : int32_t {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE1G_ONLY = 6,
};

enum aclrtMemcpyKind : int32_t {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
  ACL_MEMCPY_DEFAULT = 4,
};

enum aclrtCmoType : int32_t {
  ACL_RT_CMO_TYPE_PREFETCH = 0,
};

enum aclrtStreamAttr : int32_t {
  ACL_STREAM_ATTR_FAILURE_MODE = 1,
  ACL_STREAM_ATTR_FLOAT_OVERFLOW_CHECK = 2,
  ACL_STREAM_ATTR_USER_CUSTOM_TAG = 3,
  ACL_STREAM_ATTR_CACHE_OP_INFO = 4,
};

enum aclrtStreamStatus : int32_t {
  ACL_STREAM_STATUS_COMPLETE = 0,
  ACL_STREAM_STATUS_NOT_READY = 1,
};

struct aclCANNPackageVersion {
  char version[128];
  char majorVersion[64];
  char minorVersion[64];
  char releaseVersion[64];
  char patchVersion[64];
  char reserved[128];
};

struct aclrtIpcEventHandle {
  char reserved[64];
};

struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
};

struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
};

struct aclrtPtrAttributes {
  aclrtMemLocation location;
  uint32_t pageSize;
  uint32_t rsv[4];
};

union aclrtStreamAttrValue {
  uint64_t failureMode;
  uint32_t overflowSwitch;
  uint32_t reserve[4];
};

struct aclrtUtilizationInfo {
  int32_t cubeUtilization;
  int32_t vectorUtilization;
  int32_t aicpuUtilization;
  int32_t memoryUtilization;
  void* utilizationExtend;
};

struct aclrtUuid {
  char bytes[16];
};

struct aclrtExceptionInfo;
using aclrtExceptionInfoCallback = void (*)(aclrtExceptionInfo* info);

inline constexpr aclError ACL_ERROR_RT_NO_DEVICE = 207004;

// For halGetDeviceInfo. The second byte of the hardware's version is the generation of the chip.
inline constexpr int32_t MODULE_TYPE_SYSTEM = 0;
inline constexpr int32_t INFO_TYPE_VERSION = 1;
inline constexpr int64_t CHIP_DC = 4;
inline constexpr int64_t CHIP_910_B_93 = 5;
inline constexpr int64_t CHIP_DAVID = 15;
