// The types and constants of CANN's C interface, under CANN's own names.
#pragma once

#include <cstddef>
#include <cstdint>

using aclError = int32_t;
using aclnnStatus = int32_t;
using aclmdlRI = void*;
using aclrtContext = void*;
using aclrtDrvMemHandle = void*;
using aclrtEvent = void*;
using aclrtHostFunc = void (*)(void* args);
using aclrtStream = void*;
using aclrtTaskGrp = void*;

struct aclBoolArray;
struct aclIntArray;
struct aclOpExecutor;
struct aclScalar;
struct aclScalarList;
struct aclTensor;
struct aclTensorList;

inline constexpr aclError ACL_SUCCESS = 0;
inline constexpr aclError ACL_ERROR_INVALID_PARAM = 100000;
inline constexpr aclError ACL_ERROR_REPEAT_INITIALIZE = 100002;
inline constexpr aclError ACL_ERROR_INVALID_FILE = 100003;
inline constexpr aclError ACL_ERROR_RT_PARAM_INVALID = 107000;
inline constexpr aclError ACL_ERROR_RT_INVALID_DEVICEID = 107001;
inline constexpr aclError ACL_ERROR_RT_CONTEXT_NULL = 107002;
inline constexpr aclError ACL_ERROR_RT_STREAM_CONTEXT = 107003;
inline constexpr aclError ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID = 107006;
inline constexpr aclError ACL_ERROR_RT_INVALID_HANDLE = 107017;
inline constexpr aclError ACL_ERROR_RT_WAIT_TIMEOUT = 107019;
inline constexpr aclError ACL_ERROR_RT_CAPTURE_DEPENDENCY = 107024;
inline constexpr aclError ACL_ERROR_RT_STREAM_UNJOINED = 107025;
inline constexpr aclError ACL_ERROR_RT_MODEL_CAPTURED = 107026;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURED = 107027;
inline constexpr aclError ACL_ERROR_RT_EVENT_CAPTURED = 107028;
inline constexpr aclError ACL_ERROR_RT_STREAM_NOT_CAPTURED = 107029;
inline constexpr aclError ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT = 107030;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT = 107031;
inline constexpr aclError ACL_ERROR_STREAM_CAPTURE_CONFLICT = 107032;
inline constexpr aclError ACL_ERROR_STREAM_TASK_GROUP_STATUS = 107033;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED = 107036;
inline constexpr aclError ACL_ERROR_RT_MODEL_RUNNING = 107037;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD = 107038;
inline constexpr aclError ACL_ERROR_RT_MODEL_UPDATE_FAILED = 107040;
inline constexpr aclError ACL_ERROR_API_NOT_SUPPORT = 200001;
inline constexpr aclError ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000;
inline constexpr aclError ACL_ERROR_RT_MEMORY_ALLOCATION = 207001;
inline constexpr aclError ACL_ERROR_RT_NO_EVENT_RESOURCE = 207007;
inline constexpr aclError ACL_ERROR_RT_NO_STREAM_RESOURCE = 207008;
inline constexpr aclError ACL_ERROR_RT_INTERNAL_ERROR = 507000;
inline constexpr aclError ACL_ERROR_RT_EVENT_NOT_COMPLETE = 507006;
inline constexpr aclError ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT = 507009;
inline constexpr aclError ACL_ERROR_RT_IPC_ERROR = 507022;
inline constexpr aclError ACL_ERROR_RT_VECTOR_CORE_TIMEOUT = 507034;
inline constexpr aclError ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035;
inline constexpr aclError ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046;
inline constexpr aclError ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047;
inline constexpr aclError ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED = 507903;

inline constexpr aclnnStatus ACLNN_ERR_PARAM_NULLPTR = 161001;
inline constexpr aclnnStatus ACLNN_ERR_PARAM_INVALID = 161002;
inline constexpr aclnnStatus ACLNN_ERR_INNER_TILING_ERROR = 561002;
inline constexpr aclnnStatus ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003;
inline constexpr aclnnStatus ACLNN_ERR_INNER_NULLPTR = 561103;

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

// The values of an operator's cubeMathType.
inline constexpr int8_t ACL_CUBE_KEEP_DTYPE = 0;
inline constexpr int8_t ACL_CUBE_ALLOW_FP32_DOWN_PRECISION = 1;
inline constexpr int8_t ACL_CUBE_USE_FP16 = 2;
inline constexpr int8_t ACL_CUBE_USE_HF32 = 3;
inline constexpr int8_t ACL_CUBE_USE_FP32_ADD = 4;

enum aclDataType : int32_t {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_COMPLEX64 = 16,
  ACL_COMPLEX128 = 17,
  ACL_BF16 = 27,
  ACL_COMPLEX32 = 33,
  ACL_FLOAT8_E5M2 = 35,
  ACL_FLOAT8_E4M3FN = 36,
  ACL_FLOAT8_E8M0 = 37,
};

enum aclFormat : int32_t {
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NCL = 47,
};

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
