// The names of CANN's low-level runtime and profiler that triton-ascend's C++ uses. Only this
// folder's runtime.cpp is built with them, so the layouts and most values need not be CANN's.
#pragma once

#include <cstddef>
#include <cstdint>

using rtError_t = int32_t;
using rtStream_t = void*;

enum : uint32_t {
  RT_ERROR_NONE,
  RT_DEV_BINARY_MAGIC_ELF,
  RT_DEV_BINARY_MAGIC_ELF_AIVEC,
  RT_MEMORY_HBM,
  RT_MEMORY_HOST,
  MSPROF_REPORT_NODE_LEVEL,
  MSPROF_REPORT_NODE_LAUNCH_TYPE,
  MSPROF_REPORT_NODE_BASIC_INFO_TYPE,
  MSPROF_REPORT_NODE_CONTEXT_ID_INFO_TYPE,
  MSPROF_REPORT_NODE_TENSOR_INFO_TYPE,
  MSPROF_GE_TASK_TYPE_AIV,
  MSPROF_GE_TENSOR_TYPE_INPUT,
  MSPROF_GE_TENSOR_TYPE_OUTPUT,
  MSPROF_GE_TENSOR_DATA_NUM,
  MSPROF_GE_TENSOR_DATA_SHAPE_LEN,
  MSPROF_ADDTIONAL_INFO_DATA_LENGTH
};
enum rtMemcpyKind_t : uint8_t { RT_MEMCPY_HOST_TO_DEVICE = 1, RT_MEMCPY_DEVICE_TO_HOST };
enum rtLimitType_t : uint8_t {
  RT_LIMIT_TYPE_LOW_POWER_TIMEOUT,
  RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_SIMT_DVG_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_STACK_SIZE
};

struct rtDevBinary_t {
  uint32_t magic, version;
  const void* data;
  uint64_t length;
};
struct MsprofCommandHandle {
  uint64_t profSwitch, type;
};
struct MsprofRecord {
  uint64_t magicNumber, level, type, threadId, timeStamp;
};
struct MsprofApi : MsprofRecord {
  uint64_t reserve, beginTime, endTime, itemId;
};
struct MsprofCompactInfo : MsprofRecord {
  struct {
    struct {
      uint64_t opName, opType, taskType, blockDim;
    } nodeBasicInfo;
  } data;
};
struct MsprofContextIdInfo {
  uint64_t opName, ctxIdNum, ctxIds[1];
};
struct MsprofTensorInfo {
  uint64_t opName, tensorNum;
  struct {
    uint32_t tensorType, format, dataType, shape[MSPROF_GE_TENSOR_DATA_SHAPE_LEN];
  } tensorData[MSPROF_GE_TENSOR_DATA_NUM];
};
struct MsprofAdditionalInfo : MsprofRecord {
  uint8_t data[sizeof(MsprofTensorInfo)];
};

extern "C" {
rtError_t rtGetSocVersion(char* name, uint32_t capacity);
rtError_t rtGetAiCoreCount(uint32_t* count);
rtError_t rtSetDevice(int32_t device);
rtError_t rtDevBinaryRegister(const rtDevBinary_t* binary, void** handle);
rtError_t rtFunctionRegister(void* binary, const void* stub, const char* stub_name,
                             const void* name, uint32_t mode);
rtError_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* bytes);
rtError_t rtMemcpy(void* to, uint64_t capacity, const void* from, uint64_t bytes,
                   rtMemcpyKind_t kind);
rtError_t rtKernelLaunch(const void* stub, uint32_t blocks, void* arguments, uint32_t bytes,
                         void* shared_memory, rtStream_t stream);

// The test calls none of these.
rtError_t rtStreamCreate(rtStream_t* stream, int32_t priority);
rtError_t rtStreamDestroy(rtStream_t stream);
rtError_t rtMalloc(void** address, uint64_t bytes, uint32_t type, uint16_t module);
rtError_t rtFree(void* address);
rtError_t rtMallocHost(void** address, uint64_t bytes, uint16_t module);
rtError_t rtFreeHost(void* address);
rtError_t rtDeviceSetLimit(int32_t device, rtLimitType_t type, uint32_t value);
uint64_t MsprofGetHashId(const char* text, size_t length);
int32_t MsprofReportCompactInfo(uint32_t aging, void* data, uint32_t bytes);
int32_t MsprofReportAdditionalInfo(uint32_t aging, void* data, uint32_t bytes);
}
