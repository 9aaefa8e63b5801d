// The NPU's part of the LibTorch Stable ABI. These are C functions, which return 0 for success.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct NPUGuardOpaque* NPUGuardHandle;
typedef struct NPUStreamGuardOpaque* NPUStreamGuardHandle;

#pragma GCC visibility push(default)

int32_t aoti_torch_create_npu_guard(int32_t device_index, NPUGuardHandle* guard);
int32_t aoti_torch_npu_guard_set_index(NPUGuardHandle guard, int32_t device_index);
int32_t aoti_torch_delete_npu_guard(NPUGuardHandle guard);

// A stream is CANN's aclrtStream. Once it has the handle, the caller may launch on it.
int32_t aoti_torch_get_current_npu_stream(int32_t device_index, void** stream);
int32_t aoti_torch_create_npu_stream_guard(void* stream, int32_t device_index,
                                           NPUStreamGuardHandle* guard);
int32_t aoti_torch_delete_npu_stream_guard(NPUStreamGuardHandle guard);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
