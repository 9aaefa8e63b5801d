// Capture, virtual memory and aborts at the C interface.
#include <cstring>

#include "tests/cpp/acl_fixture.h"

namespace {

constexpr auto kGlobal = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;

TEST_F(Runtime, AModelRunsWhatWasCapturedOnBothStreams) {
  aclrtStream side = nullptr;
  aclrtEvent event = nullptr;
  aclmdlRI model = nullptr;
  OK(aclrtCreateStream(&side));
  OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
  for (const bool rejoins : {false, true}) {
    OK(aclmdlRICaptureBegin(stream, kGlobal));
    OK(aclrtMemsetAsync(device, kBytes, 7, kBytes, stream));
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtStreamWaitEvent(side, event));
    OK(aclrtMemcpyAsync(pinned, kBytes, device, kBytes, ACL_MEMCPY_DEVICE_TO_HOST, side));
    OK(aclrtRecordEvent(event, side));
    if (rejoins) {
      OK(aclrtStreamWaitEvent(stream, event));
    }
    EXPECT_EQ(aclrtSynchronizeStream(side), ACL_ERROR_RT_STREAM_CAPTURED);
    EXPECT_EQ(aclrtSynchronizeEvent(event), ACL_ERROR_RT_EVENT_CAPTURED);
    EXPECT_EQ(aclrtSynchronizeDevice(), ACL_ERROR_RT_STREAM_CAPTURED);
    EXPECT_EQ(aclrtRecordEvent(event, nullptr), ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT);
    EXPECT_EQ(aclmdlRICaptureEnd(stream, &model),
              rejoins ? ACL_SUCCESS : ACL_ERROR_RT_STREAM_UNJOINED);
  }
  std::memset(pinned, 0, kBytes);
  OK(aclmdlRIExecuteAsync(model, stream));
  OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(last_pinned_byte(), 7);
  OK(aclmdlRIDestroy(model));
  EXPECT_EQ(aclmdlRIExecuteAsync(model, stream), ACL_ERROR_RT_INVALID_HANDLE);
  OK(aclrtDestroyEvent(event));
}

TEST_F(Runtime, AnUnsafeCallFailsDuringACaptureUnlessTheThreadIsRelaxed) {
  aclmdlRI model = nullptr;
  aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
  OK(aclmdlRICaptureBegin(stream, kGlobal));
  OK(aclmdlRICaptureThreadExchangeMode(&mode));
  OK(aclrtMemset(device, kBytes, 0, 1));
  OK(aclmdlRICaptureThreadExchangeMode(&mode));
  EXPECT_EQ(aclrtMemset(device, kBytes, 0, 1), ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT);
  OK(aclmdlRICaptureEnd(stream, &model));
  OK(aclrtMemset(device, kBytes, 0, 1));
  OK(aclmdlRIDestroy(model));
}

TEST_F(Runtime, ACaptureRefusesOldEventsAndTheOverflowStatus) {
  aclrtEvent event = nullptr;
  aclmdlRI model = nullptr;
  OK(aclrtCreateEventWithFlag(&event, ACL_EVENT_SYNC));
  OK(aclmdlRICaptureBegin(stream, kGlobal));
  EXPECT_EQ(aclrtRecordEvent(event, stream), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_EQ(aclrtStreamWaitEvent(stream, event), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_EQ(aclrtResetOverflowStatus(stream), ACL_ERROR_RT_STREAM_CAPTURED);
  OK(aclmdlRICaptureEnd(stream, &model));
  OK(aclmdlRIDestroy(model));
  OK(aclrtDestroyEvent(event));
}

TEST_F(Runtime, AnAbortEndsAWaitThatNothingElseWould) {
  aclrtEvent event = nullptr;
  aclmdlRI model = nullptr;
  OK(aclrtCreateEventWithFlag(&event, ACL_EVENT_EXTERNAL));
  OK(aclmdlRICaptureBegin(stream, kGlobal));
  OK(aclrtStreamWaitEvent(stream, event));
  OK(aclmdlRICaptureEnd(stream, &model));
  OK(aclmdlRIExecuteAsync(model, stream));
  EXPECT_EQ(aclrtSynchronizeDeviceWithTimeout(5), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
  EXPECT_EQ(aclmdlRIDestroy(model), ACL_ERROR_RT_MODEL_RUNNING);
  OK(aclrtDeviceTaskAbort(0, 0));
  OK(aclrtSynchronizeDevice());
  OK(aclmdlRIDestroy(model));
  OK(aclrtDestroyEvent(event));
}

TEST_F(Runtime, PhysicalMemoryKeepsItsBytesWhenItMoves) {
  constexpr size_t kPage = 2 << 20;
  const aclrtPhysicalMemProp properties{ACL_MEM_HANDLE_TYPE_NONE,
                                        ACL_MEM_ALLOCATION_TYPE_PINNED,
                                        ACL_HBM_MEM_HUGE,
                                        {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
  void* start = nullptr;
  aclrtDrvMemHandle page = nullptr;
  OK(aclrtReserveMemAddress(&start, 2 * kPage, 0, nullptr, 0));
  char* second = static_cast<char*>(start) + kPage;
  EXPECT_EQ(aclrtMallocPhysical(&page, 64 << 20, &properties, 0), ACL_ERROR_RT_MEMORY_ALLOCATION);
  OK(aclrtMallocPhysical(&page, kPage, &properties, 0));
  EXPECT_NE(aclrtMapMem(start, kPage / 2, 0, page, 0), ACL_SUCCESS);
  OK(aclrtMapMem(start, kPage, 0, page, 0));
  OK(aclrtMemset(start, kPage, 9, kPage));
  EXPECT_NE(aclrtMemset(start, kPage + 1, 9, kPage + 1), ACL_SUCCESS);
  EXPECT_NE(aclrtReleaseMemAddress(start), ACL_SUCCESS);
  OK(aclrtUnmapMem(start));
  EXPECT_NE(aclrtMemset(start, 1, 9, 1), ACL_SUCCESS);
  OK(aclrtMapMem(second, kPage, 0, page, 0));
  OK(aclrtFreePhysical(page));  // the mapping keeps it
  OK(aclrtMemcpy(pinned, kBytes, second, kBytes, ACL_MEMCPY_DEVICE_TO_HOST));
  EXPECT_EQ(last_pinned_byte(), 9);
  OK(aclrtUnmapMem(second));
  OK(aclrtReleaseMemAddress(start));
}

}  // namespace
