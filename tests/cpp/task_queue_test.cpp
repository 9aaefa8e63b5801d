// Tests of the task queue's order, timeouts and failures.
#include "csrc/core/task_queue.h"

#include <gtest/gtest.h>

#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

std::vector<std::exception_ptr> failures;

npu::TaskQueue& queue() {
  static auto& instance = *new npu::TaskQueue(
      [] {}, [](const npu::TaskQueue& /*queue*/) { failures.push_back(std::current_exception()); });
  return instance;
}

void drain() { queue().wait_for(queue().last_ticket()); }

TEST(TaskQueue, AWaitCanTimeOut) {
  std::atomic<bool> go = false;
  const auto ticket = queue().push([&go] { go.wait(false); });
  EXPECT_FALSE(queue().wait_for(ticket, std::chrono::milliseconds(2)));
  go = true;
  go.notify_one();
  EXPECT_TRUE(queue().wait_for(ticket));
}

TEST(TaskQueue, KeepsEachThreadsOrderThroughAFullRing) {
  constexpr int kTasks = 10000;
  std::array<std::vector<int>, 4> seen;
  std::vector<std::thread> threads;
  threads.reserve(seen.size());
  for (auto& log : seen) {
    threads.emplace_back([&log] {
      for (int i = 0; i < kTasks; ++i) queue().push([&log, i] { log.push_back(i); });
      drain();
    });
  }
  for (auto& thread : threads) thread.join();
  std::vector<int> expected(kTasks);
  std::iota(expected.begin(), expected.end(), 0);
  for (const auto& log : seen) EXPECT_EQ(log, expected);
}

TEST(TaskQueue, WakesFromSleepAndWakesItsWaiter) {
  for (int round = 0; round < 20; ++round) {
    std::this_thread::sleep_for(std::chrono::microseconds(20 * round));
    const auto ticket = queue().push(
        [round] { std::this_thread::sleep_for(std::chrono::microseconds(15 * round)); });
    queue().wait_for(ticket);
    EXPECT_TRUE(queue().is_done(ticket));
  }
}

TEST(TaskQueue, ReportsEachFailureAndContinues) {
  bool ran = false;
  queue().push([] { throw std::range_error("first"); });
  queue().push([] { throw std::logic_error("second"); });
  queue().push([&ran] { ran = true; });
  drain();
  ASSERT_EQ(failures.size(), 2U);
  EXPECT_THROW(std::rethrow_exception(failures[0]), std::range_error);
  EXPECT_TRUE(ran);
}

}  // namespace
