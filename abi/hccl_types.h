// The types and constants of HCCL's C interface.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi/acl_types.h"

using HcclComm = void*;

using HcclResult = int32_t;
inline constexpr HcclResult HCCL_SUCCESS = 0;
inline constexpr HcclResult HCCL_E_PARA = 1;
inline constexpr HcclResult HCCL_E_PTR = 2;
inline constexpr HcclResult HCCL_E_NOT_SUPPORT = 5;
inline constexpr HcclResult HCCL_E_TIMEOUT = 9;
inline constexpr HcclResult HCCL_E_OPEN_FILE_FAILURE = 10;
inline constexpr HcclResult HCCL_E_TCP_CONNECT = 11;
inline constexpr HcclResult HCCL_E_RUNTIME = 15;
inline constexpr HcclResult HCCL_E_NETWORK = 19;
inline constexpr HcclResult HCCL_E_REMOTE = 21;
inline constexpr HcclResult HCCL_E_OOM = 24;

enum HcclDataType : int32_t {
  HCCL_DATA_TYPE_INT8 = 0,
  HCCL_DATA_TYPE_INT16 = 1,
  HCCL_DATA_TYPE_INT32 = 2,
  HCCL_DATA_TYPE_FP16 = 3,
  HCCL_DATA_TYPE_FP32 = 4,
  HCCL_DATA_TYPE_INT64 = 5,
  HCCL_DATA_TYPE_UINT64 = 6,
  HCCL_DATA_TYPE_UINT8 = 7,
  HCCL_DATA_TYPE_UINT16 = 8,
  HCCL_DATA_TYPE_UINT32 = 9,
  HCCL_DATA_TYPE_FP64 = 10,
  HCCL_DATA_TYPE_BFP16 = 11,
  HCCL_DATA_TYPE_HIF8 = 14,
  HCCL_DATA_TYPE_FP8E4M3 = 15,
  HCCL_DATA_TYPE_FP8E5M2 = 16,
  HCCL_DATA_TYPE_FP8E8M0 = 17,
};

enum HcclReduceOp : int32_t { HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN };

enum HcclSendRecvType : int32_t { HCCL_SEND, HCCL_RECV };

struct HcclSendRecvItem {
  HcclSendRecvType sendRecvType;
  void* buf;
  uint64_t count;
  HcclDataType dataType;
  uint32_t remoteRank;
};
static_assert(sizeof(HcclSendRecvItem) == 32);

struct HcclRootInfo {
  char internal[4108];
};

enum HcclConfig : int32_t { HCCL_DETERMINISTIC };

union HcclConfigValue {
  int32_t value;
};

// HcclGetCommConfigCapability gives the number of these that the installation knows.
enum HcclCommConfigCapability : uint32_t {
  HCCL_COMM_CONFIG_BUFFER_SIZE,
  HCCL_COMM_CONFIG_DETERMINISTIC,
  HCCL_COMM_CONFIG_COMM_NAME,
  HCCL_COMM_CONFIG_OP_EXPANSION_MODE,
  HCCL_COMM_CONFIG_SUPPORT_INIT_BY_ENV,
  HCCL_COMM_CONFIG_WORLD_RANKID,
  HCCL_COMM_CONFIG_JOBID,
  HCCL_COMM_CONFIG_ACLGRAPH_ZEROCOPY_ENABLE,
  HCCL_COMM_CONFIG_EXEC_TIMEOUT,
  HCCL_COMM_CONFIG_ALGO,
  HCCL_COMM_CONFIG_RETRY,
  HCCL_COMM_CONFIG_BUFFER_NAME,
  HCCL_COMM_CONFIG_RESERVED,
};

inline constexpr uint32_t HCCL_COMM_CONFIG_MAGIC_WORD = 0xf0f0f0f0;
inline constexpr uint32_t HCCL_COMM_CONFIG_VERSION = 10;
inline constexpr uint32_t HCCL_COMM_DEFAULT_BUFFSIZE = 200;
inline constexpr uint32_t kHcclNotSet = 0xffffffff;

// The default values replace HcclCommConfigInit, which the library does not export.
struct HcclCommConfig {
  uint64_t size = sizeof(HcclCommConfig);
  uint32_t magicWord = HCCL_COMM_CONFIG_MAGIC_WORD;
  uint32_t version = HCCL_COMM_CONFIG_VERSION;
  uint64_t reserved = 0;
  uint32_t hcclBufferSize = kHcclNotSet;
  uint32_t hcclDeterministic = kHcclNotSet;
  char hcclCommName[128]{};
  char hcclUdi[128]{};
  uint32_t hcclOpExpansionMode = 0;
  uint32_t hcclRdmaTrafficClass = kHcclNotSet;
  uint32_t hcclRdmaServiceLevel = kHcclNotSet;
  uint32_t hcclWorldRankID = 0;
  uint64_t hcclJobID = 0;
  uint8_t aclGraphZeroCopyEnable = 0;
  int32_t hcclExecTimeOut = -1;
  char hcclAlgo[1600]{};
  char hcclRetryEnable[50]{};
  char hcclRetryParams[128]{};
  char hcclBufferName[128]{};
  uint32_t hcclQos = kHcclNotSet;
  uint64_t hcclSymWinMaxMemSizePerRank = 16;  // in GiB
};
static_assert(sizeof(HcclCommConfig) == 2240 && offsetof(HcclCommConfig, hcclExecTimeOut) == 316);
