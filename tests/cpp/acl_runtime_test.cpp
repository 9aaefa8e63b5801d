// The runtime's documented behaviour, at the C interface. Needs two devices of 64 MiB.
#include <algorithm>
#include <array>
#include <string>
#include <thread>
#include <vector>

#include "tests/cpp/acl_fixture.h"

namespace {

TEST_F(Runtime, ASecondInitIsReported) {
  OK(aclInit(nullptr));
  EXPECT_EQ(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE);
}

TEST_F(Runtime, TheContextAndTheLastErrorBelongToAThread) {
  aclrtContext context = nullptr;
  OK(aclrtGetCurrentContext(&context));
  aclrtGetLastError(ACL_RT_THREAD_LEVEL);
  std::thread([&] {
    int32_t index = -1;
    EXPECT_EQ(aclrtGetDevice(&index), ACL_ERROR_RT_CONTEXT_NULL);
    EXPECT_EQ(aclrtPeekAtLastError(ACL_RT_THREAD_LEVEL), ACL_ERROR_RT_CONTEXT_NULL);
    EXPECT_EQ(aclrtGetLastError(ACL_RT_THREAD_LEVEL), ACL_ERROR_RT_CONTEXT_NULL);
    EXPECT_EQ(aclrtGetLastError(ACL_RT_THREAD_LEVEL), ACL_SUCCESS);
    OK(aclrtSetCurrentContext(context));
    OK(aclrtGetDevice(&index));
    EXPECT_EQ(index, 0);
  }).join();
  EXPECT_EQ(aclrtPeekAtLastError(ACL_RT_THREAD_LEVEL), ACL_SUCCESS);
}

TEST_F(Runtime, StreamsAndPeersBelongToADevice) {
  EXPECT_EQ(aclrtSetDevice(2), ACL_ERROR_RT_INVALID_DEVICEID);
  OK(aclrtSetDevice(1));
  void* other = nullptr;
  OK(aclrtMalloc(&other, 64, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_EQ(aclrtMemsetAsync(other, 64, 0, 64, stream), ACL_ERROR_RT_STREAM_CONTEXT);
  EXPECT_NE(aclrtMemcpy(other, 64, device, 64, ACL_MEMCPY_DEVICE_TO_DEVICE), ACL_SUCCESS);
  OK(aclrtDeviceEnablePeerAccess(0, 0));
  EXPECT_NE(aclrtMemcpy(other, 64, device, 64, ACL_MEMCPY_DEVICE_TO_DEVICE), ACL_SUCCESS);
  OK(aclrtSetDevice(0));
  OK(aclrtDeviceEnablePeerAccess(1, 0));
  OK(aclrtMemcpy(other, 64, device, 64, ACL_MEMCPY_DEVICE_TO_DEVICE));
  OK(aclrtFree(other));
}

TEST_F(Runtime, MemoryIsFinitePaddedAndBounded) {
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  void* block = nullptr;
  OK(aclrtGetMemInfo(ACL_HBM_MEM, &before, &total));
  EXPECT_EQ(aclrtMalloc(&block, total, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_NE(aclrtMalloc(&block, 0, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
  OK(aclrtMalloc(&block, 33, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtGetMemInfo(ACL_HBM_MEM, &after, &total));
  EXPECT_EQ(before - after, 96U);
  EXPECT_NE(aclrtMemset(block, 97, 0, 97), ACL_SUCCESS);
  OK(aclrtFree(block));
  EXPECT_NE(aclrtMemset(block, 1, 0, 1), ACL_SUCCESS);
  EXPECT_NE(aclrtFree(block), ACL_SUCCESS);
}

TEST_F(Runtime, AnAsynchronousCopyChecksItsDirection) {
  EXPECT_EQ(aclrtMemcpyAsync(device, 8, pinned, 8, ACL_MEMCPY_DEVICE_TO_HOST, stream),
            ACL_ERROR_RT_PARAM_INVALID);
  EXPECT_EQ(aclrtMemcpyAsync(pinned, 8, pinned, 8, ACL_MEMCPY_HOST_TO_HOST, stream),
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
}

TEST_F(Runtime, ACopyToPageableMemoryIsDoneWhenItReturns) {
  keep_busy();
  std::vector<char> pageable(kBytes);
  OK(aclrtMemcpyAsync(pageable.data(), kBytes, device, kBytes, ACL_MEMCPY_DEVICE_TO_HOST, stream));
  EXPECT_EQ(std::ranges::count(pageable, 1), kBytes);
}

TEST_F(Runtime, AnEventOrdersTwoStreams) {
  aclrtEvent event = nullptr;
  OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
  for (char value = 2; value < 6; ++value) {
    keep_busy();
    OK(aclrtMemsetAsync(device, kBytes, value, kBytes, stream));
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtStreamWaitEvent(nullptr, event));
    OK(aclrtMemcpyAsync(pinned, kBytes, device, kBytes, ACL_MEMCPY_DEVICE_TO_HOST, nullptr));
    OK(aclrtSynchronizeStream(nullptr));
    EXPECT_EQ(last_pinned_byte(), value);
  }
  OK(aclrtDestroyEvent(event));
  EXPECT_EQ(aclrtSynchronizeEvent(event), ACL_ERROR_RT_INVALID_HANDLE);
}

TEST_F(Runtime, AnEventDoesOnlyWhatItsFlagsAllow) {
  aclrtEvent event = nullptr;
  OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_CAPTURE_STREAM_PROGRESS));
  OK(aclrtRecordEvent(event, stream));
  float milliseconds = 0;
  EXPECT_NE(aclrtStreamWaitEvent(nullptr, event), ACL_SUCCESS);
  EXPECT_NE(aclrtEventElapsedTime(&milliseconds, event, event), ACL_SUCCESS);
  OK(aclrtDestroyEvent(event));
}

TEST_F(Runtime, ATimeoutOfZeroAndALevelOfTwoAreRefused) {
  EXPECT_EQ(aclrtSynchronizeStreamWithTimeout(stream, 0), ACL_ERROR_RT_PARAM_INVALID);
  EXPECT_EQ(aclrtSynchronizeDeviceWithTimeout(0), ACL_ERROR_RT_PARAM_INVALID);
  EXPECT_EQ(aclrtCtxSetSysParamOpt(ACL_OPT_DETERMINISTIC, 2), ACL_ERROR_RT_PARAM_INVALID);
}

TEST_F(Runtime, TheHostCannotWaitForAnExternalEvent) {
  aclrtEvent event = nullptr;
  aclrtEventRecordedStatus status{};
  OK(aclrtCreateEventWithFlag(&event, ACL_EVENT_EXTERNAL));
  EXPECT_EQ(aclrtQueryEventStatus(event, &status), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_EQ(aclrtSynchronizeEvent(event), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  OK(aclrtDestroyEvent(event));
}

TEST_F(Runtime, FreeingDoesNotWaitAndTheFaultComesLater) {
  for (const uint64_t mode : {ACL_CONTINUE_ON_FAILURE, ACL_STOP_ON_FAILURE}) {
    OK(aclrtSetStreamFailureMode(stream, mode));
    void* block = nullptr;
    OK(aclrtMalloc(&block, 64, ACL_MEM_MALLOC_HUGE_FIRST));
    keep_busy();
    OK(aclrtMemsetAsync(block, 64, 0, 64, stream));
    OK(aclrtFree(block));
    EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
    EXPECT_NE(std::string(aclGetRecentErrMsg()).find("allocation"), std::string::npos);
    const bool goes_on = aclrtMemsetAsync(device, 8, 0, 8, nullptr) == ACL_SUCCESS;
    EXPECT_EQ(goes_on, mode == ACL_CONTINUE_ON_FAILURE);
    aclrtSynchronizeStream(nullptr);
  }
}

TEST_F(Runtime, AFaultStaysOnItsStream) {
  void* block = nullptr;
  aclrtEvent event = nullptr;
  OK(aclrtMalloc(&block, 64, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
  keep_busy();
  OK(aclrtMemsetAsync(block, 64, 0, 64, stream));
  OK(aclrtFree(block));
  OK(aclrtRecordEvent(event, stream));
  OK(aclrtStreamWaitEvent(nullptr, event));
  OK(aclrtSynchronizeEvent(event));
  OK(aclrtSynchronizeStream(nullptr));
  EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
  OK(aclrtSynchronizeStream(stream));
  OK(aclrtDestroyEvent(event));
}

// Each key maps a page of one file, whatever the size of the host's pages.
TEST_F(Runtime, MemoryIsExportedUnderManyKeys) {
  std::array<std::array<char, ACL_IPC_HANDLE_SIZE>, 3> keys{};
  for (auto& key : keys) OK(aclrtIpcMemGetExportKey(device, kBytes, key.data(), key.size(), 0));
  EXPECT_NE(keys[0], keys[1]);
  for (const auto& key : keys) OK(aclrtIpcMemClose(key.data()));
  EXPECT_EQ(aclrtIpcMemClose(keys[0].data()), ACL_ERROR_RT_PARAM_INVALID);
}

TEST_F(Runtime, ManyThreadsShareAStream) {
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&, number] {
      OK(aclrtSetDevice(0));
      char* mine = static_cast<char*>(device) + number;
      for (int i = 1; i <= 3000; ++i) {
        OK(aclrtMemsetAsync(mine, 1, i % 100, 1, stream));
        if (i % 500 != 1) continue;
        char seen = 0;
        OK(aclrtMemcpyAsync(&seen, 1, mine, 1, ACL_MEMCPY_DEVICE_TO_HOST, stream));
        EXPECT_EQ(seen, 1);
      }
    });
  }
  for (auto& thread : threads) thread.join();
}

}  // namespace
