// The types and constants of CANN's C interface that operators need, under CANN's own names.
#pragma once

#include <cstddef>
#include <cstdint>

using aclError = int32_t;
using aclnnStatus = int32_t;
using aclrtStream = void*;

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
  ACL_INT4 = 29,
  ACL_COMPLEX32 = 33,
  ACL_HIFLOAT8 = 34,
  ACL_FLOAT8_E5M2 = 35,
  ACL_FLOAT8_E4M3FN = 36,
  ACL_FLOAT8_E8M0 = 37,
  ACL_FLOAT4_E2M1 = 40,
  ACL_FLOAT4_E1M2 = 41,
};

// Whether two elements share a byte, with the first in the low bits. Sizes, strides and offsets
// still count elements.
constexpr bool is_half_byte(aclDataType dtype) {
  return dtype == ACL_INT4 || dtype == ACL_FLOAT4_E2M1 || dtype == ACL_FLOAT4_E1M2;
}

// The dimension along which such elements are packed: the last, unless the tensor is transposed.
constexpr size_t packed_dimension(const auto& strides) {
  const size_t last = strides.size() - 1;
  return last > 0 && strides[last] != 1 && strides[last - 1] == 1 ? last - 1 : last;
}

enum aclFormat : int32_t {
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NCL = 47,
};
