// A fixture for tests at CANN's C interface, with a stream, device memory and pinned memory.
#pragma once

#include <gtest/gtest.h>

#include "abi/acl_runtime_types.h"

extern "C" {
#define ACL_FUNCTION(library, need, result, name, ...) result name(__VA_ARGS__);
#include "abi/acl_functions.inc"
}

#define OK(call) ASSERT_EQ(call, ACL_SUCCESS) << aclGetRecentErrMsg()

inline constexpr size_t kBytes = 1 << 20;

class Runtime : public testing::Test {
 protected:
  void SetUp() override {
    OK(aclrtSetDevice(0));
    OK(aclrtCreateStream(&stream));
    OK(aclrtMallocAlign32(&device, kBytes, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclrtMallocHost(&pinned, kBytes));
  }

  void TearDown() override {
    OK(aclrtSetDevice(0));
    OK(aclrtDestroyStream(stream));
    OK(aclrtFree(device));
    OK(aclrtFreeHost(pinned));
    OK(aclFinalize());
  }

  void keep_busy() {
    for (int i = 0; i < 1000; ++i) OK(aclrtMemsetAsync(device, kBytes, 1, kBytes, stream));
  }

  char last_pinned_byte() const { return static_cast<char*>(pinned)[kBytes - 1]; }

  aclrtStream stream = nullptr;
  void* device = nullptr;
  void* pinned = nullptr;
};
