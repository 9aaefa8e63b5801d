// The adapter's allocator, streams and events from many threads at once, for the sanitizers.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "csrc/core/errors.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/device_cache.h"
#include "csrc/stream/capture.h"

namespace npu {
namespace {

Stream pool_stream(int number) { return Stream(Device::get(0).stream(1 + number)); }

void fill(Stream stream, void* address, size_t bytes, int value) {
  stream.submit([=, on = stream.handle()] {
    call(cann::aclrtMemsetAsync, address, bytes, value, bytes, on);
  });
}

char first_byte(Stream stream, const void* address) {
  char value = 0;
  stream.copy_and_wait(&value, address, 1, ACL_MEMCPY_DEVICE_TO_HOST, "The test");
  return value;
}

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number) threads.emplace_back(work, number);
}

// Each block is filled on one stream, and copied on the next thread's after it has been freed.
void churn(int number) {
  std::mt19937 random(number);
  const Stream own = pool_stream(number);
  const Stream other = pool_stream((number + 1) % 4);
  for (int round = 0; round < 40; ++round) {
    std::vector<c10::DataPtr> copies;
    for (int value = 0; value < 10; ++value) {
      const c10::DataPtr block = allocate(size_t{64} << random() % 17, own);
      fill(own, block.get(), 64, value);
      other.wait_for(own);
      other.copy(copies.emplace_back(allocate(64, other)).get(), block.get(), 64,
                 ACL_MEMCPY_DEVICE_TO_DEVICE);
      allocator().recordStream(block, other);
    }
    if (random() % 8 == 0) allocator().emptyCache();
    if (random() % 8 == 0) device_cache(0).snapshot();
    for (int value = 0; value < 10; ++value)
      EXPECT_EQ(first_byte(other, copies[value].get()), value);
  }
}

TEST(Allocator, ThreadsAllocateReleaseAndShareStreams) {
  device_cache(0).configure_history({.max_entries = 100}, /*clear=*/true);
  for (const char* settings : {"expandable_segments:True",
                               "expandable_segments:False,release_lock_on_npumalloc:True,"
                               "garbage_collection_threshold:0.05"}) {
    change_allocator_settings(settings);
    on_threads(4, churn);
    allocator().emptyCache();
    EXPECT_EQ(allocator().getDeviceStats(0).reserved_bytes[0].current, 0) << settings;
  }
}

TEST(Events, OneEventServesManyThreadsAndEndsWhileInUse) {
  Event shared;
  std::atomic<int> calls = 0;
  on_threads(4, [&](int number) {
    const Stream stream = pool_stream(number);
    for (int round = 0; round < 300; ++round) {
      Event brief;
      brief.record(stream);
      brief.block(pool_stream((number + 1) % 4));
      shared.block(stream);
      shared.record(stream);
      shared.is_complete();
      stream.call_on_host([&calls] { ++calls; });
    }
  });
  Device::get(0).synchronize();
  EXPECT_TRUE(shared.is_complete());
  EXPECT_EQ(calls, 1200);
}

TEST(Captures, ThreadsCaptureAndReplaySideBySide) {
  const c10::DataPtr memory = allocate(4 * 64, pool_stream(0));
  on_threads(4, [&](int number) {
    const Stream origin = pool_stream(2 * number);
    const Stream side = pool_stream(2 * number + 1);
    char* own = static_cast<char*>(memory.get()) + 64 * number;
    for (int value = 1; value < 20; ++value) {
      const auto capture = std::make_shared<Capture>(origin, c10::MempoolId_t(),
                                                     ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL);
      capture->begin();
      side.wait_for(origin);
      fill(side, own, 64, value);
      origin.wait_for(side);
      EXPECT_THROW(side.synchronize(), c10::Error);
      aclmdlRI model = capture->end();
      call(cann::aclmdlRIExecuteAsync, model, origin.handle());
      EXPECT_EQ(first_byte(origin, own), value);
      call(cann::aclmdlRIDestroy, model);
    }
  });
}

}  // namespace
}  // namespace npu
